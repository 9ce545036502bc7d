"""What a running loop does next. It follows from the loop's state alone, never from how the loop got there."""

from core.loop.jobs import Close, Job, Prepare, RunTurn
from core.loop.state import Loop, Pause
from core.text import count


def next_move(loop: Loop) -> Job | Pause:
    move = _next_job(loop)
    if loop.pause_wanted and not isinstance(move, Close):
        return Pause("asked")
    return (_limit_reached(loop) or move) if isinstance(move, RunTurn) else move


def _next_job(loop: Loop) -> Job:
    if not loop.directory:
        return Prepare()
    if not loop.steps:
        return RunTurn("plan")
    if loop.step and not loop.plan_only:
        return RunTurn("work")
    return Close("done")


def _limit_reached(loop: Loop) -> Pause | Close | None:
    limits = loop.limits
    if 0 < limits.iterations <= loop.iterations - loop.allowance_from:
        return Close("stopped", f"it reached its limit of {count(limits.iterations, 'iteration')}")
    if loop.failures >= loop.mode.max_failures:
        return Pause("failures", loop.attempts[-1].error)
    if 0 < limits.idle_iterations <= loop.idle:
        return Pause("idle", loop.last_summary)
    return None
