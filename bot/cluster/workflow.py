"""One workflow a loop. It holds no rule of the machine and no text, so no upgrade can strand it.

Whenever something has happened, a local activity puts it to the machine and returns the move that is due.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from bot.cluster.connection import FREE_WORKERS, queue_of

WORKER_TIMEOUT = timedelta(seconds=10)
"""After this much silence a worker is missing."""
MAX_EVENTS = 1000
_FOREVER = timedelta(days=365)
_SOON = RetryPolicy(maximum_interval=timedelta(seconds=5))
# Once more for a worker that restarts. No more, since the open polls of one that was cut off go on taking tasks.
_TWICE = RetryPolicy(maximum_attempts=2)


@dataclass(frozen=True)
class Dispatch:
    """`job` is 0 while there is none. `stalled` means that the user knows that no worker is taking it."""

    loop: str
    job: int = 0
    until: float = 0
    needs_slot: bool = False
    worker: str = ""
    stalled: bool = False
    over: bool = False


@workflow.defn(name="loop")
class LoopWorkflow:
    def __init__(self) -> None:
        self._stirred = False
        self._move: Dispatch | None = None
        self._job: asyncio.Task[None] | None = None
        self._seat: asyncio.Task[None] | None = None

    @workflow.signal(name="happened")
    def happened(self, _kind: str) -> None:
        self._stirred = True

    @workflow.run
    async def run(self, loop: str) -> None:
        while True:
            self._stirred = False
            move: Dispatch = await _here("decide", loop, Dispatch)
            if move != self._move or not self._job or self._job.done():
                self._drop_for(move)
                if move.over and not self._stirred:
                    return
                if workflow.info().get_current_history_length() > MAX_EVENTS:
                    workflow.continue_as_new(loop)
                self._move, self._job = move, asyncio.create_task(self._carry_out(move)) if move.job else None
            await workflow.wait_condition(lambda: self._stirred or bool(self._job and self._job.done()))

    def _drop_for(self, move: Dispatch) -> None:
        if self._job:
            self._job.cancel()
        lost_its_worker = self._move and self._move.worker and not move.worker
        if self._seat and (lost_its_worker or move.until or not move.job):
            self._seat.cancel()
            self._seat = None

    async def _carry_out(self, move: Dispatch) -> None:
        if move.until:
            await asyncio.sleep(max(move.until - workflow.time(), 0))
            await _here("woke", move)
        elif not await (self._perform(move) if move.worker else self._find_worker(move)):
            await _here("stalled", move)

    async def _perform(self, move: Dispatch) -> bool:
        try:
            await workflow.execute_activity(
                "perform",
                move,
                task_queue=queue_of(move.worker),
                schedule_to_start_timeout=None if move.stalled else WORKER_TIMEOUT,
                start_to_close_timeout=_FOREVER,
                heartbeat_timeout=WORKER_TIMEOUT,
                retry_policy=_TWICE,
            )
        except ActivityError:
            return self._move != move
        return True

    async def _find_worker(self, move: Dispatch) -> bool:
        """A seat keeps one of a worker's places taken while the loop runs, so loops go where there is room."""
        if not self._seat or self._seat.done():
            self._seat = asyncio.create_task(_seated(move.loop))
        # The claim of the worker that takes the seat changes the move, and that ends this wait.
        await (
            workflow.wait_condition(lambda: False) if move.stalled else asyncio.sleep(WORKER_TIMEOUT.total_seconds())
        )
        return False


async def _seated(loop: str) -> None:
    with suppress(ActivityError):
        await workflow.execute_activity(
            "seat",
            loop,
            task_queue=FREE_WORKERS,
            start_to_close_timeout=_FOREVER,
            heartbeat_timeout=WORKER_TIMEOUT,
            retry_policy=_SOON,
        )


async def _here(name: str, argument: object, result: type | None = None) -> Any:
    timeout = timedelta(minutes=1)
    return await workflow.execute_local_activity(
        name, argument, result_type=result, start_to_close_timeout=timeout, retry_policy=_SOON
    )
