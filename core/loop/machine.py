"""Every transition of a loop. The tables here name them; the modules beside this one spell them out.

    queued ──▶ running ──▶ done, stopped or cancelled
                │  ▲
                ▼  │
         paused or waiting

`decide` takes a loop and an event, and returns the new loop and its effects. It works in two stages. First the event
is recorded as facts: a step passed, an attempt failed, the user answered. Then, if the loop is running and has no job
under way, `next_job` reads those facts and names the next one. No handler chooses what comes next, so resuming after
a pause or a restart needs no code of its own.

A loop that works on steps in parallel has child loops in its state. The same handlers apply to each of them, and
`parallel` takes the place of `next_job` for the parent.

A job replaces the one before it, which the engine ends. An event that no longer fits (an old button, a late result)
is normal: the loop comes back unchanged, with no effects. There is no I/O here, and time is an argument.
"""

from typing import assert_never

from core.loop import (
    action_events,
    check_events,
    child_events,
    gate_events,
    host_events,
    merge_events,
    notices,
    parallel,
    plan_events,
    review_events,
    setup_events,
    turn_events,
    user_events,
)
from core.loop import events as e
from core.loop import jobs as j
from core.loop.draft import Draft, Effect
from core.loop.next_job import next_job
from core.loop.results import PlanResult, ReviewResult, WorkResult
from core.loop.state import Loop, Pause, root_of
from core.loop.verdict import Verdict
from core.text import dollars


def decide(loop: Loop, event: e.Event | e.FromChild, now: float) -> tuple[Loop, list[Effect]]:
    draft = Draft(**vars(loop), now=now)
    if isinstance(event, e.FromChild):
        _record_of_child(draft, event.child, event.event)
    else:
        _record(draft, event)
    if draft.children:
        parallel.advance(draft)
    if isinstance(draft.job, j.AwaitChildren) and not draft.children:
        parallel.finish(draft, draft.job)
    if draft.state == "running" and not (draft.job or draft.children):
        _start_next(draft)
    return draft.finished(), draft.effects


def addressed(loop_id: str, event: e.Event) -> e.Event | e.FromChild:
    """The event of the loop with that id, as `decide` takes it for the loop that is stored."""
    return event if loop_id == root_of(loop_id) else e.FromChild(loop_id, event)


def _record_of_child(loop: Draft, child_id: str, event: e.Event) -> None:
    if isinstance(event, e.JobEnded | e.ApprovalUsed):
        if child := loop.child(child_id):
            with loop.in_child(child) as own:
                _record(own, event)
        return
    had_money = loop.left.usd > 0
    _record(loop, event)
    parallel.hold_to_budget(loop, spared=child_id if had_money else "")


def _record(loop: Draft, event: e.Event) -> None:  # noqa: C901 (a table)
    match event:
        case e.Began():
            if loop.state == "queued":
                _began(loop, event)
        case e.TimerFired():
            with child_events.at_pause(loop) as paused:
                user_events.timer_fired(paused)
        case e.Spent():
            turn_events.spent(loop, event)
        case e.ApprovalUsed(command):
            loop.allowed_commands = tuple(other for other in loop.allowed_commands if other != command)
            loop.started_commands += (command,)
        case e.HostsRefused():
            host_events.refused(loop, event)
        case e.NetworkLeftOpen(sandbox):
            host_events.left_open(loop, sandbox)
        case e.JobEnded():
            if loop.job and event.number == loop.job_number:
                _job_ended(loop, loop.job, event)
        case _:
            if user_events.fits(loop, event):
                had_ended = loop.ended
                if loop.children:
                    child_events.requested(loop, event, _requested)
                else:
                    _requested(loop, event)
                loop.was_taken_over |= bool(loop.watched_pull) and had_ended and not loop.ended


def _began(loop: Draft, began: e.Began) -> None:
    loop.state = "running"
    loop.recalled = began.recalled
    if began.settings:
        setup_events.settings_read(loop, began.settings)


def _requested(loop: Draft, request: e.Request) -> None:  # noqa: C901 (a table)
    match request:
        case e.UserMessage():
            user_events.told(loop, request)
        case e.Resumed():
            user_events.resumed(loop)
        case e.Skipped():
            user_events.skipped(loop)
        case e.Undone():
            user_events.undone(loop)
        case e.ReplanAsked():
            plan_events.replan_asked(loop, request)
        case e.Approved():
            user_events.approved(loop, request.by, always=request.always)
        case e.Rejected():
            user_events.rejected(loop, request.by)
        case e.LimitSet():
            user_events.limit_set(loop, request)
        case e.CheckChanged():
            check_events.check_changed(loop, request)
        case e.RecipeSet(command):
            setup_events.recipe_set(loop, command)
        case e.PauseAsked():
            user_events.pause_asked(loop, request.at_once)
        case e.Cancelled():
            user_events.cancelled(loop)
        case _:
            assert_never(request)


