"""Proxies for the parts that are on another machine: the bot's actions, and a worker's files and agents."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from temporalio.client import Client

from bot.cluster import calls
from bot.cluster.rpc import Call, ask, queue_of
from bot.cluster.serialization import in_spool, read_files, unpack, write_files
from core.agents.registry import AgentRegistry
from core.engine.queries import SentFiles, WorkspaceQueries
from core.engine.workspace import WorkspaceFactory, folder_of
from core.errors import UserError
from core.loop import events as e
from core.loop.jobs import Action
from core.loop.state import Loop
from core.projects.outgoing import Destination, OriginState, Pushed
from core.tasks import in_thread
from storage.sqlite.placements import Placements

Ask = Callable[[Call[Any]], Awaitable[Any]]

T = TypeVar("T")

PING_TIMEOUT = 8
QUERY_TIMEOUT = 300


@dataclass
class RemoteExecutor:
    """Lets a worker run actions by asking the bot."""

    ask: Ask
    offers: dict[str, Mapping[str, str]] = field(default_factory=dict)

    async def offered(self, loop: Loop) -> Mapping[str, str]:
        return self.offers.get(loop.id, {})

    async def act(self, loop: Loop, action: Action, directory: Path) -> e.ActionOutcome:
        named = (text for text in _strings_in(json.loads(action.args)) if not text.startswith("/"))
        files = await in_thread(read_files, directory, named)
        reply: calls.ActionReply = await self.ask(calls.ExecuteAction(loop.id, loop.job_number, files))
        await in_thread(write_files, directory, reply.files)
        outcome: e.ActionOutcome = unpack(reply.outcome)
        return outcome


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)


class RemoteQueries(WorkspaceQueries):
    """Answers /diff, /files and /pr by asking the worker that holds the loop's directory."""

    def __init__(self, workspaces: WorkspaceFactory, homes: Placements, client: Client) -> None:
        super().__init__(workspaces)
        self._placements = homes
        self._client = client

    async def diff(self, loop: Loop, limit: int) -> str:
        if not (loop.remote and loop.base):
            return await super().diff(loop, limit)
        order = await self._order(loop)
        return await self._ask(order, calls.GetDiff(order, limit))

    async def files(self, loop: Loop, name: str) -> SentFiles:
        if not (loop.remote and loop.base):
            return await super().files(loop, name)
        order = await self._order(loop)
        sent, blobs = await self._ask(order, calls.GetFiles(order, name))
        await in_thread(blobs.unload, self._workspaces.spool)
        return replace(sent, files=in_spool(sent.files, self._workspaces.spool))

    async def origin(self, loop: Loop) -> OriginState:
        if not loop.remote:
            return await super().origin(loop)
        order = await self._order(loop)
        return await self._ask(order, calls.GetOrigin(order))

    async def whole_diff(self, loop: Loop, origin: OriginState, base_branch: str, limit: int) -> str:
        if not loop.remote:
            return await super().whole_diff(loop, origin, base_branch, limit)
        order = await self._order(loop)
        return await self._ask(order, calls.GetWholeDiff(order, origin, base_branch, limit))

    async def conflicts(self, loop: Loop, commit: str, base_branch: str) -> bool:
        if not loop.remote:
            return await super().conflicts(loop, commit, base_branch)
        order = await self._order(loop)
        return await self._ask(order, calls.FindConflicts(order, commit, base_branch))

    async def push_to(self, loop: Loop, to: Destination) -> Pushed | None:
        if not loop.remote:
            return await super().push_to(loop, to)
        order = await self._order(loop)
        return await self._ask(order, calls.PushTo(order, to))

    async def push(self, loop: Loop) -> str:
        if not loop.remote:
            return await super().push(loop)
        order = await self._order(loop)
        return await self._ask(order, calls.PushBranch(order))

    async def _order(self, loop: Loop) -> calls.JobOrder:
        return calls.JobOrder(loop, self._workspaces.secrets.of(loop.chat), await self._placements.get(folder_of(loop)))

    async def _ask(self, order: calls.JobOrder, question: Call[T]) -> T:
        """Asks the worker, after a short ping, since the chat waits meanwhile."""
        if not (worker := order.home.holder and (order.home.worker or order.home.holder)):
            raise UserError("That loop's files went with its worker.")
        try:
            await asyncio.wait_for(ask(self._client, queue_of(worker), calls.Ping()), PING_TIMEOUT)
            return await asyncio.wait_for(ask(self._client, queue_of(worker), question), QUERY_TIMEOUT)
        except TimeoutError:
            raise UserError(f"The worker {worker} holds those files, and does not answer. Try again later.") from None


class RemoteAgents(AgentRegistry):
    """The agent registry of a bot whose agents are installed on its workers."""

    def require(self, wanted: str) -> None:
        """Accepts any agent. A worker that lacks it pauses the loop and says how to install it."""

    def pinned(self, wanted: str) -> str:
        """The wanted agent, or `auto`, since only a worker knows which agent is its default."""
        return wanted or "auto"

    def takes_all_turns(self, wanted: str) -> bool:
        """Always true, since only a worker knows. One whose agent does not will leave out the review."""
        return True

    def asks_permission(self, wanted: str) -> bool:
        with suppress(UserError):
            return super().asks_permission(wanted)
        return False
