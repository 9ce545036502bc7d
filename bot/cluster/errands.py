"""/diff, /files and /pr for a loop whose directory is on a worker."""

import asyncio
from dataclasses import replace
from typing import TypeVar

from temporalio.client import Client

from bot.cluster import questions as q
from bot.cluster.cargo import in_spool
from bot.cluster.connection import queue_of
from bot.cluster.line import Question, ask
from core.engine.errands import Errands, Sent
from core.engine.sites import Sites, folder_of
from core.errors import UserError
from core.loop.state import Loop
from storage.sqlite.homes import Homes

T = TypeVar("T")

ANSWERS_WITHIN, FINISHES_WITHIN = 8, 300


class RemoteErrands(Errands):
    def __init__(self, sites: Sites, homes: Homes, client: Client) -> None:
        super().__init__(sites)
        self._homes, self._client = homes, client

    async def diff(self, loop: Loop, limit: int) -> str:
        if not (loop.remote and loop.base):
            return await super().diff(loop, limit)
        order = await self._order(loop)
        return await self._ask(order, q.Diff(order, limit))

    async def files(self, loop: Loop, name: str) -> Sent:
        if not (loop.remote and loop.base):
            return await super().files(loop, name)
        order = await self._order(loop)
        sent, crate = await self._ask(order, q.Files(order, name))
        await asyncio.to_thread(crate.unload, self._sites.spool)
        return replace(sent, files=in_spool(sent.files, self._sites.spool))

    async def push(self, loop: Loop) -> str:
        if not loop.remote:
            return await super().push(loop)
        order = await self._order(loop)
        return await self._ask(order, q.Push(order))

    async def _order(self, loop: Loop) -> q.Order:
        return q.Order(loop, self._sites.secrets.of(loop.chat), await self._homes.get(folder_of(loop)))

    async def _ask(self, order: q.Order, question: Question[T]) -> T:
        """The chat waits meanwhile, so a worker first shows that it is there."""
        if not (worker := order.home.holder and (order.home.worker or order.home.holder)):
            raise UserError("That loop's files went with its worker.")
        try:
            await asyncio.wait_for(ask(self._client, queue_of(worker), q.Ping()), ANSWERS_WITHIN)
            return await asyncio.wait_for(ask(self._client, queue_of(worker), question), FINISHES_WITHIN)
        except TimeoutError:
            raise UserError(f"The worker {worker} holds those files, and does not answer. Try again later.") from None
