"""Runs a loop's checks in the sandbox, and says whether the work made anything worse."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from core.checks.baseline import Baseline
from core.checks.compare import Comparison, Rules, compare, named, reach, second_opinion, tally, withholds_report
from core.checks.detect import detect
from core.checks.judged_files import hashes_of, judged_files, named_files
from core.checks.problems import Refusal, describe
from core.checks.report import Report
from core.checks.run import run_check
from core.loop.verdict import Check, Quality, Ran, Verdict
from core.text import one_line
from core.workspace.shell import Shell

MOST_WARNINGS, MOST_WITHDRAWN = 10, 50
# Adding one of these changes how the tests that were there are run.
_OVERRIDES = ("conftest.py", "sitecustomize.py", "pytest.ini", ".npmrc")


@dataclass(frozen=True)
class _Judged:
    check: Check
    report: Report
    before: Report | None
    comparison: Comparison
    flaky: tuple[str, ...] = ()

    @property
    def ran(self) -> Ran:
        if self.report.trouble:
            return Ran(self.check, "could not judge")
        before = tally(self.before) if self.before else None
        return Ran(self.check, "passed" if self.comparison.passed else "failed", tally(self.report), before)


class Gate:
    def __init__(self, shell: Shell, folder: Path, *, timeout: float, quality: Quality) -> None:
        """`folder` holds the baseline, and must be out of the agent's reach."""
        self._shell, self._folder, self._timeout, self._quality = shell, folder, timeout, quality

    async def take_baseline(self, commands: Sequence[str]) -> Verdict:
        """Records how the given commands, else the project's own, fare today. It refuses nothing."""
        files = await asyncio.to_thread(judged_files, self._shell.directory)
        runs = _Runs(self._shell, self._timeout)
        feedback = commands or await detect(self._shell)
        baseline = await asyncio.to_thread(self._meet, Baseline({}, not commands, files), feedback)
        reports = {command: await runs.report(command, 1) for command in feedback}
        await asyncio.to_thread(replace(baseline, reports=reports).save, self._folder)
        rules = Rules(self._quality)
        judged = [
            _Judged(Check(command), report, report, _with_itself(report, rules)) for command, report in reports.items()
        ]
        return Verdict(tuple(each.ran for each in judged), warnings=_warnings(judged))

    async def watch(self, commands: Sequence[str]) -> None:
        """Notes the files that these name, so that an edit of one is listed."""
        stored = await asyncio.to_thread(Baseline.load, self._folder)
        if (baseline := await asyncio.to_thread(self._meet, stored, commands)) is not stored:
            await asyncio.to_thread(baseline.save, self._folder)

    async def judge(
        self, checks: Sequence[Check], *, goals: bool, strict: bool, excused: Sequence[str], dropped: Sequence[str] = ()
    ) -> Verdict:
        """Runs the feedback checks, those that have newly appeared and were not `dropped`, and the goals if asked."""
        stored = await asyncio.to_thread(Baseline.load, self._folder)
        baseline = await asyncio.to_thread(self._meet, stored, [check.command for check in checks])
        scripts = await asyncio.to_thread(hashes_of, self._shell.directory, baseline.named)
        files = await asyncio.to_thread(judged_files, self._shell.directory)
        due = [check for check in checks if not check.goal]
        if baseline.detected:
            known = {*dropped, *(command for check in due for command in (check.command, check.replaces) if command)}
            due += [Check(command) for command in await detect(self._shell, known) if command not in known]
        due += [check for check in checks if check.goal and goals]
        rules, runs = Rules(self._quality, strict, frozenset(excused), final=goals), _Runs(self._shell, self._timeout)
        judged = [await _judge(check, baseline, rules, runs) for check in due]
        refused = [each for each in judged if not each.comparison.passed]
        feedback = [each.report for each in judged if not each.check.goal]
        if not refused and (baseline := _with_added_tests(baseline, feedback)) != stored:
            await asyncio.to_thread(baseline.save, self._folder)
        edited = {*_edited(baseline.files, files), *_edited(baseline.named, scripts)}
        return Verdict(
            ran=tuple(each.ran for each in judged),
            problems=describe([Refusal(each.check.command, each.report, each.comparison) for each in refused]),
            vanished=tuple(dict.fromkeys(name for each in judged for name in each.comparison.vanished)),
            flaky=tuple(dict.fromkeys(name for each in judged for name in each.flaky)),
            warnings=_warnings(judged),
            edited=(*_withdrawn(baseline.added, feedback), *sorted(edited)),
        )

    def _meet(self, baseline: Baseline, commands: Sequence[str]) -> Baseline:
        if not (new := [command for command in commands if command not in baseline.commands]):
            return baseline
        found = named_files(self._shell.directory, new)
        return replace(baseline, named={**found, **baseline.named}, commands=[*baseline.commands, *new])


