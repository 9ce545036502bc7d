"""The engine of a bot whose jobs run on workers. An event waits in the inbox until the loop's workflow asks for it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from uuid import uuid4

import structlog
from temporalio.client import Client
from temporalio.service import RPCError

from bot.chat.texts.spans import Part, message, quoted
from bot.cluster.rpc import BOT_QUEUE
from bot.cluster.serialization import pack, unpack
from bot.cluster.workflow import LoopWorkflow
from core.engine.engine import Admits, Engine, anyone
from core.engine.job_runner import JobRunner
from core.loop.events import Event, TimerFired, name_of
from core.loop.machine import addressed, decide
from core.loop.state import Loop, root_of
from core.ports import Narrator
from storage.sqlite.store import Store

log = structlog.get_logger()

SOURCE = "loop:"
RETRY_SECONDS = 2


class ClusterEngine(Engine):
    """An engine that sends jobs to workers. The vault's loops, and those begun outside the cluster, run here."""

    def __init__(
        self, store: Store, narrate: Narrator, runner: JobRunner, max_parallel: int, admits: Admits = anyone
    ) -> None:
        super().__init__(store, narrate, runner, max_parallel, admits)
        self._store = store
        self._signals: asyncio.Queue[tuple[str, str]] = asyncio.Queue()
        self.at_work: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return super().is_busy or bool(self.at_work)

    async def recover(self, owns: Callable[[str], bool]) -> None:
        await super().recover(owns)
        for loop_id in await self._loops_with_events():
            self.signal(loop_id, "Restarted")

    async def settle(self) -> None:
        """Applies all waiting events, so that no message is answered from an outdated state."""
        while behind := await self._loops_with_events():
            for loop_id in behind:
                await self.catch_up(loop_id)

    async def interrupt(self) -> None:
        await super().interrupt()
        while self.at_work:
            self.signal(self.at_work.pop(), "Halted")

    async def enqueue(self, loop: Loop) -> None:
        await super().enqueue(replace(loop, remote=not loop.place))

    async def submit(self, loop_id: str, event: Event) -> bool:
        """Queues the event, and returns whether it will change the loop."""
        async with self._store.database.transaction():
            if not (loop := await self._store.loops.get(root_of(loop_id))) or not loop.remote:
                return await super().submit(loop_id, event)
            for waiting in await self._store.inbox.unhandled(SOURCE + loop_id):
                loop, _ = decide(loop, addressed(loop_id, unpack(waiting.payload)), time.time())
            await self.post(loop_id, event)
            if isinstance(event, TimerFired):
                # Apply it now, because the reminders read the next due time straight away.
                await self.catch_up(loop_id)
            return decide(loop, addressed(loop_id, event), time.time())[0] != loop

    async def post(self, loop_id: str, event: Event, key: str = "") -> bool:
        """Puts the event in the inbox. Returns False if an event with that key came before."""
        async with self._store.database.transaction():
            added = await self._store.inbox.add(SOURCE + loop_id, [(key or uuid4().hex, pack(event))])
            self._store.database.after_commit(partial(self.signal, loop_id, name_of(event)))
        return bool(added)

    async def catch_up(self, loop_id: str) -> Loop | None:
        """Applies the waiting events, in the transaction that takes them out of the inbox."""
        async with self._store.database.transaction():
            for waiting in await self._store.inbox.unhandled(SOURCE + loop_id):
                await super().submit(loop_id, unpack(waiting.payload))
                await self._store.inbox.close([waiting.id])
            return await self._store.loops.get(loop_id)

    def signal(self, loop_id: str, kind: str) -> None:
        self._signals.put_nowait((loop_id, kind))

    async def send_signals(self, client: Client) -> None:
        """Sends queued signals to the workflows. A signal that is lost with the bot is sent again by `recover`."""
        reported: set[str] = set()
        while True:
            loop_id, kind = await self._signals.get()
            try:
                await client.start_workflow(
                    LoopWorkflow.run,
                    loop_id,
                    id=f"{BOT_QUEUE}/loop/{loop_id}",
                    task_queue=BOT_QUEUE,
                    start_signal="happened",
                    start_signal_args=[kind],
                )
                reported.discard(loop_id)
            except RPCError as error:
                log.warning("Temporal does not answer; trying again", error=str(error))
                self.signal(loop_id, kind)
                if loop_id not in reported:
                    reported.add(loop_id)
                    await self._report_outage(loop_id)
                await asyncio.sleep(RETRY_SECONDS)

    async def _report_outage(self, loop_id: str) -> None:
        # A full disk must not end the signals.
        with suppress(Exception):
            if (loop := await self._store.loops.get(loop_id)) and not loop.is_child:
                text: Part = ["⏳ Temporal does not answer, so ", quoted(loop.title), " waits for it. Nothing is lost."]
                await self._store.outbox.add(loop.chat, message(text, role="progress", loop=loop.id))

    async def _loops_with_events(self) -> list[str]:
        sources = await self._store.inbox.sources_waiting()
        # Events that can no longer be decrypted are never handled, and must not be waited for.
        ours = [source for source in sources if source.startswith(SOURCE) and await self._store.inbox.unhandled(source)]
        return [source.removeprefix(SOURCE) for source in ours]

    def _launch(self, loop: Loop) -> None:
        if not loop.remote:
            super()._launch(loop)
        elif loop.id not in self.at_work or loop.child_count:
            # Among a parent and its children, one's event starts another's job.
            self.signal(loop.id, "Started")
