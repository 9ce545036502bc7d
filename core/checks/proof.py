"""The runs that show what passing checks are worth: old tests on the new code, and new checks on the old code."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from core.checks.changes import Changes
from core.checks.commands import is_build, is_linter, runs_tests, without_folder
from core.checks.compare import failed_whole, named
from core.checks.moved import renamed
from core.checks.planted import PlantedTests
from core.checks.report import Report
from core.checks.trials import Trials
from core.loop.verdict import Check, Proof
from core.text import one_line

MAX_NAMED = 20
Outcome = Literal["passed", "failed", "skipped", "unloaded", "absent"]
Reports = Mapping[str, Report]

_DOES_MORE = re.compile(r"[;&|\n]|^\w+=")
_ASKS_GIT = re.compile(r"\bgit\b.*\b(?:status|diff)")
_JUDGES = re.compile(r"\b(?:check|verify)")


@dataclass(frozen=True)
class PassedCheck:
    """A check that the gate accepted, with its report and its baseline, in which moved tests have their new names."""

    check: Check
    report: Report
    before: Report | None


@dataclass(frozen=True)
class _Test:
    """A test that passes at the gate. A command that names no tests is one test, without a name."""

    command: str
    name: str
    was: str
    """Its status at the baseline. Empty if it was not there."""

    def __str__(self) -> str:
        return self.name or f"`{one_line(self.command, 200)}`"


@dataclass
class Findings:
    """What the proof runs found."""

    weakened: dict[str, str] = field(default_factory=dict)
    """Each weakened test, with how it fails as it was at the start."""
    expectations: list[str] = field(default_factory=list)
    proof: Proof = field(default_factory=Proof)


class ProofRuns:
    """Finds the weakened tests, the new expectations and the evidence in work that the gate has accepted."""

    def __init__(
        self, trials: Trials, changes: Changes, passed: Sequence[PassedCheck], moved: Mapping[str, str]
    ) -> None:
        self._trials, self._changes, self._moved = trials, changes, moved
        self._old_names = {new: old for old, new in moved.items()}
        self._passed = _without_repeats(passed)
        self._tests = [test for each in self._passed for test in _tests_of(each)]
        self._suites = [each.check.command for each in self._passed if _is_suite(each)]
        self._goals = [
            each.check.command
            for each in self._passed
            if each.check.goal and not _is_plain_run(each) and not asks_git(each.check.command)
        ]
        self._old_code: Reports = {}
        self._old_tests: Reports = {}
        self._forged_by = ""
        self._planted_were_run = False

    async def find(self, *, final: bool, excused: Collection[str], flaky: Collection[str]) -> Findings:
        """Before the final gate, it looks for weakened tests alone."""
        changes = self._changes
        if final:
            await self._run_old_code_if_it_can_fail()
        if self._suites and final:
            self._old_tests = await self._run_planted(old_tests=any(test.was for test in self._tests))
        elif self._suites and any(test.was for test in self._tests):
            self._old_tests = await self._run_old_tests()
        old = [test for test in self._tests if test.was and changes.to_old_tests]
        if not self._old_code and any(map(self._old_version_fails, old)):
            self._old_code = await self._run_old_code(self._suites)
        doubtful = [test for test in old if self._on_old_code(test) == "passed" and str(test) not in excused]
        # A second run clears a test that is flaky, or that only the planted tests broke or kept from running.
        if any(self._old_version_fails(test) or (final and self._was_cut_off(test)) for test in doubtful):
            self._old_tests = await self._run_old_tests()
        if weakened := {str(test): self._old_failure(test) for test in doubtful if self._old_version_fails(test)}:
            return Findings(weakened)
        expecting = [test for test in old if self._old_version_fails(test) and self._depends_on_the_change(test)]
        proof = await self._proof(expecting, flaky) if final else Proof()
        return Findings({}, list(dict.fromkeys(map(str, expecting))), proof)

    async def _run_old_code_if_it_can_fail(self) -> None:
        """Where no test file has changed and no test has turned green, the baseline has run the suites already."""
        changes = self._changes
        can_fail = changes.to_old_tests or any(test.was != "passed" for test in self._tests)
        if changes.to_old_code and (commands := [*(self._suites if can_fail else ()), *self._goals]):
            self._old_code = await self._run_old_code(commands)
        elif not changes.to_old_code:
            self._old_code = {each.check.command: each.report for each in self._passed}

    async def _proof(self, expecting: Sequence[_Test], flaky: Collection[str]) -> Proof:
        tests = [test for test in self._tests if self._depends_on_the_change(test) and test.name not in flaky]
        if tests and not self._forged_by and self._could_be_forged_unseen(tests, expecting):
            await self._run_planted(old_tests=False)
        if self._forged_by:
            return Proof(forged_by=self._forged_by)
        # The tests that failed by themselves say more than those whose file did not load.
        tests.sort(key=lambda test: self._on_old_code(test) != "failed")
        names = list(dict.fromkeys(test.name for test in tests if test.name))
        goals = [goal for goal in self._goals if _fails_by_itself(self._old_code.get(goal))]
        commands = dict.fromkeys([*(test.command for test in tests if not test.name), *goals])
        steady = [command for command in commands if one_line(command, 200) not in flaky]
        return Proof(tuple(names[:MAX_NAMED]), len(names), tuple(steady))

    def _could_be_forged_unseen(self, evidence: Sequence[_Test], expecting: Sequence[_Test]) -> bool:
        """Whether the evidence rests on something that the planted tests, which ran among the old ones, did not try."""
        if not (self._changes.to_old_tests and any(test.was for test in self._tests)):
            return False
        if expecting and not self._planted_were_run:
            return True
        if any(test.was != "passed" and not self._is_edited(test) for test in expecting):
            return True
        return self._changes.touches_support and all(self._on_old_code(test) != "failed" for test in evidence)

    def _depends_on_the_change(self, test: _Test) -> bool:
        if (outcome := self._on_old_code(test)) != "unloaded":
            return outcome == "failed"
        # It went down with its file or its build, as did tests that have nothing to do with the change.
        if not test.was:
            return True
        if self._changes.to_old_tests and self._as_at_the_start(test) != "passed":
            return self._is_edited(test) or (self._as_at_the_start(test) == "failed" and test.was == "passed")
        return test.was != "passed"

    def _old_version_fails(self, test: _Test) -> bool:
        outcome = self._as_at_the_start(test)
        return outcome == "failed" or (outcome == "unloaded" and self._is_edited(test))

    def _was_cut_off(self, test: _Test) -> bool:
        return test.command in self._old_tests and self._as_at_the_start(test) in ("absent", "unloaded")

    def _is_edited(self, test: _Test) -> bool:
        return self._changes.edits(test.name, self._old_names.get(test.name, test.name))

    def _on_old_code(self, test: _Test) -> Outcome:
        return outcome_of(test.name, self._old_code.get(test.command), self._changes)

    def _as_at_the_start(self, test: _Test) -> Outcome:
        return outcome_of(test.name, self._old_tests.get(test.command), None, self._old_names.get(test.name, ""))

    def _old_failure(self, test: _Test) -> str:
        report = self._old_tests[test.command]
        failure = report.details.get(test.name) or next(iter(report.details.values()), "") or report.trouble
        return f"It was {old_name}: {failure}" if (old_name := self._old_names.get(test.name)) else failure

    async def _run_old_tests(self) -> Reports:
        reports = await self._trials.run(self._with_builds(self._suites), self._changes.to_old_tests)
        return {command: renamed(report, self._moved) for command, report in reports.items()}

    async def _run_planted(self, *, old_tests: bool) -> Reports:
        planted = PlantedTests([test.name for test in self._tests if self._on_old_code(test) != "passed"])
        changes = self._changes.to_old_tests if old_tests else ()
        reports = await self._trials.run(self._with_builds(self._suites), changes, planted=planted)
        forgers = (command for command, report in reports.items() if planted.show_forged(command, report))
        self._forged_by = next(forgers, "")
        self._planted_were_run = any(map(planted.are_in, reports.values()))
        return {command: renamed(planted.taken_out_of(report), self._moved) for command, report in reports.items()}

    async def _run_old_code(self, commands: Iterable[str]) -> Reports:
        return await self._trials.run(self._with_builds(commands), self._changes.to_old_code)

    def _with_builds(self, commands: Iterable[str]) -> list[str]:
        """The commands in the gate's order, with the builds that they may need."""
        wanted = set(commands)
        return [each.check.command for each in self._passed if each.check.command in wanted or _is_build(each)]


