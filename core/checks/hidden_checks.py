"""Runs the reviewer's checks, says whose fault a failure is, and finds the evidence among those that pass."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from core.checks.changes import Changes
from core.checks.compare import Comparison, Refusal, Rules, describe, named, reach, withholds_report
from core.checks.outline import sources_by_title
from core.checks.planted import PlantedTests
from core.checks.proof import MAX_NAMED, asks_git, outcome_of
from core.checks.readers.excerpt import error_first
from core.checks.report import Report
from core.checks.trials import Trials
from core.loop.events import HiddenChecksRan
from core.loop.review import FailedCheck, Fault, HiddenFile
from core.loop.verdict import Proof
from core.text import lazy_pattern

_SLIP = lazy_pattern(
    r"\b(?:NameError|ReferenceError|SyntaxError|IndentationError|ModuleNotFoundError|ImportError|LoadError)\b"
    r"|[Ss]yntax error|fixture '\w+' not found|can't open file|Cannot find (?:module|package)|Could not find '"
    r"|no \w+ target named"
)
_NOT_BUILT = lazy_pattern(r"\[(?:build|setup) failed\]|error: could not compile|error TS\d+")
_ERROR = lazy_pattern(r"\b(?!Assertion)[A-Z]\w*(?:Error|Exception)\b")
_ASSERTION = lazy_pattern(r"assert|expect|DID NOT RAISE", re.IGNORECASE)


class HiddenChecks:
    """The reviewer's commands, with the files that they need."""

    def __init__(self, trials: Trials, files: Sequence[HiddenFile], builds: Sequence[str]) -> None:
        self._trials, self._files, self._builds = trials, files, builds

    async def run(self, commands: Sequence[str], changes: Changes, old_failures: Collection[str]) -> HiddenChecksRan:
        reports = await self._reports(commands)
        judged = {command: self._judge(command, report, old_failures) for command, report in reports.items()}
        failed = tuple(filter(None, judged.values()))
        if changes.to_old_code and (broken := [one.command for one in failed if one.fault == "check"]):
            # One that loads on the old code may have been broken by the work, as by a change of a signature.
            old = await self._reports(broken, changes)
            sound = [command for command in broken if self._fault(old[command], ()) != "check"]
            failed = tuple(replace(one, fault="either") if one.command in sound else one for one in failed)
        if any(one.fault != "check" for one in failed):
            return HiddenChecksRan(failed)
        # Checks that are themselves broken may be dropped, and the others then stand alone.
        passing = {command: report for command, report in reports.items() if not judged[command]}
        return HiddenChecksRan(failed, await self._proof(passing, changes))

    async def _proof(self, passing: Mapping[str, Report], changes: Changes) -> Proof:
        if not (changes.to_old_code and (commands := [command for command in passing if not asks_git(command)])):
            return Proof()
        old = await self._reports(commands, changes)
        evidence = [command for command in commands if old[command].exit_code or named(old[command], "failed")]
        tests = {
            test: None
            for command in evidence
            for test in named(passing[command], "passed")
            if outcome_of(test, old[command]) in ("failed", "unloaded")
        }
        if suites := [command for command in evidence if passing[command].tests]:
            planted = PlantedTests(tests)
            for command, report in (await self._reports(suites, planted=planted)).items():
                if planted.show_forged(command, report):
                    return Proof(forged_by=command)
        others = [command for command in evidence if not tests.keys() & named(passing[command], "passed")]
        return Proof(tuple(tests)[:MAX_NAMED], len(tests), tuple(others))

    async def _reports(
        self, commands: Sequence[str], changes: Changes | None = None, planted: PlantedTests | None = None
    ) -> dict[str, Report]:
        back = changes.to_old_code if changes else ()
        reports = await self._trials.run([*self._builds, *commands], back, files=self._files, planted=planted)
        return {command: report for command, report in reports.items() if command in commands}

    def _judge(self, command: str, report: Report, old_failures: Collection[str]) -> FailedCheck | None:
        comparison = reach(command, report, Rules())
        if report.trouble:
            comparison = Comparison(objection=f"Its result is unknown: {report.trouble}.")
        elif withholds_report(command, report) or self._ended_early(report):
            comparison = Comparison(objection="It exited 0 before its tests had run.")
        if comparison.passed:
            return None
        if report.tests is None:
            # The lines of a traceback are no list of failures.
            comparison = replace(comparison, failures=())
        problem = describe([Refusal(command, report, comparison)])
        return FailedCheck(command, problem, self._fault(report, old_failures))

    def _ended_early(self, report: Report) -> bool:
        """Whether a file with tests has passed as a whole, as Node says of one whose process exits 0."""
        with_tests = [PurePath(file.path).name for file in self._files if any(sources_by_title(file.text))]
        return any(PurePath(test).name in with_tests for test in named(report, "passed"))

    def _fault(self, report: Report, old_failures: Collection[str]) -> Fault:
        if report.cannot_start:
            return "check"
        if report.trouble or (not report.exit_code and (report.tests is None or report.tests)):
            return "either"
        if not (failed := named(report, "failed")):
            return self._fault_without_a_failed_test(report)
        faults = {
            "either" if test in old_failures else self._fault_of(report.details.get(test, ""), test) for test in failed
        }
        # A slip comes first, or the worker would be shown a failure that it cannot mend.
        return "check" if "check" in faults else "either" if "either" in faults else "work"

    def _fault_without_a_failed_test(self, report: Report) -> Fault:
        if report.tests is not None:
            return "either" if named(report, "passed") else "check"
        if _NOT_BUILT.search(report.output):
            return "check" if self._names_own_file(report.output) else "either"
        return self._fault_of(error_first(report.output))

    def _fault_of(self, failure: str, test: str = "::") -> Fault:
        """Whose fault a failure is. `failure` begins with the error and its place."""
        leading = "\n".join(failure.split("\n")[:2])
        is_in_the_check = self._names_own_file(leading) or not self._files
        if self._is_unloaded_file(test, failure):
            return "check"
        if _SLIP.search(leading):
            return "check" if is_in_the_check else "either"
        is_error = _ERROR.search(leading) and not _ASSERTION.search(leading.partition("\n")[0])
        return "either" if is_error and is_in_the_check else "work"

    def _is_unloaded_file(self, test: str, failure: str) -> bool:
        is_a_whole = "::" not in test and (self._names_own_file(test) or _NOT_BUILT.search(failure) is not None)
        return is_a_whole and self._names_own_file(test + failure) and not _ASSERTION.search(failure.partition("\n")[0])

    def _names_own_file(self, text: str) -> bool:
        return any(PurePath(file.path).name in text for file in self._files)
