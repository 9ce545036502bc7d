"""The `answer` turn: one read-only run of an agent beside whatever else runs, with no plan, branch or gate."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import structlog

from core.agents.answer_prompt import build_answer_prompt
from core.agents.protocol import (
    Activity,
    AgentCrashed,
    AgentMisconfigured,
    AgentUnavailable,
    BudgetSpent,
    Observer,
    Turn,
    Usage,
)
from core.agents.registry import AgentRegistry, Cooldown
from core.agents.results import UnusableAnswer, read_answer
from core.engine.attachments import take_in
from core.engine.network import JobNetwork
from core.engine.turns import SECONDS_TO_ANSWER, vault_for
from core.engine.workspace import LoopWorkspace, WorkspaceFactory
from core.errors import UserError
from core.files import remove_tree
from core.git.repository import Repository
from core.loop.inquiry import Inquiry
from core.loop.results import AnswerResult
from core.loop.task import VaultView
from core.projects.checkout import Checkout
from core.sandbox.shell import Shell
from core.tasks import cleaning_up, in_thread
from core.text import duration, printable

log = structlog.get_logger()

DIFF_LENGTH = 20_000
NO_ANSWER_TURNS = "The agent's command gets no answer turns unless the bot's operator sets RALPH_AGENT_TURNS=all."
OVER_BUDGET = "The budget was spent before the answer was ready."


@dataclass(frozen=True)
class _Reading:
    """What an answer turn may read."""

    directory: Path
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    other_folders: tuple[Path, ...] = ()
    """More of the work, which the prompt names."""
    diff: str = ""


class AnswerTurns:
    """Takes answer turns on this machine."""

    def __init__(self, workspaces: WorkspaceFactory, agents: AgentRegistry) -> None:
        self._workspaces, self._agents = workspaces, agents

    async def take(self, inquiry: Inquiry, observe: Observer) -> AnswerResult:
        """Returns the agent's result with no secret in it. A UserError says why there is none."""
        if not self._agents.takes_all_turns(inquiry.agent):
            if inquiry.is_explicit:
                raise UserError(NO_ANSWER_TURNS)
            return AnswerResult(request=True)
        masked = partial(self._workspaces.secrets.masked, inquiry.chat)
        limits = _Limits(inquiry, observe)
        network = JobNetwork(self._workspaces.sandbox, inquiry.loop, inquiry.standing_hosts)
        try:
            async with limits.deadline, self._folder() as folder:
                result = await self._ask_an_agent(inquiry, folder, limits, network)
            return masked(result.model_copy(update={"answer": result.answer + _refused_in(network)}))
        except TimeoutError:
            cause = OVER_BUDGET if limits.is_spent else f"The agent gave no answer in {duration(inquiry.seconds)}."
        except BudgetSpent:
            cause = OVER_BUDGET
        except (AgentCrashed, AgentMisconfigured, AgentUnavailable, UnusableAnswer, UserError, OSError) as error:
            cause = printable(str(error))
        raise UserError(self._workspaces.secrets.masked(inquiry.chat, cause + _refused_in(network)))

    @asynccontextmanager
    async def _folder(self) -> AsyncIterator[Path]:
        """A folder for this turn alone. A loop's scratch folder holds the home of the agent that works there."""
        (folder := self._workspaces.workspace / "answers" / uuid4().hex).mkdir(parents=True)
        async with cleaning_up(partial(in_thread, remove_tree, folder)):
            yield folder

    async def _ask_an_agent(
        self, inquiry: Inquiry, folder: Path, limits: "_Limits", network: JobNetwork
    ) -> AnswerResult:
        """Runs the turn with the wanted agent or, while that is unavailable, with the fallback."""
        agents, wanted, guarded = self._agents, inquiry.agent, inquiry.is_guarded
        if isinstance(name := agents.select(wanted, guarded=guarded, unasked=True), Cooldown):
            raise UserError(name.reason)
        reading = await self._reading(inquiry, folder)
        await in_thread(take_in, folder / "scratch/sent", inquiry.files, keep=True)
        run = partial(self._run, inquiry, reading, folder / "scratch", limits, network)
        try:
            return await run(name)
        except AgentUnavailable as outage:
            reason = self._workspaces.secrets.masked(inquiry.chat, printable(str(outage)))
            other = agents.fail_over(name, wanted, outage.retry_at, reason, guarded=guarded, unasked=True)
            if not isinstance(other, str):
                raise
            return await run(other)

    async def _run(
        self, inquiry: Inquiry, reading: _Reading, scratch: Path, limits: "_Limits", network: JobNetwork, name: str
    ) -> AnswerResult:
        agent, workspaces = self._agents.get(name), self._workspaces
        if inquiry.loop:
            inquiry = replace(inquiry, vault=vault_for(replace(inquiry.loop, vault=inquiry.vault), network.reach(name)))
        vault = inquiry.vault or VaultView()
        shell = workspaces.sandbox.shell(
            reading.directory,
            scratch,
            writable=False,
            readable=[*reading.readable, *reading.other_folders, *map(Path, vault.readable), *agent.readable],
            hidden=[*reading.hidden, *map(Path, vault.hidden)],
            network=network.of_turn(name, agent),
        )
        elsewhere = [*reading.other_folders, *(scratch / "sent" / file.name for file in inquiry.files)]
        prompt = build_answer_prompt(inquiry, reading.diff, elsewhere, answers_in_text=agent.answers_in_text)
        prompt = workspaces.secrets.masked(inquiry.chat, prompt)
        permit, budget = partial(_permit, shell), inquiry.budget_usd
        turn = Turn("answer", prompt, 0, 1, shell, permit=permit, supervised=inquiry.is_guarded, budget_usd=budget)
        log.info("answer turn started", chat=inquiry.chat, agent=name)
        said = await agent.run(turn, limits.observe)
        result = read_answer(said, prompt) if isinstance(said, str) else said
        assert isinstance(result, AnswerResult)
        return result

    async def _reading(self, inquiry: Inquiry, folder: Path) -> _Reading:
        loop = inquiry.loop
        workspace = LoopWorkspace(self._workspaces, loop) if loop else None
        history = workspace.repository.git_dir if workspace and workspace.recovery.has_history else None
        diff = await workspace.diff(loop, DIFF_LENGTH) if workspace and loop and history and loop.base else ""
        if inquiry.project:
            # A copy, since the loop's own checkout is cleared when it ends, which may be in the middle of this turn.
            copy = Repository(folder / "files", folder / "history")
            checkout = Checkout(inquiry.project, copy)
            if loop and history and loop.head:
                await checkout.open_copy(commit=loop.head, history=history)
            else:
                await checkout.open_copy(branch=(loop.branch if loop.directory else loop.start_from) if loop else "")
            kept = [workspace.ignored_files.kept] if workspace and workspace.ignored_files else []
            readable = (copy.git_dir, *checkout.readable)
            return _Reading(copy.directory, readable, tuple(checkout.hidden), tuple(filter(Path.exists, kept)), diff)
        directory = workspace.directory if workspace else self._workspaces.directory_of(inquiry.chat)
        place = loop.place if loop else None
        return _Reading(
            directory if directory.exists() else folder / "files",
            readable=(history,) if history else (),
            hidden=tuple(map(Path, place.hidden if place else ())),
            other_folders=tuple(map(Path, place.readable if place else ())),
            diff=diff,
        )


