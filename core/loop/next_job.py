"""What a running loop does next. It follows from the loop's state alone, never from how the loop got there."""

from core.loop.jobs import (
    CheckPage,
    Close,
    Job,
    Prepare,
    Revert,
    RunAction,
    RunGate,
    RunHiddenChecks,
    RunMerge,
    RunTurn,
    TakeBaseline,
    Wait,
)
from core.loop.state import Loop, Pause
from core.text import count

MAX_REFUSALS = 3


def next_job(loop: Loop) -> Job | Pause:
    if loop.revert_to:
        return Revert(loop.revert_to)
    preparation = None if loop.is_child else _preparation(loop)
    job = preparation or _work(loop) or _verification(loop) or Close("done")
    if loop.pause_wanted and not loop.claim and not isinstance(job, Close):
        return loop.pause_wanted
    if isinstance(job, CheckPage):
        return _allowance_spent(loop) or job
    if isinstance(job, RunTurn):
        return _limit_reached(loop, job) or (Wait(loop.retry_at) if loop.retry_at else job)
    return job


def _preparation(loop: Loop) -> Job | Pause | None:
    supervised = loop.mode.supervised
    if supervised and "start" not in loop.approvals:
        return Pause("start")
    if not loop.directory:
        return Prepare()
    if not loop.has_baseline and not loop.plan_only:
        return RunTurn("setup") if loop.setup.turn_is_due else TakeBaseline()
    if loop.merge_from and not (loop.merge or loop.plan_only):
        return RunMerge()
    plan_is_a_proposal = supervised and loop.mode.plans and "plan" not in loop.approvals
    if (loop.mode.plans and not loop.steps) or loop.replan_is_due or (plan_is_a_proposal and loop.unread):
        return RunTurn("plan")
    if loop.plan_only:
        return Close("done")
    return Pause("plan") if plan_is_a_proposal else None


def _work(loop: Loop) -> Job | Pause | None:
    if loop.replacements:
        return Pause("checks", loop.last_summary)
    if loop.actions:
        return RunAction(loop.actions[0])
    if loop.claim and loop.page and not loop.page_seen:
        return CheckPage(loop.page)
    if loop.claim:
        return RunGate(final=loop.open_steps <= 1)
    return RunTurn("work") if loop.has_work else None


def _verification(loop: Loop) -> Job | None:
    if not loop.proven:
        return RunGate(final=True)
    if loop.review.opinion:
        return RunHiddenChecks()
    if loop.mode.critic != "none" and loop.review.outcome == "due":
        return RunTurn("review")
    return RunTurn("cleanup") if loop.mode.cleans_up and loop.cleanup == "due" else None


def _limit_reached(loop: Loop, turn: RunTurn) -> Job | Pause | None:
    if turn.kind == "work" and loop.left.iterations <= 0:
        if loop.checks and not loop.verdict and not loop.mode.plans:
            return RunGate(final=True)
        return Close("stopped", f"it reached its limit of {count(loop.limits.iterations, 'iteration')}")
    if loop.failures >= loop.mode.max_failures and loop.mode.gives_up:
        return Close("stopped", f"it failed {loop.failures} times in a row" if loop.failures > 1 else "it failed")
    is_retry = loop.mode.retry_seconds and loop.failures
    error = loop.attempts[-1].for_people if loop.attempts else ""
    reached = [
        (loop.failures >= loop.mode.max_failures, Pause("review" if turn.kind == "review" else "failures", error)),
        (loop.review.refusals >= MAX_REFUSALS, Pause("review", "\n".join(loop.review.findings))),
        (0 < loop.limits.idle_iterations <= loop.idle and not is_retry, Pause("idle", loop.last_summary)),
    ]
    return _allowance_spent(loop) or next((pause for is_reached, pause in reached if is_reached), None)


def _allowance_spent(loop: Loop) -> Pause | None:
    if loop.left.usd <= 0:
        return Pause("budget")
    return Pause("time") if loop.left.seconds <= 0 else None