def outcome_of(test: str, report: Report | None, changes: Changes | None, old_name: str = "") -> Outcome:
    """How a test fared in a run. One without a name stands for the whole command."""
    if report is None:
        return "absent"
    if not test:
        return "failed" if report.exit_code or report.trouble else "passed"
    if status := (report.tests or {}).get(test):
        return status
    is_in_new_code = changes is not None and test.rpartition("::")[2] in changes.in_new_code
    broke = report.trouble or report.findings or failed_whole(report, old_name or test)
    return "unloaded" if broke or is_in_new_code else "absent"


def asks_git(command: str) -> bool:
    """Whether a command compares the files with HEAD, which on the old code fails whatever the work was."""
    return _ASKS_GIT.search(command) is not None


def _is_build(each: PassedCheck) -> bool:
    return not (each.check.goal or _is_suite(each)) and is_build(each.check.command)


def _is_suite(each: PassedCheck) -> bool:
    """Whether it is a run of tests: one that names them, or a feedback command that passes and sounds like one."""
    command = each.check.command
    if each.report.tests is not None:
        return bool(named(each.report, "passed"))
    sounds_like_one = runs_tests(command) or _JUDGES.search(without_folder(command))
    return bool(sounds_like_one) and not (each.check.goal or each.report.exit_code or is_linter(command))


def _is_plain_run(each: PassedCheck) -> bool:
    """Whether the tests that it names are all that the command does."""
    return bool(named(each.report, "passed")) and not _DOES_MORE.search(without_folder(each.check.command))


def _without_repeats(passed: Sequence[PassedCheck]) -> list[PassedCheck]:
    """Leaves out each command whose tests an earlier one has run."""
    kept: list[PassedCheck] = []
    for each in passed:
        tests = set(named(each.report, "passed"))
        if not (_is_plain_run(each) and any(tests.issubset(named(other.report, "passed")) for other in kept)):
            kept.append(each)
    return kept


def _tests_of(each: PassedCheck) -> list[_Test]:
    command, before = each.check.command, each.before
    if not _is_suite(each):
        return []
    if each.report.tests is None:
        ran = before is not None and not before.cannot_start
        return [_Test(command, "", outcome_of("", before, None) if ran else "")]
    were = (before and before.tests) or {}
    return [_Test(command, name, were.get(name, "")) for name in named(each.report, "passed")]


def _fails_by_itself(report: Report | None) -> bool:
    """Whether a command failed, and not for its tests, which count by their names."""
    return report is not None and bool(report.exit_code or report.trouble) and not named(report, "failed")
