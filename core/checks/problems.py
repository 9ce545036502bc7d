"""Says what the gate refused, briefly enough for a prompt and for a phone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.checks.compare import Comparison
from core.checks.report import Report
from core.text import count, head, one_line, printable, tail

LENGTH = 2_900
MAX_CHECKS, MAX_NAMES, MAX_DETAILED = 6, 20, 5
_MAX_LEADING_LINE = 240


@dataclass(frozen=True)
class Refusal:
    """A check that the gate refused, with its report and how that compares with the baseline."""

    command: str
    report: Report
    comparison: Comparison


def describe(refusals: Sequence[Refusal]) -> str:
    shown = refusals[:MAX_CHECKS]
    parts = [_describe_one(refusal, LENGTH // len(shown)) for refusal in shown]
    if rest := refusals[MAX_CHECKS:]:
        parts.append(f"And {count(len(rest), 'more check')}.")
    return printable("\n\n".join(parts))


def _describe_one(refusal: Refusal, budget: int) -> str:
    report, comparison = refusal.report, refusal.comparison
    outcome = "could not be judged" if report.trouble else "failed"
    text = f"`{one_line(refusal.command, budget // 8)}` {outcome}. {head(comparison.objection, budget // 4)}".rstrip()
    if failures := list(dict.fromkeys([*_failed_groups(report, comparison.vanished), *comparison.failures])):
        share = (budget - len(text)) * (2 if comparison.vanished else 3) // 3
        text += _listed(count(len(failures), "failure"), failures, report.details, share)
    if vanished := comparison.vanished:
        title = f"{count(len(vanished), 'test')} of the baseline now missing or skipped"
        text += _listed(title, vanished, {}, (budget - len(text)) * 2 // 3)
    explained = any(report.details.get(name) for name in failures[:MAX_DETAILED])
    if not explained and (output := report.output.strip()) and (left := budget - len(text) - 10) > 80:
        text += f"\nOutput:\n{tail(output, left)}"
    return head(text, budget)


def _failed_groups(report: Report, vanished: Sequence[str]) -> list[str]:
    """The files and groups that failed as a whole, and so took these tests with them."""
    groups = {"::".join(name.split("::")[:depth]) for name in vanished for depth in range(1, name.count("::") + 1)}
    return [name for name, status in (report.tests or {}).items() if status == "failed" and name in groups]


def _listed(title: str, names: Sequence[str], details: Mapping[str, str], budget: int) -> str:
    """Each name with its error and place. The first few share what is left for the rest of their details."""
    budget -= len(title) + len("\n:\n… and 1,000,000 more")
    entries: list[str] = []
    rests: list[list[str]] = []
    for name in names[:MAX_NAMES]:
        detail = details.get(name, "").strip()
        lines = [] if detail == name else detail.splitlines()
        entry = "\n  ".join([f"- {one_line(name, 200)}", *(head(line, _MAX_LEADING_LINE) for line in lines[:2])])
        if entries and len(entry) > budget:
            break
        entries.append(entry)
        rests.append(lines[2:])
        budget -= len(entry) + 1
    share = budget // min(len(entries), MAX_DETAILED)
    for index, rest in enumerate(rests[:MAX_DETAILED]):
        if rest and share > 40:
            entries[index] += head("\n  ".join(["", *rest]), share)
    more = [f"… and {len(names) - len(entries):,} more"] if len(names) > len(entries) else []
    return "\n".join(["", f"{title}:", *entries, *more])
