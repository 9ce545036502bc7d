"""A worker's end of the cluster: the activities that a loop's workflow starts."""

import asyncio
import logging
import re
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import structlog
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bot.cluster import calls as q
from bot.cluster.connection import FREE_WORKERS, STICKY, queue_of, running
from bot.cluster.rpc import RpcServer, RpcWorkflow
from bot.cluster.worker_api import WorkerApi
from bot.cluster.workflow import Dispatch
from core.compat import renamed
from core.tasks import end_task, in_background

log = structlog.get_logger()

BEAT = timedelta(seconds=1)
# Jobs wait for their slot inside the activity, where their heartbeats show that the worker is there.
MAX_JOBS = 10_000


def lasting_name(workspace: Path) -> str:
    """It is kept with the directories that it stands for."""
    file = workspace / "worker-name"
    if not file.exists() or not file.read_text().strip():
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower()).strip("-")[:30]
        file.write_text(f"{host}-{secrets.token_hex(3)}\n")
    return file.read_text().strip()


@dataclass
class _Job:
    number: int
    task: asyncio.Task[None]
    watch: asyncio.Task[None] | None = None

    def unwatch(self) -> None:
        if self.watch:
            self.watch.cancel()


@renamed(workshop="api")
class WorkerActivities:
    def __init__(self, api: WorkerApi) -> None:
        self._api, self._ask = api, api.executor.ask
        self._slots = asyncio.Semaphore(api.settings.max_parallel)
        self._latest: dict[str, _Job] = {}

    @activity.defn(name="seat")
    async def seat(self, loop_id: str) -> None:
        async def sit() -> None:
            if await self._ask(q.ClaimLoop(loop_id, self._api.name)):
                await asyncio.Event().wait()

        async with in_background(sit()) as sitting:
            await _beating(sitting)

    @activity.defn(name="perform")
    async def perform(self, move: Dispatch) -> None:
        """An outage of Temporal ends the activity too. So only the bot ends a job, and a retry joins it."""
        job = self._latest.get(move.loop)
        if not job or job.number != move.job or job.task.cancelling():
            job = self._start(move, job.task if job else None)
        job.unwatch()
        try:
            await _beating(job.task)
        except asyncio.CancelledError:
            if not job.task.done():
                job.unwatch()
                job.watch = asyncio.create_task(self._end_unless_due(move, job.task))
            raise

    async def end_jobs(self) -> None:
        await asyncio.gather(*(end_task(job.task) for job in self._latest.values()))

    def _start(self, move: Dispatch, replaced: asyncio.Task[None] | None) -> _Job:
        job = self._latest[move.loop] = _Job(move.job, asyncio.create_task(self._perform(move, replaced)))
        job.task.add_done_callback(lambda _: self._forget(move.loop, job))
        return job

    def _forget(self, loop_id: str, job: _Job) -> None:
        job.unwatch()
        if self._latest.get(loop_id) is job:
            del self._latest[loop_id]

    async def _perform(self, move: Dispatch, replaced: asyncio.Task[None] | None) -> None:
        if replaced:
            await end_task(replaced)
        async with self._slots if move.needs_slot else nullcontext():
            if order := await self._ask(q.FetchJob(move.loop, self._api.name, move.job)):
                await self._api.fill(order)

    async def _end_unless_due(self, move: Dispatch, task: asyncio.Task[None]) -> None:
        while await self._ask(q.IsJobDue(move.loop, self._api.name, move.job)):
            await asyncio.sleep(BEAT.total_seconds())
        await end_task(task)


async def _beating(task: asyncio.Task[None]) -> None:
    """A cancellation reaches an activity only in the answer to a heartbeat."""
    try:
        while not (await asyncio.wait([task], timeout=BEAT.total_seconds()))[0]:
            activity.heartbeat()
        task.result()
    except Exception:
        log.exception("an activity failed")
        raise


@renamed(workshop="api")
@asynccontextmanager
async def working(client: Client, api: WorkerApi) -> AsyncIterator[None]:
    activities, queue = WorkerActivities(api), queue_of(api.name)
    # It prints a traceback for every seat that outlives its workflow, which is how most of them end.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    RpcServer(queue, api.handlers)
    own = Worker(
        client,
        task_queue=queue,
        activities=[activities.perform],
        workflows=[RpcWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=STICKY,
        max_concurrent_activities=MAX_JOBS,
        max_heartbeat_throttle_interval=BEAT,
    )
    free = Worker(
        client,
        task_queue=FREE_WORKERS,
        activities=[activities.seat],
        max_concurrent_activities=api.settings.max_parallel,
        max_concurrent_activity_task_polls=1,
        max_heartbeat_throttle_interval=BEAT,
    )
    try:
        async with running(own), running(free):
            yield
    finally:
        await activities.end_jobs()
