"""What a running loop does next. It follows from the loop's state alone, never from how the loop got there."""

from core.loop.jobs import Close, Job, Judge, Prepare, Revert, RunTurn, TakeBaseline
from core.loop.state import Loop, Pause
from core.text import count

MOST_REFUSALS = 3


def next_move(loop: Loop) -> Job | Pause:
    if loop.revert_to:
        return Revert(loop.revert_to)
    job = _groundwork(loop) or _work(loop) or _proof(loop) or Close("done")
    if loop.pause_wanted and not loop.claim and not isinstance(job, Close):
        return loop.pause_wanted
    return (_limit_reached(loop, job) or job) if isinstance(job, RunTurn) else job


def _groundwork(loop: Loop) -> Job | None:
    if not loop.directory:
        return Prepare()
    if not loop.has_baseline and not loop.plan_only:
        return TakeBaseline()
    if not loop.steps:
        return RunTurn("plan")
    return Close("done") if loop.plan_only else None


def _work(loop: Loop) -> Job | None:
    if loop.claim:
        return Judge(final=sum(step.status == "open" for step in loop.steps) <= 1)
    return RunTurn("work") if loop.step or loop.review.findings else None


def _proof(loop: Loop) -> Job | None:
    if not loop.proven:
        return Judge(final=True)
    if loop.mode.critic != "none" and loop.review.outcome == "due":
        return RunTurn("review")
    return RunTurn("cleanup") if loop.mode.cleans_up and loop.cleanup == "due" else None


def _limit_reached(loop: Loop, turn: RunTurn) -> Pause | Close | None:
    limits = loop.limits
    if turn.kind == "work" and 0 < limits.iterations <= loop.iterations - loop.allowance_from:
        return Close("stopped", f"it reached its limit of {count(limits.iterations, 'iteration')}")
    if loop.failures >= loop.mode.max_failures:
        return Pause("failures", loop.attempts[-1].error)
    if loop.review.refusals >= MOST_REFUSALS:
        return Pause("review", "\n".join(loop.review.findings))
    if 0 < limits.idle_iterations <= loop.idle:
        return Pause("idle", loop.last_summary)
    return None
