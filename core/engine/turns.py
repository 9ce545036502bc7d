"""One turn of an agent, from its prompt to an outcome that the machine understands."""

import asyncio

import structlog

from core.agents.promise import read_iteration
from core.agents.prompt import build_prompt
from core.agents.protocol import (
    Activity,
    Agent,
    AgentCrashed,
    AgentMisconfigured,
    AgentUnavailable,
    Observer,
    Turn,
    Usage,
)
from core.agents.results import UnusableAnswer, read_result
from core.engine.site import Site
from core.loop import events as e
from core.loop.jobs import TurnKind
from core.loop.results import Result, WorkResult
from core.loop.state import Loop
from core.text import duration, one_line, printable

log = structlog.get_logger()


async def take_turn(agent: Agent, site: Site, loop: Loop, kind: TurnKind, observe: Observer) -> e.Outcome:
    diff = await site.diff(loop) if kind in ("review", "cleanup") else ""
    prompt = build_prompt(loop, kind, diff, answers_in_text=agent.answers_in_text)
    shell = await site.shell(writable=kind in ("work", "cleanup"), readable=agent.readable)
    needs_result = loop.mode.plans or kind != "work"
    turn = Turn(kind, prompt, loop.step_number, max(loop.iteration, 1), shell, needs_result)
    return await run_turn(agent, turn, loop, observe)


async def run_turn(agent: Agent, turn: Turn, loop: Loop, observe: Observer) -> e.Outcome:
    log.info(f"{turn.kind} turn started", loop=loop.id, step=turn.step, title=(loop.step or loop).title)
    watch = _Watch(loop, observe)
    outcome: e.Outcome
    try:
        async with watch.deadline:
            outcome = _read(await agent.run(turn, watch.observe), turn, loop)
    except TimeoutError:
        outcome = watch.why_it_ended
    except (AgentCrashed, UnusableAnswer) as error:
        outcome = e.Crashed(printable(str(error)))
    except AgentUnavailable as outage:
        outcome = e.Unavailable(printable(str(outage)), outage.retry_at)
    except AgentMisconfigured as error:
        outcome = e.Blocked(printable(str(error)))
    log.info(f"{turn.kind} turn ended", loop=loop.id, outcome=getattr(outcome, "status", type(outcome).__name__))
    return outcome


def _read(answer: str | Result, turn: Turn, loop: Loop) -> Result:
    if not turn.needs_result:
        return read_iteration(answer, turn.prompt, loop.promise)
    return read_result(turn.kind, answer, turn.prompt) if isinstance(answer, str) else answer


class _Watch:
    """Ends a turn that runs out of time or money."""

    def __init__(self, loop: Loop, observe: Observer) -> None:
        self._loop, self._observe, self._usd_left = loop, observe, loop.left.usd
        seconds = loop.limits.turn_seconds
        self.why_it_ended: e.Outcome = e.CutShort()
        if 0 < seconds < loop.left.seconds:
            self.why_it_ended = e.Crashed(f"The turn timed out after {duration(seconds)}. Its work so far is kept.")
        self.deadline = asyncio.timeout(min(seconds or loop.left.seconds, loop.left.seconds))

    async def observe(self, seen: Activity | Usage) -> None:
        await self._observe(seen)
        if isinstance(seen, Usage):
            if not seen.estimate or self._loop.limits.budget_is_explicit:
                self._usd_left -= seen.cost_usd or 0
        elif self._usd_left <= 0:
            # Not on the usage itself: that may be the price of the final answer, which is then worth having.
            self._end(e.CutShort())

    def _end(self, outcome: e.Outcome) -> None:
        if not self.deadline.expired():
            self.why_it_ended = outcome
            self.deadline.reschedule(0)


def commit_message(loop: Loop, kind: TurnKind, outcome: e.Outcome) -> str:
    if step := loop.step:
        subject = f"{step.story or f'Step {loop.step_number}'}: {step.title}"
    elif kind == "cleanup":
        subject = "Clean up"
    else:
        subject = "Answer the review" if loop.review.findings else f"Iteration {loop.iteration}: {loop.title}"
    body = outcome.summary if isinstance(outcome, WorkResult) else "The turn broke off."
    return f"{one_line(printable(subject), 72)}\n\n{one_line(body, 1000)}"
