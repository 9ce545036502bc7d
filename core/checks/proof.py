"""The runs that show what passing checks are worth: old tests on the new code, and new checks on the old code."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from core.checks.changes import Changes
from core.checks.commands import is_build, is_linter, runs_tests, without_folder
from core.checks.compare import failed_whole, named
from core.checks.moved import renamed
from core.checks.outline import title_of
from core.checks.planted import PlantedTests
from core.checks.report import Report
from core.checks.trials import Trials
from core.git.history import Change
from core.loop.verdict import Check, Proof
from core.text import lazy_pattern, one_line

MAX_NAMED = 20
Outcome = Literal["passed", "failed", "skipped", "unloaded", "absent"]
Reports = Mapping[str, Report]

_DOES_MORE = lazy_pattern(r"[;&|\n]")
_ASKS_GIT = lazy_pattern(r"\bgit\b.*\b(?:status|diff)")
_JUDGES = lazy_pattern(r"\b(?:check|verify)")
_RUNS_A_CHECK_SCRIPT = lazy_pattern(r"(?:sh|python[\d.]*|node|\.)[ /](?:\S*/)?((?:check|verify|smoke|test)s?\.\w+)")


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


@dataclass(frozen=True)
class _PlantedRun:
    """A run's reports without the planted tests, and what those showed."""

    reports: Reports
    forged_by: str = ""
    were_run: bool = False


