"""The gate's rules: what one report means beside its baseline, each in one pass, and how a refusal is worded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from core.checks.report import Report, Status
from core.loop.verdict import Quality, Tally
from core.text import count, head, lazy_pattern, one_line, printable, tail

# pytest and unittest exit 5 when they find no test.
_EXITS_OF_AN_EMPTY_SUITE = (0, 5)
# As in `! pytest` or `pytest --collect-only`: passing tests are not what such a goal asks for.
_ASKS_SOMETHING_ELSE = lazy_pattern(r"(^|\s)!\s|\$\?|\|\s*grep|\s--(version|help|co|collect-only|no-run|list)(\s|$)")
_ALWAYS_REPORTS = lazy_pattern(r"((\S*python[\d.]* -m )?pytest|node --test)(\s|$)(?!.*(junit|PYTEST_ADDOPTS))")
PROBLEMS_LENGTH = 2_900
MAX_CHECKS, MAX_NAMES, MAX_DETAILED = 6, 20, 5
_MAX_LEADING_LINE = 240


@dataclass(frozen=True)
class Rules:
    """How strictly a report is judged."""

    quality: Quality = "production"
    strict: bool = True
    """Whether the tests that the loop added must pass by now."""
    excused: Set[str] = frozenset()
    """Tests that may be missing, because the user approved that."""
    flaky: Set[str] = frozenset()
    """Tests that passed in another run of the same code."""
    final: bool = True
    """Whether this is the last gate. Before it, a red test is old if its file did not load at the baseline."""


@dataclass(frozen=True)
class Comparison:
    """What a report shows that its baseline did not."""

    failures: tuple[str, ...] = ()
    """The tests and findings that count against the work."""
    vanished: tuple[str, ...] = ()
    objection: str = ""
    """What is wrong with the run as a whole."""
    warnings: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not (self.failures or self.vanished or self.objection)


def compare(before: Report, now: Report, rules: Rules) -> Comparison:
    """Judges a feedback command's report against its baseline."""
    were, tests = before.tests or {}, now.tests or {}
    red = [name for name in named(now, "failed") if name not in rules.flaky]
    broken = [name for name in red if were.get(name) == "passed"]
    added = [name for name in red if were.get(name, "skipped") == "skipped"]
    if not rules.final:
        added = [name for name in added if not failed_whole(before, name)]
    known, findings = _findings(before), _findings(now)
    found = [finding for finding, times in findings.items() if times > known.get(finding, 0)]
    lenient = rules.quality == "prototype" and now.kind == "lint"
    # The lines of a crash are no count of anything.
    old_findings = len(findings) - len(found) if now.kind == "lint" else 0
    warnings = {
        "old failure": len(red) - len(broken) - len(added) + old_findings,
        "added failing test": 0 if rules.strict else len(added),
        "new lint finding": len(found) if lenient else 0,
    }
    notes = [count(number, noun) for noun, number in warnings.items() if number]
    if found_no_test(now):
        notes.append("ran no test")
    elif now.exit_code and not notes:
        notes.append(f"exits {now.exit_code}, as before")
    objection = _objection(before, now, rules)
    return Comparison(
        failures=(*broken, *(added if rules.strict else ()), *(() if lenient else found)),
        vanished=tuple(name for name in _vanished(were, tests) if name not in rules.excused),
        objection=objection,
        warnings=() if objection else tuple(notes),
    )


def reach(command: str, now: Report, rules: Rules) -> Comparison:
    """Judges a goal check, for which no failure is old."""
    red = tuple(name for name in named(now, "failed") if name not in rules.flaky)
    if now.exit_code:
        return Comparison((*red, *_findings(now)), objection=f"It must exit 0, and exited {now.exit_code}.")
    if now.kind != "tests" or _ASKS_SOMETHING_ELSE.search(command):
        return Comparison()
    if red:
        return Comparison(red, objection="It exited 0 although tests failed.")
    return Comparison(objection="" if named(now, "passed") else "It exited 0, but no test ran and passed.")


def withholds_report(command: str, now: Report) -> bool:
    """Whether a test runner exited 0 without the report that it always writes."""
    silent = now.tests is None and not now.exit_code
    return silent and bool(_ALWAYS_REPORTS.match(command)) and not _ASKS_SOMETHING_ELSE.search(command)


