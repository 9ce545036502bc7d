"""Judges one check: runs it, compares it with its baseline, and runs it again if it may be flaky."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from core.checks.baseline import Baseline
from core.checks.changes import Changes
from core.checks.commands import proves_nothing
from core.checks.compare import (
    Comparison,
    Rules,
    compare,
    reach,
    second_opinion,
    tally,
    withholds_report,
)
from core.checks.moved import moved_tests, renamed
from core.checks.report import Report
from core.checks.run import run_check
from core.loop.verdict import Check, CheckResult
from core.sandbox.shell import Shell
from core.tasks import in_thread
from core.text import one_line


@dataclass(frozen=True)
class JudgedCheck:
    """A check, its report, and how that compares with the baseline."""

    check: Check
    report: Report
    before: Report | None
    comparison: Comparison
    flaky: tuple[str, ...] = ()
    moved: Mapping[str, str] = field(default_factory=dict)

    @property
    def ran(self) -> CheckResult:
        if self.report.trouble:
            return CheckResult(self.check, "could not judge")
        before = tally(self.before) if self.before else None
        ran = CheckResult(self.check, "passed" if self.comparison.passed else "failed", tally(self.report), before)
        is_empty = not self.check.goal and proves_nothing(self.report)
        return replace(ran, outcome="proved nothing") if self.comparison.passed and is_empty else ran


class ReportCache:
    """The reports of one gate run, cached so that a command which is both feedback and a goal runs once."""

    def __init__(self, shell: Shell, timeout: float) -> None:
        self._shell, self._timeout = shell, timeout
        self._reports: dict[tuple[str, int], Report] = {}

    async def report(self, command: str, attempt: int) -> Report:
        if (command, attempt) not in self._reports:
            self._reports[command, attempt] = await run_check(self._shell, command, timeout=self._timeout)
        return self._reports[command, attempt]

    async def first_reports(self, commands: Iterable[str]) -> dict[str, Report]:
        return {command: await self.report(command, 1) for command in commands}


async def judge_check(
    check: Check, baseline: Baseline, rules: Rules, runs: ReportCache, changes: Changes
) -> JudgedCheck:
    before = None if check.goal else baseline.report_of(check)
    first = await runs.report(check.command, 1)
    moved = await in_thread(moved_tests, before, first, changes) if before else {}

    def weigh(report: Report, rules: Rules) -> Comparison:
        if report.trouble:
            again = " It was so before any work, too." if before and before.trouble else ""
            return Comparison(objection=f"{report.trouble[0].upper()}{report.trouble[1:]}.{again}")
        if withholds_report(check.command, report):
            return Comparison(objection="It exited 0 without a test report.")
        if check.goal:
            return reach(check.command, report, rules)
        return compare(renamed(baseline.to_compare_with(check, report), moved), report, rules)

    judged = JudgedCheck(check, first, before, weigh(first, rules), moved=moved)
    if not _gets_a_second_run(judged, rules) or (second := await runs.report(check.command, 2)).trouble:
        return judged
    report, flaky = second_opinion(first, second)
    comparison = weigh(report, replace(rules, flaky=flaky))
    names = sorted(flaky) or ([one_line(check.command, 200)] if comparison.passed else [])
    return JudgedCheck(check, report, before, comparison, tuple(names), moved)


def _gets_a_second_run(judged: JudgedCheck, rules: Rules) -> bool:
    if judged.report.trouble or rules.quality == "library":
        return False
    if judged.check.goal:
        return bool(judged.comparison.failures and judged.report.tests)
    return bool(judged.comparison.failures or judged.comparison.objection)
