"""Stand-ins for the parts that are on another machine: the bot's actions, and a worker's files and agents."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from temporalio.client import Client

from bot.cluster import calls as q
from bot.cluster import serialization
from bot.cluster.connection import queue_of
from bot.cluster.rpc import Call, ask
from bot.cluster.serialization import in_spool
from core.agents.registry import AgentRegistry
from core.compat import renamed
from core.engine.queries import SentFiles, WorkspaceQueries
from core.engine.workspace import WorkspaceFactory, folder_of
from core.errors import UserError
from core.files import read_inside, write_inside
from core.loop import events as e
from core.loop.jobs import Action
from core.loop.state import Loop
from core.messages import MAX_FILE_BYTES
from storage.sqlite.placements import Placements

Ask = Callable[[Call[Any]], Awaitable[Any]]

T = TypeVar("T")

ANSWERS_WITHIN, FINISHES_WITHIN = 8, 300


@dataclass
class RemoteExecutor:
    """The bot's desk, as a worker reaches it."""

    ask: Ask
    offers: dict[str, Mapping[str, str]] = field(default_factory=dict)

    async def offered(self, loop: Loop) -> Mapping[str, str]:
        return self.offers.get(loop.id, {})

    async def act(self, loop: Loop, action: Action, directory: Path) -> e.ActionOutcome:
        named = {text: read_inside(directory, text, MAX_FILE_BYTES + 1) for text in _texts(json.loads(action.args))}
        files = {
            path: serialization.to_text(data) for path, data in named.items() if data is not None and path[0] != "/"
        }
        acted: q.ActionReply = await self.ask(q.ExecuteAction(loop.id, loop.job_number, files))
        for path, content in acted.files.items():
            write_inside(directory, path, serialization.to_bytes(content))
        outcome: e.ActionOutcome = serialization.unpack(acted.outcome)
        return outcome


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


@renamed(sites="workspaces")
class RemoteQueries(WorkspaceQueries):
    def __init__(self, workspaces: WorkspaceFactory, homes: Placements, client: Client) -> None:
        super().__init__(workspaces)
        self._homes, self._client = homes, client

    async def diff(self, loop: Loop, limit: int) -> str:
        if not (loop.remote and loop.base):
            return await super().diff(loop, limit)
        order = await self._order(loop)
        return await self._ask(order, q.GetDiff(order, limit))

    async def files(self, loop: Loop, name: str) -> SentFiles:
        if not (loop.remote and loop.base):
            return await super().files(loop, name)
        order = await self._order(loop)
        sent, blobs = await self._ask(order, q.GetFiles(order, name))
        await asyncio.to_thread(blobs.unload, self._workspaces.spool)
        return replace(sent, files=in_spool(sent.files, self._workspaces.spool))

    async def push(self, loop: Loop) -> str:
        if not loop.remote:
            return await super().push(loop)
        order = await self._order(loop)
        return await self._ask(order, q.PushBranch(order))

    async def _order(self, loop: Loop) -> q.JobOrder:
        return q.JobOrder(loop, self._workspaces.secrets.of(loop.chat), await self._homes.get(folder_of(loop)))

    async def _ask(self, order: q.JobOrder, question: Call[T]) -> T:
        """The chat waits meanwhile, so a worker first shows that it is there."""
        if not (worker := order.home.holder and (order.home.worker or order.home.holder)):
            raise UserError("That loop's files went with its worker.")
        try:
            await asyncio.wait_for(ask(self._client, queue_of(worker), q.Ping()), ANSWERS_WITHIN)
            return await asyncio.wait_for(ask(self._client, queue_of(worker), question), FINISHES_WITHIN)
        except TimeoutError:
            raise UserError(f"The worker {worker} holds those files, and does not answer. Try again later.") from None


class RemoteAgents(AgentRegistry):
    def require(self, wanted: str) -> None:
        """A worker that lacks the agent pauses the loop, with the cure."""

    def asks_permission(self, wanted: str) -> bool:
        with suppress(UserError):
            return super().asks_permission(wanted)
        return False
