"""One turn of an agent, from its prompt to an outcome that the machine understands."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import structlog

from core.agents.promise import read_iteration
from core.agents.prompt import build_prompt
from core.agents.protocol import AgentCrashed, AgentMisconfigured, AgentUnavailable, Turn
from core.agents.results import UnusableAnswer, read_result
from core.agents.roster import Hold, Roster
from core.engine.site import Site
from core.engine.watch import Reporter, Watch
from core.loop import events as e
from core.loop.jobs import TurnKind
from core.loop.results import Result, SetupResult, WorkResult
from core.loop.state import Loop
from core.text import one_line, printable

log = structlog.get_logger()


@dataclass(frozen=True)
class Turns:
    """The turns of one job."""

    roster: Roster
    site: Site
    loop: Loop
    observe: Reporter

    async def take(self, kind: TurnKind, actions: Mapping[str, str]) -> e.Outcome:
        loop, site = self.loop, self.site
        wanted = "codex" if kind == "review" and loop.mode.critic == "codex" else loop.agent
        if kind == "setup" and not self.roster.takes_setup_turns(wanted):
            # The settings changed after this turn fell due.
            return SetupResult(setup="true")
        name = self.roster.on_duty(wanted, guarded=loop.mode.supervised, kind=kind)
        if isinstance(name, Hold):
            return e.Unavailable(name.reason, name.until)
        agent = self.roster.get(name)
        diff = await site.diff(loop) if kind in ("review", "cleanup") else ""
        prompt = build_prompt(
            site.attachments.as_placed(loop),
            kind,
            diff,
            answers_in_text=agent.answers_in_text,
            secrets=site.secrets,
            actions=actions,
            project_instructions=await site.instructions.text(loop),
        )
        site.offline = loop.has_read_mail and name == "builtin"
        shell = await site.shell(writable=kind in ("work", "cleanup", "setup"), readable=agent.readable)
        needs_result = loop.mode.plans or kind != "work"
        step = 0 if kind == "setup" else loop.step_number
        turn = Turn(kind, prompt, step, max(loop.iteration, 1), shell, needs_result)
        return await self.run(name, turn, wanted)

    async def run(self, name: str, turn: Turn, wanted: str = "") -> e.Outcome:
        """`name` is the agent on duty for `wanted`, which by default is the loop's own."""
        loop, site, watch = self.loop, self.site, Watch(self.loop, turn.shell, self.observe)
        turn = replace(turn, prompt=self.site.masked(turn.prompt), permit=watch.permit, supervised=loop.mode.supervised)
        log.info(f"{turn.kind} turn started", loop=loop.id, agent=name, step=turn.step)
        outcome: e.Outcome
        try:
            async with watch.deadline:
                outcome = _read(await self.roster.get(name).run(turn, watch.observe), turn, loop)
            if objection := site.objection_to(_commands_in(outcome)):
                raise UnusableAnswer(objection)
        except TimeoutError:
            outcome = watch.why_it_ended
        except (AgentCrashed, UnusableAnswer) as error:
            outcome = e.Crashed(printable(str(error)))
        except AgentUnavailable as outage:
            outcome = self._unavailable(name, wanted or loop.agent, outage, turn.kind)
        except AgentMisconfigured as error:
            outcome = self._misconfigured(name, wanted or loop.agent, printable(str(error)))
        log.info(f"{turn.kind} turn ended", loop=loop.id, outcome=getattr(outcome, "status", e.TAGS[type(outcome)]))
        return self.site.masked(watch.held or outcome)

    def _misconfigured(self, name: str, wanted: str, cure: str) -> e.Blocked | e.Unavailable:
        """A fallback that cannot work is no reason to fetch a person: the first choice will be back."""
        if name == (first := self.roster.name_of(wanted)):
            return e.Blocked(cure)
        self.roster.pass_over_fallback(cure)
        if isinstance(hold := self.roster.on_duty(wanted), Hold):
            return e.Unavailable(hold.reason, hold.until, first)
        return e.Unavailable(cure, agent=name, stand_in=first)

    def _unavailable(self, name: str, wanted: str, outage: AgentUnavailable, kind: TurnKind) -> e.Unavailable:
        reason, until = self.site.masked(printable(str(outage))), outage.retry_at
        relief = self.roster.relief(name, wanted, until, reason, guarded=self.loop.mode.supervised, kind=kind)
        if isinstance(relief, Hold):
            return e.Unavailable(reason, until and min(until, relief.until), name)
        return e.Unavailable(reason, until, name, relief or "")


def _read(answer: str | Result, turn: Turn, loop: Loop) -> Result:
    if not turn.needs_result:
        return read_iteration(answer, turn.prompt, loop.promise, unattended=bool(loop.lane))
    return read_result(turn.kind, answer, turn.prompt) if isinstance(answer, str) else answer


def _commands_in(result: Result) -> list[str]:
    """Those that the engine would store and run."""
    checks: list[str] = getattr(result, "checks", [])
    return [result.setup, *checks] if isinstance(result, SetupResult) else checks


def commit_message(loop: Loop, kind: TurnKind, outcome: e.Outcome) -> str:
    if step := loop.step:
        subject = f"{step.story or f'Step {loop.step_number}'}: {step.title}"
    elif kind == "cleanup":
        subject = "Clean up"
    else:
        subject = "Answer the review" if loop.review.findings else f"Iteration {loop.iteration}: {loop.title}"
    body = outcome.summary if isinstance(outcome, WorkResult) else "The turn broke off."
    return f"{one_line(printable(subject), 72)}\n\n{one_line(body, 1000)}"
