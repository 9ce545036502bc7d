"""One turn of an agent, from its prompt to an outcome that the machine understands."""

import asyncio

import structlog

from core.agents.prompt import build_prompt
from core.agents.protocol import Agent, AgentCrashed, AgentMisconfigured, AgentUnavailable, Observer, Turn
from core.agents.results import UnusableAnswer, read_result
from core.engine.site import Site
from core.loop import events as e
from core.loop.jobs import TurnKind
from core.loop.results import WorkResult
from core.loop.state import Loop
from core.text import duration, one_line, printable

log = structlog.get_logger()


async def take_turn(agent: Agent, site: Site, loop: Loop, kind: TurnKind, observe: Observer) -> e.Outcome:
    diff = await site.diff(loop) if kind in ("review", "cleanup") else ""
    prompt = build_prompt(loop, kind, diff, answers_in_text=agent.answers_in_text)
    shell = await site.shell(writable=kind in ("work", "cleanup"), readable=agent.readable)
    turn = Turn(kind, prompt, loop.step_number, max(loop.iteration, 1), shell)
    log.info(f"{kind} turn started", loop=loop.id, step=turn.step, title=loop.step.title if loop.step else loop.title)
    outcome = await _outcome(agent, turn, loop.limits.turn_seconds, observe)
    log.info(f"{kind} turn ended", loop=loop.id, outcome=getattr(outcome, "status", type(outcome).__name__))
    return outcome


async def _outcome(agent: Agent, turn: Turn, seconds: float, observe: Observer) -> e.Outcome:
    try:
        async with asyncio.timeout(seconds or None):
            answer = await agent.run(turn, observe)
        return read_result(turn.kind, answer, turn.prompt) if isinstance(answer, str) else answer
    except TimeoutError:
        return e.Crashed(f"The turn timed out after {duration(seconds)} and was ended. Its work so far is kept.")
    except (AgentCrashed, UnusableAnswer) as error:
        return e.Crashed(printable(str(error)))
    except AgentUnavailable as outage:
        return e.Unavailable(printable(str(outage)), outage.retry_at)
    except AgentMisconfigured as error:
        return e.Blocked(printable(str(error)))


def commit_message(loop: Loop, kind: TurnKind, outcome: e.Outcome) -> str:
    if step := loop.step:
        subject = f"{step.story or f'Step {loop.step_number}'}: {step.title}"
    else:
        subject = "Clean up" if kind == "cleanup" else "Answer the review" if loop.review.findings else loop.title
    body = outcome.summary if isinstance(outcome, WorkResult) else "The turn broke off."
    return f"{one_line(printable(subject), 72)}\n\n{one_line(body, 1000)}"