@dataclass(frozen=True)
class ProofFindings:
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
        self._trials, self._changes, self._passed, self._moved = trials, changes, passed, moved
        self._old_names = {new: old for old, new in moved.items()}
        suites = _without_repeats([each for each in passed if _is_suite(each, changes)])
        self._suites = [each.check.command for each in suites]
        self._tests = [test for each in suites for test in _tests_of(each)]
        self._goals = [
            each.check.command
            for each in passed
            if each.check.goal and not _is_plain_run(each) and not asks_git(each.check.command)
        ]
        # The reports of the two runs. One that has not been made says "absent" of every test.
        self._old_code: Reports = {}
        self._old_tests: Reports = {}

    async def before_the_end(self, excused: Collection[str]) -> ProofFindings:
        """Looks for weakened tests and new expectations, in one run unless an old test fails."""
        if self._has_old_tests:
            self._old_tests = await self._run_old_tests()
        if any(map(self._old_version_fails, self._tests)):
            self._old_code = await self._run_old_code(self._suites)
        return await self._compare(excused, self._old_version_fails)

    async def at_the_end(self, excused: Collection[str], flaky: Collection[str]) -> ProofFindings:
        """Looks for the evidence too. The planted tests go with the old ones, which saves a run."""
        self._old_code = await self._run_old_code_if_it_can_fail()
        planted = await self._run_planted(self._changes.to_old_tests if self._has_old_tests else ())
        self._old_tests = planted.reports if self._has_old_tests else {}
        found = await self._compare(excused, lambda test: self._old_version_fails(test) or self._was_cut_off(test))
        if found.weakened:
            return found
        evidence = [test for test in self._tests if self._depends_on_the_change(test) and test.name not in flaky]
        if evidence and not planted.forged_by and self._could_be_forged_unseen(evidence, planted):
            planted = await self._run_planted(())
        if planted.forged_by:
            return replace(found, proof=Proof(forged_by=planted.forged_by))
        return replace(found, proof=await self._proof(evidence, flaky))

    async def _compare(self, excused: Collection[str], is_suspect: Callable[[_Test], bool]) -> ProofFindings:
        passing = [test for test in self._tests if self._on_old_code(test) == "passed" and str(test) not in excused]
        # A second run clears a test that is flaky, or that only the planted tests broke or kept from running.
        if any(map(is_suspect, passing)):
            self._old_tests = await self._run_old_tests()
        if weakened := {str(test): self._old_failure(test) for test in passing if self._old_version_fails(test)}:
            return ProofFindings(weakened)
        return ProofFindings(expectations=list(dict.fromkeys(map(str, self._expecting_something_new()))))

    async def _proof(self, evidence: list[_Test], flaky: Collection[str]) -> Proof:
        # The tests that failed by themselves say more than those whose file did not load.
        evidence.sort(key=lambda test: self._on_old_code(test) != "failed")
        names = list(dict.fromkeys(test.name for test in evidence if test.name))
        goals = await self._repeatable([goal for goal in self._goals if _fails_by_itself(self._old_code.get(goal))])
        commands = dict.fromkeys([*(test.command for test in evidence if not test.name), *goals])
        steady = [command for command in commands if one_line(command, 200) not in flaky]
        return Proof(tuple(names[:MAX_NAMED]), len(names), tuple(steady))

    async def _repeatable(self, goals: Sequence[str]) -> list[str]:
        """Leaves out a goal such as `mkdir build && …`, which fails for being run a second time."""
        others = [goal for goal in goals if not runs_tests(goal)]
        again = await self._trials.run(self._with_builds(others)) if others else {}
        return [goal for goal in goals if not (goal in again and again[goal].exit_code)]

    def _could_be_forged_unseen(self, evidence: Sequence[_Test], planted: _PlantedRun) -> bool:
        """Whether the evidence rests on something that the planted tests, which ran among the old ones, did not try."""
        if not self._has_old_tests:
            return False
        expecting = self._expecting_something_new()
        if any(not planted.were_run or (test.was == "failed" and not self._is_edited(test)) for test in expecting):
            return True
        return self._changes.touches_runner and all(self._on_old_code(test) != "failed" for test in evidence)

    @cached_property
    def _has_old_tests(self) -> bool:
        """Whether a test file has changed, and some test was there before, even if the baseline could not run it."""
        is_old = (test.was or not test.name or self._source_at_the_start(test) for test in self._tests)
        return bool(self._changes.to_old_tests) and any(is_old)

    def _expecting_something_new(self) -> list[_Test]:
        return [test for test in self._tests if self._old_version_fails(test) and self._depends_on_the_change(test)]

    def _depends_on_the_change(self, test: _Test) -> bool:
        if (outcome := self._on_old_code(test)) != "unloaded":
            return outcome == "failed"
        # It went down with its file or its build, as did tests that have nothing to do with the change.
        if not test.was or self._is_edited(test):
            return True
        if self._has_old_tests and self._as_at_the_start(test) != "passed":
            return self._as_at_the_start(test) == "failed" and test.was == "passed"
        return test.was != "passed"

    def _old_version_fails(self, test: _Test) -> bool:
        outcome = self._as_at_the_start(test)
        if not test.name:
            return outcome == "failed" and bool(test.was)
        return outcome == "failed" or (outcome == "unloaded" and self._is_edited(test))

    def _was_cut_off(self, test: _Test) -> bool:
        return bool(self._old_tests and test.was) and self._as_at_the_start(test) in ("absent", "unloaded")

    def _is_edited(self, test: _Test) -> bool:
        before = self._source_at_the_start(test)
        return bool(before) and not set(before).issubset(self._changes.tests_now.of(test.name))

    def _source_at_the_start(self, test: _Test) -> list[str]:
        """The test's source before any work. Empty if the test is new, or its file has not changed."""
        return self._changes.tests_before.of(self._old_names.get(test.name, test.name))

    def _on_old_code(self, test: _Test) -> Outcome:
        outcome = outcome_of(test.name, self._old_code.get(test.command))
        is_in_new_code = test.command in self._old_code and title_of(test.name) in self._changes.in_new_code
        return "unloaded" if outcome == "absent" and is_in_new_code else outcome

    def _as_at_the_start(self, test: _Test) -> Outcome:
        return outcome_of(test.name, self._old_tests.get(test.command), self._old_names.get(test.name, ""))

    def _old_failure(self, test: _Test) -> str:
        report = self._old_tests[test.command]
        failure = report.details.get(test.name) or next(iter(report.details.values()), "") or report.trouble
        return f"It was {old_name}: {failure}" if (old_name := self._old_names.get(test.name)) else failure

    async def _run_old_code_if_it_can_fail(self) -> Reports:
        """Where no test file has changed and no test has turned green, the baseline has run the suites already."""
        can_fail = self._changes.to_old_tests or any(test.was != "passed" for test in self._tests)
        return await self._run_old_code([*(self._suites if can_fail else ()), *self._goals])

    async def _run_old_code(self, commands: Sequence[str]) -> Reports:
        if not self._changes.to_old_code:
            return {each.check.command: each.report for each in self._passed}
        return await self._trials.run(self._with_builds(commands), self._changes.to_old_code) if commands else {}

    async def _run_old_tests(self) -> Reports:
        reports = await self._trials.run(self._with_builds(self._suites), self._changes.to_old_tests)
        return {command: renamed(report, self._moved) for command, report in reports.items()}

    async def _run_planted(self, changes: Sequence[Change]) -> _PlantedRun:
        if not self._suites:
            return _PlantedRun({})
        planted = PlantedTests([test.name for test in self._tests if self._on_old_code(test) != "passed"])
        reports = await self._trials.run(self._with_builds(self._suites), changes, planted=planted)
        return _PlantedRun(
            {command: renamed(planted.taken_out_of(report), self._moved) for command, report in reports.items()},
            next((command for command, report in reports.items() if planted.show_forged(command, report)), ""),
            were_run=any(map(planted.are_in, reports.values())),
        )

    def _with_builds(self, commands: Iterable[str]) -> list[str]:
        """The commands in the gate's order, with the builds that they may need."""
        wanted = set(commands)
        builds = [each for each in self._passed if not (each.check.goal or _is_suite(each, self._changes))]
        wanted.update(each.check.command for each in builds if is_build(each.check.command))
        return [each.check.command for each in self._passed if each.check.command in wanted]


