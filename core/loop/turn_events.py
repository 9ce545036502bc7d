"""What turns do to a loop. An agent's "done" is only a claim here; `gate_events` decides on it."""

from collections.abc import Iterable
from dataclasses import replace

from core.loop import action_events, notices
from core.loop import events as e
from core.loop.draft import MAX_WAIT, NAME_LENGTH, SUMMARY_LENGTH, Draft
from core.loop.gate_events import add_goal_checks
from core.loop.jobs import RunTurn, Wait
from core.loop.plan import StepStatus
from core.loop.plan_events import plan_is_ready
from core.loop.results import WorkResult
from core.loop.state import Pause
from core.loop.verdict import Proof
from core.text import both_ends, head, one_line

FIRST_WAIT = 5
REMEMBER_EVERY = 3
KEPT_NOTES = 20
KEPT_FILES = 200


def prepared(loop: Draft, place: e.Prepared) -> None:
    loop.started_on = place.started_on
    loop.directory = place.directory
    loop.base = loop.head
    loop.notes = (*place.notes, *loop.notes)
    if (loop.steps and not loop.replan_is_due) or not loop.mode.plans:
        plan_is_ready(loop)


def spent(loop: Draft, used: e.Spent) -> None:
    loop.tokens += used.tokens
    if used.cost_usd is not None:
        loop.cost_usd = (loop.cost_usd or 0) + used.cost_usd
        loop.estimated_usd += used.cost_usd if used.estimate else 0
    loop.cost_is_guessed |= used.guessed
    if used.overage and not loop.used_overage:
        loop.used_overage = True
        loop.tell(notices.OverageBegan())


def count_turn(loop: Draft, turn: RunTurn, ended: e.JobEnded) -> None:
    loop.waits = 0
    loop.allowed_commands = ()
    went_wrong = isinstance(ended.outcome, e.Crashed | e.CutShort) or getattr(ended.outcome, "status", "") == "failed"
    if turn.kind in ("plan", "work") and not went_wrong:
        loop.guidance_read = ended.guidance_read
        loop.started_commands = loop.outcomes = ()
    if turn.kind == "work":
        loop.iterations += 1
        loop.idle = 0 if ended.changed_since else loop.idle + 1
        loop.invalidate_proof()
        loop.page_seen = False
        loop.review = replace(loop.review, outcome="due", opinion=None, proof=Proof(), returned=(), returns=0)


def note_changes(loop: Draft, turn: RunTurn, since: str) -> None:
    """Keep the commit that /undo or a failed cleanup goes back to. An interrupted turn may have changed files too."""
    loop.before_cleanup = (loop.before_cleanup or since) if turn.kind == "cleanup" else ""
    if turn.kind == "work" and loop.step and not loop.step.base:
        loop.put(loop.step_number, replace(loop.step, base=since))


def reported(loop: Draft, result: WorkResult) -> None:
    loop.last_summary = both_ends(result.summary, SUMMARY_LENGTH)
    loop.keep_report(result)
    loop.last_strategy = head(result.strategy, SUMMARY_LENGTH)
    keep_files(loop, result.files)
    add_goal_checks(loop, result.checks)
    if result.notes:
        loop.notes = (*loop.notes, head(result.notes, SUMMARY_LENGTH))[-KEPT_NOTES:]
        loop.tell(notices.Remember("note", loop.notes[-1]))
    if loop.iterations and loop.iterations % REMEMBER_EVERY == 0 and result.summary and result.status != "failed":
        loop.tell(notices.Remember("progress", f"Iteration {loop.iterations}: {one_line(result.summary, 300)}"))
    if result.status in ("ask", "failed") or (result.secret and result.status != "done"):
        action_events.ignored(loop, result.actions, "that turn failed or asked the user something")
    if result.secret and result.status != "done":
        loop.hold(Pause("secret", loop.last_summary, subject=one_line(result.secret, NAME_LENGTH)))
    elif result.status == "ask":
        _ask(loop, result.choices)
    elif result.status == "failed":
        loop.fail_attempt(result.summary or "The agent gave no reason.", result.strategy, loop.last_summary)
    elif result.actions:
        # The step is not done before a turn has read the outcomes, whatever this one says.
        _progress(loop, result.model_copy(update={"status": "continue"}))
        action_events.requested(loop, result.actions)
        loop.failures = 0
    else:
        loop.claim = _progress(loop, result)
        if result.page and result.page.url and loop.step:
            loop.page = result.page
        if not loop.claim or not loop.mode.plans:
            loop.failures = 0


def keep_files(loop: Draft, paths: Iterable[str]) -> None:
    loop.files = tuple(dict.fromkeys((*loop.files, *paths)))[-KEPT_FILES:]


def wait_out(loop: Draft, outage: e.Unavailable) -> None:
    if outage.stand_in:
        if loop.stand_in != outage.stand_in:
            loop.tell(notices.FallbackUsed(outage))
        loop.stand_in = outage.stand_in
        return
    stated = outage.until if outage.until and outage.until > loop.now else None
    until = stated or loop.now + min(FIRST_WAIT * 2**loop.waits, MAX_WAIT)
    if not loop.waits:
        loop.tell(notices.Waiting(outage.reason, until))
    loop.waits += 1
    loop.start(Wait(until, outage.agent))


def _ask(loop: Draft, choices: list[str]) -> None:
    # The pause for a replacement shows the question too, so the user is not asked twice.
    if choices or not loop.replacements:
        loop.hold(Pause("question", loop.last_summary, tuple(choices)))


def _progress(loop: Draft, result: WorkResult) -> StepStatus | None:
    """Record the turn on its step, and return what it claims of the whole step."""
    if (step := loop.step) is None:
        return None if result.status == "continue" else "done"
    whole_step_obsolete = result.status == "obsolete" and not step.substep
    if result.status != "continue":
        loop.idle = 0 if step.substep else loop.idle
        step = step.with_current_part_done(loop.last_summary)
    evidence = tuple(one_line(f"{one.criterion}: {one.proof}".strip(": "), 500) for one in result.evidence[:50])
    step = replace(step, evidence=evidence or step.evidence, notes=head(result.notes, SUMMARY_LENGTH) or step.notes)
    step = step.with_substeps(result.substeps)
    loop.put(loop.step_number, step)
    if whole_step_obsolete:
        return "obsolete"
    return "done" if step.own_work_done and not step.substep else None
