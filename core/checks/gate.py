"""Runs a loop's checks in the sandbox, and says whether the work made anything worse."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from core.checks.baseline import Baseline
from core.checks.changes import Changes
from core.checks.commands import could_run, is_build, is_linter, runs_tests, why_nothing_passed
from core.checks.compare import (
    Comparison,
    Refusal,
    Rules,
    compare,
    describe,
    describe_weakened,
    named,
)
from core.checks.counting import distinct_tests, total
from core.checks.detect import detect
from core.checks.hidden_checks import HiddenChecks
from core.checks.judged_files import hashes_of, judged_files, judged_text, named_files, support_files
from core.checks.judging import JudgedCheck, ReportCache, judge_check
from core.checks.merged_baseline import merged_report
from core.checks.moved import listed, renamed
from core.checks.outline import only_adds_tests
from core.checks.proof import MAX_NAMED, PassedCheck, ProofRuns
from core.checks.report import Report
from core.checks.trials import Trials
from core.git.recovery import ThrowawayTree
from core.loop.events import HiddenChecksRan
from core.loop.review import Review
from core.loop.task import Merge
from core.loop.verdict import Check, Quality, Verdict
from core.projects.packages import text_of
from core.sandbox.shell import Shell
from core.tasks import in_thread
from core.text import count, one_line, printable

MAX_WARNINGS, MAX_WITHDRAWN = 10, 50
MAX_RED = 20
MAX_COMPARED = 200
# Adding one of these changes how the tests that were there are run.
_OVERRIDES = ("conftest.py", "sitecustomize.py", "pytest.ini", ".npmrc")


class Gate:
    """Takes a baseline of a directory's checks, and judges later work against it."""

    def __init__(
        self, shell: Shell, folder: Path, *, timeout: float, quality: Quality, tree: ThrowawayTree | None = None
    ) -> None:
        """`folder` holds the baseline, and must be out of the agent's reach. `tree` leads back to the start."""
        self._shell, self._folder, self._timeout, self._quality = shell, folder, timeout, quality
        self._tree = tree

    async def take_baseline(self, commands: Sequence[str]) -> Verdict:
        """Records how the given commands, else the project's own, fare today. It refuses nothing."""
        return await self.keep(await self.measure(commands))

    async def measure(
        self, commands: Sequence[str], added: Sequence[str] = (), dropped: Sequence[str] = ()
    ) -> Baseline:
        """A baseline that is not stored yet. `added` and `dropped` change the commands that are detected."""
        files = await in_thread(judged_files, self._shell.directory)
        commit = await self._tree.head() if self._tree else ""
        baseline = Baseline({}, not commands, files, commit=commit, subfolders=True)
        runs, given = ReportCache(self._shell, self._timeout), list(commands or added)
        detected = [] if commands else await self._detect_and_run(baseline, runs, {*added, *dropped})
        reports = await runs.first_reports([*detected, *given])
        left_out = {command: reports[command].trouble for command in detected if reports[command].cannot_start}
        baseline = replace(
            baseline,
            reports={command: report for command, report in reports.items() if command not in left_out},
            left_out=left_out,
            unready=[command for command, report in reports.items() if not could_run(command, report)],
        )
        return await in_thread(self._with_named_files, baseline, list(baseline.reports))

    async def keep(self, baseline: Baseline) -> Verdict:
        """Stores the baseline, and returns what it holds as a verdict."""
        await in_thread(baseline.save, self._folder)
        rules = Rules(self._quality)
        judged = [
            JudgedCheck(Check(command), report, report, _with_itself(report, rules))
            for command, report in baseline.reports.items()
        ]
        return replace(_verdict(judged, baseline.left_out), red=_red(baseline.reports))

    async def take_in(self, merge: Merge) -> Verdict:
        """Moves the baseline to a merge that has just been made, so that the other side's changes are not work."""
        assert self._tree
        baseline = await in_thread(Baseline.load, self._folder)
        if baseline.commit == merge.commit:
            return await self.keep(baseline)
        files = await in_thread(judged_files, self._shell.directory)
        scripts = await in_thread(named_files, self._shell.directory, baseline.commands)
        ancestor = await self._reports_at(merge.ancestor, baseline.reports)
        theirs = await self._reports_at(merge.theirs, baseline.reports)
        reports = {one: merged_report(ancestor[one], ours, theirs[one]) for one, ours in baseline.reports.items()}
        return await self.keep(replace(baseline, reports=reports, files=files, named=scripts, commit=merge.commit))

    async def _reports_at(self, commit: str, commands: Iterable[str]) -> dict[str, Report]:
        assert self._tree
        async with self._tree.at(commit):
            return await ReportCache(self._shell, self._timeout).first_reports(commands)

    async def watch(self, commands: Sequence[str]) -> None:
        """Notes the files that these commands name, so that an edit of one is listed."""
        stored = await in_thread(Baseline.load, self._folder)
        if (baseline := await in_thread(self._with_named_files, stored, commands)) is not stored:
            await in_thread(baseline.save, self._folder)

    async def judge(
        self,
        checks: Sequence[Check],
        *,
        goals: bool,
        strict: bool,
        excused: Sequence[str],
        dropped: Sequence[str] = (),
        start: str = "",
    ) -> Verdict:
        """Runs the feedback checks, those that have newly appeared and were not `dropped`, and the goals if asked.

        With `start`, the commit or tree that the work began from, the proof runs follow.
        """
        stored = await in_thread(Baseline.load, self._folder)
        baseline = await in_thread(self._with_named_files, stored, [check.command for check in checks])
        edited = await self._edited_files(baseline)
        runs, due = ReportCache(self._shell, self._timeout), [check for check in checks if not check.goal]
        new, left_out = await self._new_checks(baseline, runs, due, dropped)
        due += new
        if again := await self._due_for_a_new_baseline(baseline, runs, due):
            stored = baseline = await self._retake(baseline, again, [check.command for check in due])
            await in_thread(baseline.save, self._folder)
            # What the builds left is the starting commit's now, so they all run again.
            runs = ReportCache(self._shell, self._timeout)
        due += [check for check in checks if check.goal and goals]
        rules = Rules(self._quality, strict, frozenset(excused), final=goals)
        changes = await self._changes_since(start, [check.command for check in due])
        judged = [await judge_check(check, baseline, rules, runs, changes) for check in due]
        moved = {old: new for each in judged for old, new in each.moved.items()}
        known = replace(baseline, reports={command: renamed(one, moved) for command, one in baseline.reports.items()})
        refused = [each for each in judged if not each.comparison.passed]
        feedback = [each.report for each in judged if not each.check.goal]
        verdict = replace(
            await self._noting_writes(_verdict(judged, left_out)),
            problems=describe([Refusal(each.check.command, each.report, each.comparison) for each in refused]),
            vanished=tuple(dict.fromkeys(name for each in judged for name in each.comparison.vanished)),
            flaky=tuple(dict.fromkeys(name for each in judged for name in each.flaky)),
            edited=(*_withdrawn(baseline.added, feedback), *edited),
            tests_before=total(baseline.reports),
            added_tests=_count_added(known, judged),
            moved=tuple(listed(moved)[:MAX_NAMED]),
        )
        if not refused and _needs_proof_runs(changes, baseline, final=goals):
            passed = [_passed(each, known) for each in judged]
            verdict = await _with_proof(verdict, ProofRuns(self._trials, changes, passed, moved), rules)
        accepted = replace(_with_added_tests(baseline, feedback), accepted=changes.digest_of_tests)
        if not verdict.problems and accepted != stored:
            await in_thread(accepted.save, self._folder)
        return verdict

    async def run_hidden(self, review: Review, checks: Sequence[Check], start: str) -> HiddenChecksRan:
        """Runs the reviewer's checks, after the builds among the loop's own."""
        baseline = await in_thread(Baseline.load, self._folder)
        builds = [check.command for check in checks if not check.goal and is_build(check.command)]
        red = {test for report in baseline.reports.values() for test in named(report, "failed")}
        changes = await self._changes_since(start, review.checks)
        return await HiddenChecks(self._trials, review.files, builds).run(review.checks, changes, red)

    @property
    def _trials(self) -> Trials:
        assert self._tree
        return Trials(self._shell, self._tree, self._timeout)

    async def starting_commit(self) -> str:
        """The commit that the baseline was taken on. Empty if an older version took it."""
        return (await in_thread(Baseline.load, self._folder)).commit

    async def _changes_since(self, start: str, commands: Sequence[str]) -> Changes:
        if not (self._tree and start and commands):
            return Changes()
        return await Changes.since(start, self._tree, await in_thread(support_files, self._shell.directory, commands))

    async def _noting_writes(self, verdict: Verdict) -> Verdict:
        if not (self._tree and verdict.ran and (changed := await self._tree.changed_files())):
            return verdict
        names = printable(one_line(", ".join(changed), 200))
        return replace(verdict, cautions=(*verdict.cautions, f"The checks changed {names}, and that was dropped."))

    async def _detect_and_run(self, baseline: Baseline, runs: ReportCache, known: Collection[str]) -> list[str]:
        """Finds and runs the commands that are not `known`, and another way to the runners of one that cannot run."""
        look = partial(detect, self._shell, known, subfolders=baseline.subfolders)
        reports = await runs.first_reports(command for command in await look() if command not in known)
        if unusable := [command for command, report in reports.items() if not could_run(command, report)]:
            commands = await look(unusable=unusable)
            reports = await runs.first_reports(command for command in commands if command not in known)
        return list(reports)

    async def _new_checks(
        self, baseline: Baseline, runs: ReportCache, due: Sequence[Check], dropped: Sequence[str]
    ) -> tuple[list[Check], dict[str, str]]:
        """The checks that are detected only now, and the commands that are left out, each with the reason."""
        if not baseline.detected:
            return [], {}
        await runs.first_reports(check.command for check in due)
        known = {*dropped, *(command for check in due for command in (check.command, check.replaces) if command)}
        reports = await runs.first_reports(await self._detect_and_run(baseline, runs, known))
        left_out = {
            command: report.trouble
            for command, report in reports.items()
            if report.cannot_start and (is_linter(command) or command in baseline.left_out)
        }
        if not baseline.subfolders:
            # The version that wrote the baseline detected fewer builds, so this one may have failed all along.
            red = [one for one, report in reports.items() if report.exit_code and report.kind == "other"]
            left_out |= {one: "it fails, and the baseline does not know it" for one in red if not runs_tests(one)}
        return [Check(command) for command in reports if command not in left_out], left_out

    async def _due_for_a_new_baseline(self, baseline: Baseline, runs: ReportCache, due: Sequence[Check]) -> list[str]:
        """The commands that run now and did not at the baseline. One that is detected again may be spelled anew."""
        if not (self._tree and baseline.commit and baseline.unready):
            return []
        reports = await runs.first_reports(check.command for check in due)
        lacking = [check.command for check in due if check.command in baseline.unready or not baseline.report_of(check)]
        return [command for command in lacking if could_run(command, reports[command])]

    async def _retake(self, baseline: Baseline, commands: Sequence[str], feedback: Sequence[str]) -> Baseline:
        """Runs those commands, and the builds among the `feedback`, on the starting commit."""
        again = await self._reports_at(baseline.commit, [one for one in feedback if one in commands or is_build(one)])
        reports = dict(baseline.reports)
        for command in commands:
            candidates = [again[command], *filter(None, [reports.get(command)])]
            reports[command] = max(candidates, key=lambda report: len(named(report, "passed")))
        return replace(baseline, reports=reports, unready=[one for one in baseline.unready if one not in commands])

    async def _edited_files(self, baseline: Baseline) -> list[str]:
        directory = self._shell.directory
        scripts = await in_thread(hashes_of, directory, baseline.named)
        files = await in_thread(judged_files, directory)
        edited = sorted({*_edited(baseline.files, files), *_edited(baseline.named, scripts)})
        if not (self._tree and baseline.commit):
            return edited
        for path in edited[:MAX_COMPARED]:
            before, now = await self._tree.text_at(baseline.commit, path), text_of(directory, path)
            if await in_thread(only_adds_tests, judged_text(path, before), judged_text(path, now)) and before:
                edited.remove(path)
        return edited

    def _with_named_files(self, baseline: Baseline, commands: Sequence[str]) -> Baseline:
        if not (new := [command for command in commands if command not in baseline.commands]):
            return baseline
        found = named_files(self._shell.directory, new)
        return replace(baseline, named={**found, **baseline.named}, commands=[*baseline.commands, *new])


