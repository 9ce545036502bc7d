"""What a person's requests do to a loop."""

from dataclasses import replace

from core.loop import action_events, check_events, host_events, notices, setup_events
from core.loop import events as e
from core.loop.draft import Draft
from core.loop.jobs import Close, RunAction
from core.loop.pauses import Answer, accepts, rule_of
from core.loop.plan_events import begin_work
from core.loop.review import Review
from core.loop.state import Approval, Guidance, Loop, Pause


def fits(loop: Loop, request: e.Request) -> bool:
    """Whether the request still applies to the loop as it stands."""
    if loop.cleared:
        return False
    if isinstance(request, e.Approved | e.Rejected):
        answer: Answer = "approve" if isinstance(request, e.Approved) else "reject"
        answer = "always" if isinstance(request, e.Approved) and request.always else answer
        return accepts(loop, answer) and request.pause in (None, loop.pause_number)
    if (meant_for := getattr(request, "pause", None)) is not None:
        return loop.state == "paused" and meant_for == loop.pause_number
    if loop.ended:
        goes_on = loop.state == "stopped" and isinstance(request, e.Resumed | e.ReplanAsked)
        return goes_on or isinstance(request, e.Undone)
    return not loop.is_cancelling


def told(loop: Draft, words: e.UserMessage) -> None:
    pause = None if words.before_pause else loop.pause
    question = pause.detail if pause and rule_of(loop).text_is == "answer" else ""
    loop.guidance += (Guidance(words.text, words.files, question, words.quotation, step=loop.own_step),)
    if pause:
        action_events.abandon(loop, "the user wrote something new")
        if pause.reason == "checks":
            check_events.refused(loop, "the user wrote something new instead. Propose it again if it still applies")
        loop.go_on()


def timer_fired(loop: Draft) -> None:
    loop.paused_at = min(loop.paused_at, loop.now)  # The clock may have been set back.
    if not action_events.expire(loop) and loop.due_at is not None and loop.due_at <= loop.now:
        loop.reminded = True
        loop.tell(notices.Paused(reminder=True))


def reopen_for_guidance(loop: Draft) -> None:
    """Reopen the last step for unread guidance. If the iterations are used up, one more is granted."""
    loop.reopen_step()
    if loop.left.iterations <= 0:
        loop.allowance_from = replace(loop.allowance_from, iterations=loop.iterations + 1 - loop.limits.iterations)


def resumed(loop: Draft) -> None:
    loop.pause_wanted = None
    if loop.state == "stopped":
        loop.renew_iterations()
    elif loop.pause and loop.pause.reason == "secret":
        rejected(loop, "the user")
    elif loop.pause and loop.pause.reason == "doubt":
        action_events.try_again(loop)
    elif loop.pause:
        _grant_more(loop, loop.pause)
    if loop.state in ("paused", "waiting", "stopped"):
        loop.go_on()


def skipped(loop: Draft) -> None:
    if loop.step and loop.has_baseline and not loop.replan_is_due:
        action_events.abandon(loop, "the user skipped the step")
        loop.go_on()
        loop.invalidate_proof()
        if loop.step.summary:  # The report came with a claim that was refused.
            loop.report = ""
        loop.end_step("skipped")
        loop.guidance_at_skip = len(loop.guidance)


def undone(loop: Draft) -> None:
    """Take back the last step that changed a file or ended, and then pause to ask what to do instead."""
    if not (number := loop.step_to_undo):
        return
    step = loop.steps[number - 1]
    action_events.abandon(loop, "the user undid the step")
    loop.go_on()
    loop.start_afresh()
    loop.invalidate_proof()
    loop.put(number, step.undone())
    loop.checks = tuple(check for check in loop.checks if check not in step.added_checks)
    loop.review = Review()
    loop.cleanup = "due"
    loop.before_cleanup = ""
    loop.last_summary = loop.report = ""
    loop.revert_to = step.base or loop.revert_to or loop.head
    loop.pause_wanted = Pause("undone", step.title)