def _refused_in(network: JobNetwork) -> str:
    """An answer turn cannot pause, so the hosts that it was refused are named after its answer."""
    hosts = ", ".join(f"`{host}`" for host in network.refusals.causes)
    return hosts and f"\n\n🚧 The sandbox refused {hosts}."


class _Limits:
    """Holds an answer turn to its time and its budget, and passes on what it spends."""

    def __init__(self, inquiry: Inquiry, observe: Observer) -> None:
        self._budget, self._observe = inquiry.budget_usd, observe
        self._usd = 0.0
        self.is_spent = False
        self.deadline = asyncio.timeout(inquiry.seconds)

    async def observe(self, seen: Activity | Usage) -> None:
        if not isinstance(seen, Usage):
            return
        self._usd += 0 if seen.estimate else seen.cost_usd or 0
        # The money is gone even if the turn is ended just now.
        await asyncio.shield(self._observe(seen))
        if self._budget and self._usd >= self._budget and not (self.is_spent or self.deadline.expired()):
            self.is_spent = True
            # That may have been the price of the answer itself.
            self.deadline.reschedule(asyncio.get_running_loop().time() + SECONDS_TO_ANSWER)


async def _permit(shell: Shell, command: str) -> str:
    from core.agents.guard import danger_in

    danger = danger_in(command.strip(), shell.directory, shell.scratch)
    return f"Refused: this {danger.what}, and you may only read." if danger else ""