def _passed(each: JudgedCheck, baseline: Baseline) -> PassedCheck:
    before = baseline.report_of(each.check)
    if before is None and each.report.tests is not None:
        before = baseline.stand_in(each.report)
    return PassedCheck(each.check, each.report, before)


async def _with_proof(verdict: Verdict, runs: ProofRuns, rules: Rules) -> Verdict:
    found = await (runs.at_the_end(rules.excused, verdict.flaky) if rules.final else runs.before_the_end(rules.excused))
    if found.weakened:
        return replace(verdict, problems=describe_weakened(found.weakened), weakened=tuple(found.weakened))
    return replace(verdict, expectations=tuple(found.expectations[:MAX_NAMED]), proof=found.proof)


def _needs_proof_runs(changes: Changes, baseline: Baseline, *, final: bool) -> bool:
    """A step that touched no test file needs none, and neither does work that changed nothing."""
    if final:
        return bool(changes.to_old_code or changes.to_old_tests)
    return changes.digest_of_tests not in ("", baseline.accepted)


def _edited(before: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    changed = [path for path, digest in before.items() if now.get(path) != digest]
    added = [path for path in now if before and path not in before and Path(path).name in _OVERRIDES]
    return tuple(sorted([*changed, *added]))


def _with_added_tests(baseline: Baseline, reports: Sequence[Report]) -> Baseline:
    known = {*baseline.added, *(name for report in baseline.reports.values() for name in report.tests or ())}
    new = {name for report in reports for name in named(report, "passed")} - known
    return replace(baseline, added=[*baseline.added, *sorted(new)]) if new else baseline


def _withdrawn(added: Sequence[str], reports: Sequence[Report]) -> list[str]:
    """The added tests that no longer run. They are only listed, as a loop may rename its own tests."""
    running = {name for report in reports for name, status in (report.tests or {}).items() if status != "skipped"}
    return [f"{name} (added, then skipped or removed)" for name in added if name not in running][:MAX_WITHDRAWN]


def _with_itself(report: Report, rules: Rules) -> Comparison:
    if report.trouble:
        return Comparison(warnings=(f"could not be judged: {report.trouble}",))
    return compare(report, report, rules)


def _warnings(judged: Sequence[JudgedCheck]) -> tuple[str, ...]:
    lines = [
        f"{one_line(each.check.command, 80)}: {one_line(', '.join(each.comparison.warnings), 300)}"
        for each in judged
        if each.comparison.warnings
    ]
    return tuple(lines[:MAX_WARNINGS])


def _verdict(judged: Sequence[JudgedCheck], left_out: Mapping[str, str]) -> Verdict:
    """What a baseline's verdict and a later one have in common."""
    ran = tuple(each.ran for each in judged)
    cautions = [f"`{one_line(command, 80)}` is left out: {one_line(why, 120)}." for command, why in left_out.items()]
    for each in judged:
        if each.ran.outcome == "proved nothing":
            cautions.append(f"`{one_line(each.check.command, 80)}` proves nothing: {why_nothing_passed(each.report)}.")
    return Verdict(
        ran,
        warnings=_warnings(judged),
        tests=total({each.check.command: each.report for each in judged}),
        left_out=tuple(left_out),
        cautions=tuple(cautions[:MAX_WARNINGS]),
    )


def _count_added(baseline: Baseline, judged: Sequence[JudgedCheck]) -> int:
    """How many tests are new, among the feedback commands that could load their tests at the baseline."""
    known = [each for each in judged if not each.before or could_run(each.check.command, each.before)]
    now = distinct_tests({each.check.command: each.report for each in known if not each.check.goal})
    return len(now.keys() - distinct_tests(baseline.reports).keys())


def _red(reports: Mapping[str, Report]) -> tuple[str, ...]:
    lines = []
    for command, report in reports.items():
        if failed := named(report, "failed"):
            lines += failed
        elif report.exit_code and report.kind == "lint" and report.findings:
            lines.append(f"`{command}` fails with {count(sum(report.findings.values()), 'finding')}")
        elif report.exit_code:
            lines.append(f"`{command}` fails")
    more = [f"and {len(lines) - MAX_RED:,} more"] if lines[MAX_RED:] else []
    return (*(one_line(line, 200) for line in lines[:MAX_RED]), *more)