def _job_ended(loop: Draft, job: j.Job, ended: e.JobEnded) -> None:  # noqa: C901 (a table)
    loop.job = None
    loop.head = ended.head or loop.head
    loop.branch = ended.branch or loop.branch
    began_at = loop.worked_seconds if loop.worked_before_job is None else loop.worked_before_job
    loop.worked_seconds = max(loop.worked_seconds, began_at + ended.seconds)
    if isinstance(job, j.RunTurn):
        turn_events.note_changes(loop, job, ended.changed_since)
        if not isinstance(ended.outcome, e.Obstacle):
            turn_events.count_turn(loop, job, ended)
    elif isinstance(job, j.RunAction) and not isinstance(ended.outcome, e.ActionOutcome):
        action_events.interrupted(loop)
    match job, ended.outcome:
        case j.SaveForPause(), e.Completed() | e.Closed() | e.Blocked():
            pass
        case j.Close(), outcome if loop.is_child:
            child_events.closed(loop, outcome)
        case j.RunGate(), Verdict(problems="") if loop.is_child:
            loop.state = "done"
        case j.PrepareChild() | j.MergeChild() as for_child, outcome:
            child_events.parents_job_ended(loop, for_child, outcome)
        case j.Close("cancelled") as close, e.Blocked(reason):
            _closed(loop, close, e.Closed(blocked=reason))
        case _, e.Blocked(reason):
            loop.hold(Pause("blocked", reason))
        case j.RunTurn() | j.CheckPage(), e.DailyLimitReached(spent):
            loop.hold(Pause("daily", dollars(spent)))
        case j.RunTurn(), e.CommandHeld(command, danger):
            loop.hold(Pause("command", danger, subject=command))
        case _, e.HostsHeld(hosts) if isinstance(job, j.RunTurn | j.Checking):
            host_events.held(loop, hosts)
        case j.RunTurn() | j.CheckPage(), e.Unavailable() as outage:
            turn_events.wait_out(loop, outage)
        case j.Wait(), e.Completed():
            loop.state, loop.retry_at = "running", 0
        case j.Revert(), e.Completed():
            loop.revert_to = ""
        case j.RunTurn("cleanup"), _:
            gate_events.cleaned_up(loop, ended)
        case j.RunTurn() | j.CheckPage(), e.CutShort():
            pass
        case j.RunTurn("setup"), outcome:
            setup_events.setup_turn_ended(loop, outcome)
        case j.RunTurn(), e.Crashed(error, plain_error):
            loop.fail_attempt(error, plain_error=plain_error)
        case j.Prepare(), e.Prepared() as place:
            turn_events.prepared(loop, place)
        case j.RunTurn("plan"), PlanResult() as plan:
            plan_events.planned(loop, plan)
        case j.RunTurn("plan"), WorkResult() as result:
            turn_events.reported(loop, result)
        case j.RunTurn("work"), WorkResult() as result:
            check_events.proposed(loop, result.replace_checks)
            turn_events.reported(loop, result)
        case j.RunTurn("review"), e.Reviewed() | ReviewResult() as review:
            review_events.reviewed(loop, review)
        case j.RunTurn("review"), e.Completed():
            review_events.left_out(loop)
        case j.RunHiddenChecks(), e.HiddenChecksRan() as ran:
            review_events.checked(loop, ran)
        case j.RunAction(), e.ActionHeld() | e.ActionEnded() | e.ActionInDoubt() | e.ActionDeferred() as outcome:
            action_events.came_out(loop, outcome)
        case j.CheckPage(), e.PageChecked() as seen:
            gate_events.looked(loop, seen)
        case j.TakeBaseline(), Verdict() as verdict:
            gate_events.baseline_taken(loop, verdict)
        case j.TakeBaseline(), e.RecipesTried() as tried:
            setup_events.recipes_tried(loop, tried)
        case j.RunMerge(), e.Merged() as merged:
            merge_events.merged(loop, merged)
        case j.RunGate() as gate, Verdict() as verdict:
            gate_events.judged(loop, gate, verdict)
        case j.Close() as close, e.Closed() as closed:
            _closed(loop, close, closed)
        case _, outcome:
            # The next job follows from the state, so saying nothing would run the same one again for ever.
            fault = f"A fault in ralphbot itself: the job {job.job} ended with {e.TAGS[type(outcome)]}."
            if loop.state != "paused":
                loop.hold(Pause("blocked", fault))


def _closed(loop: Draft, close: j.Close, closed: e.Closed) -> None:
    if not closed.blocked:
        loop.revert_to = ""
    if close.ending != "done" or not loop.owes_a_turn or loop.plan_only:
        loop.state, loop.stop_reason = close.ending, close.reason
        loop.tell(notices.Ended(child_events.with_unmerged(loop, closed)))


def _start_next(loop: Draft) -> None:
    if loop.owes_a_turn and not loop.has_work and loop.cleanup != "on trial":
        user_events.reopen_for_guidance(loop)
    match next_job(loop):
        case Pause("start" | "plan" as approval) if loop.preapproved:
            loop.tell(notices.Preapproved(approval))
            user_events.give_approval(loop, approval)
            _start_next(loop)
        case Pause() as pause:
            loop.hold(pause)
        case j.RunTurn("work") if parallel.can_begin(loop):
            parallel.advance(loop)
        case job:
            loop.start(job)