def outcome_of(test: str, report: Report | None, old_name: str = "") -> Outcome:
    """How a test fared in a run. One without a name stands for the whole command."""
    if report is None:
        return "absent"
    if not test:
        return "failed" if report.exit_code or report.trouble else "passed"
    if status := (report.tests or {}).get(test):
        return status
    return "unloaded" if report.trouble or report.findings or failed_whole(report, old_name or test) else "absent"


def asks_git(command: str) -> bool:
    """Whether a command compares the files with HEAD, which on the old code fails whatever the work was."""
    return _ASKS_GIT.search(command) is not None


def _is_suite(each: PassedCheck, changes: Changes) -> bool:
    """Whether it is a run of tests: one that names them, or a command that passes and sounds like one."""
    command = each.check.command
    if each.report.tests is not None:
        return bool(named(each.report, "passed"))
    if each.check.goal:
        return any(map(changes.edits_file, _RUNS_A_CHECK_SCRIPT.findall(command)))
    sounds_like_one = runs_tests(command) or _JUDGES.search(without_folder(command))
    return bool(sounds_like_one) and not (each.report.exit_code or is_linter(command))


def _is_plain_run(each: PassedCheck) -> bool:
    """Whether the tests that it names are all that the command does."""
    return bool(named(each.report, "passed")) and not _DOES_MORE.search(without_folder(each.check.command))


def _without_repeats(suites: Sequence[PassedCheck]) -> list[PassedCheck]:
    """Leaves out each command whose tests an earlier one has run."""
    kept: list[PassedCheck] = []
    for each in suites:
        tests = set(named(each.report, "passed"))
        if not (tests and any(tests.issubset(named(other.report, "passed")) for other in kept)):
            kept.append(each)
    return kept


def _tests_of(each: PassedCheck) -> list[_Test]:
    command, before = each.check.command, each.before
    if each.report.tests is not None:
        were = (before and before.tests) or {}
        return [_Test(command, name, were.get(name, "")) for name in named(each.report, "passed")]
    if each.check.goal:
        return [_Test(command, "", "failed")]
    return [_Test(command, "", outcome_of("", before) if before and not before.cannot_start else "")]


def _fails_by_itself(report: Report | None) -> bool:
    """Whether a command failed, and not for its tests, which count by their names."""
    return report is not None and bool(report.exit_code or report.trouble) and not named(report, "failed")