def second_opinion(first: Report, second: Report) -> tuple[Report, frozenset[str]]:
    """Two runs as one, and the tests that failed in one and passed in the other. Going missing clears no failure."""
    failed_first, passed_second = named(first, "failed"), set(named(second, "passed"))
    flaky = passed_second.intersection(failed_first) | set(named(first, "passed")).intersection(named(second, "failed"))
    uncleared: dict[str, Status] = {name: "failed" for name in failed_first if name not in passed_second}
    if uncleared:
        tests = {**(second.tests or {}), **uncleared}
        second = replace(second, tests=tests, details={**first.details, **second.details})
    return second, frozenset(flaky)


def tally(report: Report) -> Tally | None:
    if report.tests is not None:
        statuses = Counter(report.tests.values())
        return Tally(statuses["passed"], statuses["failed"], statuses["skipped"])
    if report.kind == "lint" and report.findings is not None:
        return Tally(failed=sum(report.findings.values()))
    return None


def named(report: Report, status: Status) -> list[str]:
    return [name for name, its in (report.tests or {}).items() if its == status]


def _vanished(were: Mapping[str, Status], tests: Mapping[str, Status]) -> list[str]:
    gone = [name for name, status in were.items() if status != "skipped" and tests.get(name, "skipped") == "skipped"]
    if not any(were[name] == "failed" for name in gone):
        return gone
    # A file or group that failed as a whole has not gone if its tests now run.
    groups = {group for name, status in tests.items() if status != "skipped" for group in _groups_of(name)}
    return [name for name in gone if were[name] == "passed" or name not in groups]


def failed_whole(report: Report, test: str) -> bool:
    """Whether the run failed before it got to that test: its file did not load, or no test did."""
    if not report.tests:
        return bool(report.exit_code) and not report.trouble and not found_no_test(report)
    return any(report.tests.get(group) == "failed" for group in _groups_of(test))


def _groups_of(name: str) -> Iterator[str]:
    while name := name.rpartition("::")[0]:
        yield name


def _objection(before: Report, now: Report, rules: Rules) -> str:
    if before.trouble and now.kind == "tests" and not (named(now, "passed") or _lists_failures(now)):
        return "It could not be judged at the baseline, and now it runs no test."
    if now.exit_code and not _exit_is_explained(before, now):
        return f"It exited {now.exit_code} and names no new failure; at the baseline it exited {before.exit_code}."
    if rules.quality == "library" and rules.strict:
        were = before.tests or {}
        if unproven := [name for name in named(now, "skipped") if name not in were]:
            return f"In a library, an added test may not be skipped: {', '.join(unproven[:5])}"
    return ""


def _exit_is_explained(before: Report, now: Report) -> bool:
    if found_no_test(now):
        return True
    if not _lists_failures(now):
        return now.exit_code == before.exit_code and not _lists_failures(before)
    # A command that exited 0 in spite of its old failures has another reason to fail now.
    were, known = before.tests or {}, before.findings or {}
    return (
        bool(before.exit_code)
        or any(were.get(name) != "failed" for name in named(now, "failed"))
        or any(times > known.get(finding, 0) for finding, times in (now.findings or {}).items())
    )


def _lists_failures(report: Report) -> bool:
    return bool(_findings(report)) or "failed" in (report.tests or {}).values()


def _findings(report: Report) -> Mapping[str, int]:
    """A report's findings. What a runner prints on finding no test is not one."""
    return {} if found_no_test(report) else report.findings or {}


def found_no_test(report: Report) -> bool:
    return report.tests is not None and not report.tests and report.exit_code in _EXITS_OF_AN_EMPTY_SUITE


@dataclass(frozen=True)
class Refusal:
    """A check that the gate refused, with its report and how that compares with the baseline."""

    command: str
    report: Report
    comparison: Comparison


def describe(refusals: Sequence[Refusal]) -> str:
    """Says what the gate refused, briefly enough for a prompt and for a phone."""
    shown = refusals[:MAX_CHECKS]
    parts = [_describe_one(refusal, PROBLEMS_LENGTH // len(shown)) for refusal in shown]
    if rest := refusals[MAX_CHECKS:]:
        parts.append(f"And {count(len(rest), 'more check')}.")
    return printable("\n\n".join(parts))


def describe_weakened(failures: Mapping[str, str]) -> str:
    """Says which tests pass only because a test file was changed, and how each fails without that change."""
    title = f"{count(len(failures), 'test')} weakened, failing as first written"
    advice = (
        "The code does not pass the tests that were there. With the changed test files, they pass on the old code too. "
        "Put the test files back and mend the code, or say why the tests were wrong: the user can accept that."
    )
    return printable(f"{_listed(title, list(failures), failures, PROBLEMS_LENGTH - len(advice)).strip()}\n{advice}")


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
