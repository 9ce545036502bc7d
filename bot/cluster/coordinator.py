"""The bot's end of the cluster: it hosts the workflows and runs their local activities beside its database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bot.chat.texts.spans import Part, code, message, quoted
from bot.cluster.connection import BOT_QUEUE, STICKY, running
from bot.cluster.coordinator_api import CoordinatorApi
from bot.cluster.engine import ClusterEngine
from bot.cluster.rpc import RpcServer, RpcWorkflow
from bot.cluster.workflow import Dispatch, LoopWorkflow
from core.engine.engine import CANCELLING, NEED_A_SLOT
from core.engine.workspace import folder_of
from core.loop import events as e
from core.loop.jobs import Close, SaveForPause, Wait
from core.loop.state import Loop
from core.tasks import in_background
from storage.sqlite.placements import Placement
from storage.sqlite.store import Store


class LocalActivities:
    def __init__(self, store: Store, engine: ClusterEngine) -> None:
        self._store, self._engine = store, engine

    @activity.defn(name="decide")
    async def decide(self, loop_id: str) -> Dispatch:
        async with self._store.database.transaction():
            self._engine.at_work.add(loop_id)
            loop = await self._engine.catch_up(loop_id)
            if loop and isinstance(loop.job, SaveForPause | Close) and not loop.directory:
                await self._engine.post(loop_id, e.JobEnded(loop.job_number, e.Closed()))
                loop = await self._engine.catch_up(loop_id)
            if not (loop and loop.job) or (loop.job != CANCELLING and self._engine.halted()):
                self._engine.at_work.discard(loop_id)
                return Dispatch(loop_id, over=not loop or loop.ended)
            if isinstance(loop.job, Wait):
                return Dispatch(loop_id, loop.job_number, until=loop.job.until)
            home = await self._home_of(loop)
            stalled = home.stalled and loop.job != CANCELLING
            needs_slot = isinstance(loop.job, NEED_A_SLOT)
            return Dispatch(loop_id, loop.job_number, needs_slot=needs_slot, worker=home.worker, stalled=stalled)

    @activity.defn(name="woke")
    async def woke(self, move: Dispatch) -> None:
        await self._engine.post(move.loop, e.JobEnded(move.job, e.Completed()))

    @activity.defn(name="stalled")
    async def stalled(self, move: Dispatch) -> None:
        """No worker takes the job."""
        async with self._store.database.transaction():
            loop = await self._engine.catch_up(move.loop)
            if not loop or not loop.job or loop.job_number != move.job:
                return
            if (home := await self._home_of(loop)).worker != move.worker:
                return
            if loop.job == CANCELLING:
                await self._engine.post(loop.id, e.JobEnded(move.job, e.Blocked("Its worker is missing.")))
                home = replace(home, worker="", stalled=False) if home.saved else Placement()
            elif home.worker and (home.saved or not home.holder):
                home = replace(home, worker="", stalled=False)
            elif not home.stalled:
                home = replace(home, stalled=True)
                await self._store.outbox.add(loop.chat, message(_why(loop, home), role="progress", loop=loop.id))
            await self._store.homes.put(folder_of(loop), home)

    async def _home_of(self, loop: Loop) -> Placement:
        """A loop that carries on from a branch goes where that branch is, or starts from its last checkpoint."""
        homes = self._store.homes
        if (home := await homes.get(folder_of(loop))) == Placement() and loop.start_from and loop.project:
            for earlier in await self._store.loops.recent_in(loop.queue, 50):
                if earlier.branch == loop.start_from and earlier.directory:
                    home = replace(await homes.get(folder_of(earlier)), stalled=False)
                    await homes.put(folder_of(loop), home)
                    break
        return home


def _why(loop: Loop, home: Placement) -> Part:
    if not home.worker:
        return ["⏳ ", quoted(loop.title), " waits for a free worker."]
    return [
        ["⏳ The worker ", code(home.worker), " is missing, and it holds the files of ", quoted(loop.title), ". "],
        "The loop goes on when it is back. After /cancel, the next loop starts afresh on another.",
    ]


@asynccontextmanager
async def hosting(client: Client, api: CoordinatorApi) -> AsyncIterator[None]:
    RpcServer(BOT_QUEUE, api.handlers)
    moves = LocalActivities(api.store, api.engine)
    worker = Worker(
        client,
        task_queue=BOT_QUEUE,
        workflows=[LoopWorkflow, RpcWorkflow],
        activities=[moves.decide, moves.woke, moves.stalled],
        no_remote_activities=True,
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=STICKY,
    )
    async with in_background(api.engine.send_signals(client)), running(worker):
        yield