def approved(loop: Draft, by: str, *, always: bool = False) -> None:  # noqa: C901 (a table)
    if loop.pause and loop.pause.reason != "action":  # An action's receipt comes with its outcome.
        loop.tell(notices.ApprovalGiven(loop.pause, by))
    match loop.pause:
        case Pause("action"):
            action_events.approved(loop, by)
        case Pause("start" | "plan" as approval):
            loop.go_on()
            give_approval(loop, approval)
        case Pause("budget" | "time") as pause:
            loop.go_on()
            _grant_more(loop, pause)
        case Pause("daily"):
            loop.go_on()
            loop.limits = replace(loop.limits, daily_usd=0)
        case Pause("command", subject=command):
            loop.go_on()
            loop.allowed_commands += (command,)
        case Pause("hosts", hosts=hosts):
            host_events.approved(loop, hosts, always=always)
        case Pause("checks"):
            check_events.approved(loop)
        case Pause("setup"):
            loop.go_on()
            setup_events.accept_baseline(loop)
        case Pause("review"):
            loop.go_on()
            loop.start_afresh()
            loop.review = Review("overruled")
        case Pause() if loop.verdict:
            loop.excused += loop.verdict.excusable
            loop.mode = replace(loop.mode, proof="unverified") if loop.verdict.below_grade else loop.mode
            check_events.rerun_gate(loop)


def give_approval(loop: Draft, approval: Approval) -> None:
    loop.approvals += (approval,)
    if approval == "plan":
        begin_work(loop)


def rejected(loop: Draft, by: str) -> None:
    match loop.pause:
        case Pause("action"):
            action_events.refuse(loop, f"refused: rejected by {by}, so the work goes on without it")
        case Pause("doubt"):
            action_events.refuse(loop, f"in doubt: it may or may not have taken effect, and {by} wants no second try.")
        case Pause("command", subject=command):
            loop.go_on()
            loop.refused_commands += (command,)
        case Pause("hosts", hosts=hosts):
            host_events.rejected(loop, hosts)
        case Pause("checks"):
            check_events.refused(loop, f"rejected by {by}. Make the work pass the check as it is")
        case Pause("secret", subject=name):
            told(loop, e.UserMessage(f"I will not give the secret {name}. Do without it."))
        case Pause("start" | "plan" | "budget" | "time" | "daily"):
            cancelled(loop)


def limit_set(loop: Draft, new: e.LimitSet) -> None:
    if new.budget_usd is not None:
        loop.limits = replace(loop.limits, budget_usd=new.budget_usd, budget_is_explicit=True)
        loop.allowance_from = replace(loop.allowance_from, usd=0)
    if new.work_seconds is not None:
        loop.limits = replace(loop.limits, work_seconds=new.work_seconds)
        loop.allowance_from = replace(loop.allowance_from, seconds=0)
    if accepts(loop, "dollars") or accepts(loop, "duration"):
        loop.go_on()


def pause_asked(loop: Draft, at_once: bool) -> None:
    if at_once and isinstance(loop.job, RunAction):
        action_events.interrupted(loop)
    if loop.state == "waiting" or (loop.state == "running" and at_once):
        loop.hold(Pause("asked"))
    elif loop.state == "running" and not isinstance(loop.job, Close):
        loop.pause_wanted = loop.pause_wanted or Pause("asked")


def cancelled(loop: Draft) -> None:
    action_events.abandon(loop, "the loop was cancelled")
    loop.go_on()
    loop.start(Close("cancelled"))


def _grant_more(loop: Draft, pause: Pause) -> None:
    """Grant as much again of the money or the time that ran out."""
    if pause.reason == "budget":
        loop.allowance_from = replace(loop.allowance_from, usd=loop.used.usd)
    elif pause.reason == "time":
        loop.allowance_from = replace(loop.allowance_from, seconds=loop.used.seconds)