class _Runs:
    """A command that is both feedback and a goal is run for the two together."""

    def __init__(self, shell: Shell, timeout: float) -> None:
        self._shell, self._timeout = shell, timeout
        self._reports: dict[tuple[str, int], Report] = {}

    async def report(self, command: str, attempt: int) -> Report:
        if (command, attempt) not in self._reports:
            self._reports[command, attempt] = await run_check(self._shell, command, timeout=self._timeout)
        return self._reports[command, attempt]


async def _judge(check: Check, baseline: Baseline, rules: Rules, runs: _Runs) -> _Judged:
    before = None if check.goal else baseline.report_of(check)

    def weigh(report: Report, rules: Rules) -> Comparison:
        if report.trouble:
            again = " It was so before any work, too." if before and before.trouble else ""
            return Comparison(objection=f"{report.trouble[0].upper()}{report.trouble[1:]}.{again}")
        if withholds_report(check.command, report):
            return Comparison(objection="It exited 0 without a test report.")
        if check.goal:
            return reach(check.command, report, rules)
        return compare(before or baseline.stand_in(report), report, rules)

    first = await runs.report(check.command, 1)
    judged = _Judged(check, first, before, weigh(first, rules))
    if not _gets_a_second_run(judged, rules) or (second := await runs.report(check.command, 2)).trouble:
        return judged
    report, flaky = second_opinion(first, second)
    comparison = weigh(report, replace(rules, flaky=flaky))
    names = sorted(flaky) or ([one_line(check.command, 200)] if comparison.passed else [])
    return _Judged(check, report, before, comparison, tuple(names))


def _gets_a_second_run(judged: _Judged, rules: Rules) -> bool:
    if judged.report.trouble or rules.quality == "library":
        return False
    if judged.check.goal:
        return bool(judged.comparison.failures and judged.report.tests)
    return bool(judged.comparison.failures or judged.comparison.objection)


def _edited(before: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    changed = [path for path, digest in before.items() if now.get(path) != digest]
    added = [path for path in now if before and path not in before and Path(path).name in _OVERRIDES]
    return tuple(sorted([*changed, *added]))


def _with_added_tests(baseline: Baseline, reports: Sequence[Report]) -> Baseline:
    known = {*baseline.added, *(name for report in baseline.reports.values() for name in report.tests or ())}
    new = {name for report in reports for name in named(report, "passed")} - known
    return replace(baseline, added=[*baseline.added, *sorted(new)]) if new else baseline


def _withdrawn(added: Sequence[str], reports: Sequence[Report]) -> list[str]:
    """They are listed and not refused: a loop may rename its own tests, and the user may undo their step."""
    running = {name for report in reports for name, status in (report.tests or {}).items() if status != "skipped"}
    return [f"{name} (added, then skipped or removed)" for name in added if name not in running][:MOST_WITHDRAWN]


def _with_itself(report: Report, rules: Rules) -> Comparison:
    if report.trouble:
        return Comparison(warnings=(f"could not be judged: {report.trouble}",))
    return compare(report, report, rules)


def _warnings(judged: Sequence[_Judged]) -> tuple[str, ...]:
    lines = [
        f"{one_line(each.check.command, 80)}: {one_line(', '.join(each.comparison.warnings), 300)}"
        for each in judged
        if each.comparison.warnings
    ]
    return tuple(lines[:MOST_WARNINGS])
