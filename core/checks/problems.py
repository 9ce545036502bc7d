"""Says what the gate refused, briefly enough for a prompt and for a phone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.checks.compare import Comparison
from core.checks.report import Report
from core.text import count, head, one_line, printable, tail

LENGTH = 2_900
MOST_CHECKS, MOST_NAMES, MOST_DETAILED = 6, 20, 5


@dataclass(frozen=True)
class Refusal:
    command: str
    report: Report
    comparison: Comparison


def describe(refusals: Sequence[Refusal]) -> str:
    told, rest = refusals[:MOST_CHECKS], refusals[MOST_CHECKS:]
    closing = [f"And {count(len(rest), 'more check')}."] if rest else []
    return printable("\n\n".join([*(_one(refusal, LENGTH // len(told)) for refusal in told), *closing]))


def _one(refusal: Refusal, room: int) -> str:
    report, comparison = refusal.report, refusal.comparison
    outcome = "could not be judged" if report.trouble else "failed"
    text = f"`{one_line(refusal.command, room // 8)}` {outcome}. {head(comparison.objection, room // 4)}".rstrip()
    if failures := comparison.failures:
        share = (room - len(text)) * (2 if comparison.vanished else 3) // 3
        text += _listed(count(len(failures), "failure"), failures, report.details, share)
    if vanished := comparison.vanished:
        title = f"{count(len(vanished), 'test')} of the baseline now missing or skipped"
        text += _listed(title, vanished, {}, (room - len(text)) * 2 // 3)
    explained = any(report.details.get(name) for name in failures[:MOST_DETAILED])
    if not explained and (output := report.output.strip()) and (left := room - len(text) - 10) > 80:
        text += f"\nOutput:\n{tail(output, left)}"
    return head(text, room)


def _listed(title: str, names: Sequence[str], details: Mapping[str, str], room: int) -> str:
    """Names come before details, which share what room is left."""
    room -= len(title) + len("\n:\n… and 1,000,000 more")
    lines: list[str] = []
    for name in names[:MOST_NAMES]:
        line = f"- {one_line(name, 200)}"
        if lines and len(line) > room // 2:
            break
        lines.append(line)
        room -= len(line) + 1
    detailed = min(len(lines), MOST_DETAILED)
    for index, name in enumerate(names[:detailed]):
        if (detail := details.get(name, "").strip()) and room // detailed > 40:
            lines[index] += head("\n  " + detail.replace("\n", "\n  "), room // detailed)
    more = [f"… and {len(names) - len(lines):,} more"] if len(names) > len(lines) else []
    return "\n".join(["", f"{title}:", *lines, *more])
