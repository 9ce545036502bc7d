"""What the gate, the reviewer and the cleanup do to a loop."""

from collections.abc import Iterable
from dataclasses import replace

from core.loop import events as e
from core.loop import notices
from core.loop.draft import ERROR_LENGTH, SUMMARY_LENGTH, Draft
from core.loop.jobs import RunGate
from core.loop.results import ReviewResult, WorkResult
from core.loop.state import Pause, Review
from core.loop.verdict import Check, Verdict
from core.text import both_ends, head

MAX_CHECKS = 40
MAX_FINDINGS = 20
KEPT_FLAKY = 50
RED_AFTER_SKIP = "The checks fail without the skipped step. Say what to do, or /drop a check that no longer applies."


def add_goal_checks(loop: Draft, commands: Iterable[str]) -> None:
    _add_checks(loop, (Check(command, goal=True) for command in commands if command))


def baseline_taken(loop: Draft, verdict: Verdict) -> None:
    loop.has_baseline = True
    loop.tests = verdict.tests
    loop.red_at_baseline, loop.cautions = verdict.red, verdict.cautions
    _add_checks(loop, (ran.check for ran in verdict.ran))
    if loop.cautions and loop.announced:
        loop.tell(notices.Cautioned())


def judged(loop: Draft, job: RunGate, verdict: Verdict) -> None:
    claim, loop.claim = loop.claim, None
    loop.verdict, loop.tests = verdict, verdict.tests
    loop.flaky = tuple(dict.fromkeys((*loop.flaky, *verdict.flaky)))[:KEPT_FLAKY]
    if not (verdict.problems and loop.cleanup == "on trial"):
        _add_checks(loop, (ran.check for ran in verdict.ran))
    if verdict.problems:
        _refused(loop, verdict.problems)
        return
    loop.proven = job.final
    if loop.cleanup == "on trial":
        loop.cleanup = "kept"
    if claim and loop.step:
        loop.end_step(claim)
    elif claim:
        loop.review = replace(loop.review, findings=())
        loop.promise_kept = not loop.mode.plans
        loop.start_afresh()


def looked(loop: Draft, seen: e.PageChecked) -> None:
    if seen.problems:
        loop.claim = None
        _refused(loop, seen.problems)
        return
    loop.page_seen = True
    if loop.step:
        loop.put(loop.step_number, replace(loop.step, page_doubt=seen.doubt))
    if seen.picture:
        loop.tell(notices.PageSeen(loop.step_number, seen))


def reviewed(loop: Draft, result: ReviewResult) -> None:
    loop.start_afresh()
    if result.approved:
        loop.review = Review("approved")
        return
    findings = [head(finding, SUMMARY_LENGTH) for finding in result.findings[:MAX_FINDINGS] if finding]
    loop.review = Review("due", tuple(findings or ["Refused, with no reason given."]), loop.review.refusals + 1)


def cleaned_up(loop: Draft, ended: e.JobEnded) -> None:
    loop.cleanup = "on trial"
    loop.invalidate_proof()
    if not (isinstance(ended.outcome, WorkResult) and ended.outcome.status in ("done", "obsolete", "continue")):
        _undo_cleanup(loop)


def _refused(loop: Draft, problems: str) -> None:
    if loop.cleanup == "on trial":
        _undo_cleanup(loop)
        return
    if loop.steps and not loop.has_work and loop.steps[loop.last_step_number - 1].status == "skipped":
        # To reopen that step would be to ignore the /skip.
        loop.record_attempt(problems, loop.last_strategy)
        loop.hold(Pause("blocked", f"{RED_AFTER_SKIP}\n{both_ends(problems, ERROR_LENGTH)}"))
        return
    if loop.step or not loop.review.findings:
        loop.reopen_step()
    if loop.mode.plans:
        loop.fail_attempt(problems, loop.last_strategy)
    else:
        loop.record_attempt(problems, loop.last_strategy)


def _undo_cleanup(loop: Draft) -> None:
    loop.cleanup = "undone"
    loop.revert_to = loop.before_cleanup
    loop.invalidate_proof()


def _add_checks(loop: Draft, checks: Iterable[Check]) -> None:
    """Add the checks that are new, less any that the user removed."""
    new = [check for check in dict.fromkeys(checks) if check not in loop.checks and check.command not in loop.dropped]
    loop.checks += tuple(new[: max(MAX_CHECKS - len(loop.checks), 0)])
    if new and (step := loop.step) and step.base:
        loop.put(loop.step_number, replace(step, added_checks=(*step.added_checks, *new)))
