"""One workflow a loop. It holds no rule of the machine and no text, so no upgrade can strand it.

Whenever something has happened, a local activity applies it to the loop and returns what to do next.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from bot.cluster.rpc import FREE_WORKERS, queue_of

WORKER_TIMEOUT = timedelta(seconds=10)
"""After this much silence a worker is missing."""
MAX_EVENTS = 1000
_FOREVER = timedelta(days=365)
_RETRY_SOON = RetryPolicy(maximum_interval=timedelta(seconds=5))
# Once more for a worker that restarts. No more, since the open polls of one that was cut off go on taking tasks.
_RETRY_ONCE = RetryPolicy(maximum_attempts=2)


@dataclass(frozen=True)
class Dispatch:
    """What a loop's workflow does next. `job` is 0 for nothing. With `stalled`, the chat knows that no worker came."""

    loop: str
    job: int = 0
    until: float = 0
    needs_slot: bool = False
    worker: str = ""
    stalled: bool = False
    over: bool = False


@workflow.defn(name="loop")
class LoopWorkflow:
    """Hands each of one loop's jobs to a worker, and sleeps through its waits."""

    def __init__(self) -> None:
        self._signalled = False
        self._dispatch: Dispatch | None = None
        self._job: asyncio.Task[None] | None = None
        self._seat: asyncio.Task[None] | None = None

    @workflow.signal(name="happened")
    def happened(self, _kind: str) -> None:
        self._signalled = True

    @workflow.run
    async def run(self, loop: str) -> None:
        while True:
            self._signalled = False
            dispatch: Dispatch = await _local_activity("decide", loop, Dispatch)
            if dispatch != self._dispatch or not self._job or self._job.done():
                self._cancel_outdated(dispatch)
                if dispatch.over and not self._signalled:
                    return
                if workflow.info().get_current_history_length() > MAX_EVENTS:
                    workflow.continue_as_new(loop)
                self._dispatch = dispatch
                self._job = asyncio.create_task(self._run_job(dispatch)) if dispatch.job else None
            await workflow.wait_condition(lambda: self._signalled or bool(self._job and self._job.done()))

    def _cancel_outdated(self, dispatch: Dispatch) -> None:
        if self._job:
            self._job.cancel()
        lost_its_worker = self._dispatch and self._dispatch.worker and not dispatch.worker
        if self._seat and (lost_its_worker or dispatch.until or not dispatch.job):
            self._seat.cancel()
            self._seat = None

    async def _run_job(self, dispatch: Dispatch) -> None:
        if dispatch.until:
            await asyncio.sleep(max(dispatch.until - workflow.time(), 0))
            await _local_activity("woke", dispatch)
        elif not await (self._perform(dispatch) if dispatch.worker else self._find_worker(dispatch)):
            await _local_activity("stalled", dispatch)

    async def _perform(self, dispatch: Dispatch) -> bool:
        try:
            await workflow.execute_activity(
                "perform",
                dispatch,
                task_queue=queue_of(dispatch.worker),
                schedule_to_start_timeout=None if dispatch.stalled else WORKER_TIMEOUT,
                start_to_close_timeout=_FOREVER,
                heartbeat_timeout=WORKER_TIMEOUT,
                retry_policy=_RETRY_ONCE,
            )
        except ActivityError:
            return self._dispatch != dispatch
        return True

    async def _find_worker(self, dispatch: Dispatch) -> bool:
        """Waits for a worker to take a seat, which fills one of its places, so that loops go where there is room."""
        if not self._seat or self._seat.done():
            self._seat = asyncio.create_task(_hold_seat(dispatch.loop))
        # The claim of the worker that takes the seat changes the dispatch, and that ends this wait.
        if dispatch.stalled:
            await workflow.wait_condition(lambda: False)
        await asyncio.sleep(WORKER_TIMEOUT.total_seconds())
        return False


async def _hold_seat(loop: str) -> None:
    with suppress(ActivityError):
        await workflow.execute_activity(
            "seat",
            loop,
            task_queue=FREE_WORKERS,
            start_to_close_timeout=_FOREVER,
            heartbeat_timeout=WORKER_TIMEOUT,
            retry_policy=_RETRY_SOON,
        )


async def _local_activity(name: str, argument: object, result: type | None = None) -> Any:
    timeout = timedelta(minutes=1)
    return await workflow.execute_local_activity(
        name, argument, result_type=result, start_to_close_timeout=timeout, retry_policy=_RETRY_SOON
    )
