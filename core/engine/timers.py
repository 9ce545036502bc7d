"""Timers. They store nothing: due times live in the database, and are set again at each start."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

CLOCK_TOLERANCE = 60
"""A clock that goes back by more seconds than this was wrong, and so are the times that were worked out from it."""
CLOCK_CHECK_INTERVAL = 10


class Timers:
    """Sleeps until times on the wall clock."""

    @cached_property
    def _scheduler(self) -> Any:
        from apscheduler.schedulers.asyncio import AsyncIOScheduler

        # By default a job that is a second late is dropped.
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        scheduler.start()
        return scheduler

    async def repeat(self, run_due: Callable[[], Awaitable[float | None]], wake: asyncio.Event) -> None:
        """Calls `run_due` for ever: at the time that it last returned, and at once when `wake` is set."""
        while True:
            wake.clear()
            await self.sleep_until(await run_due(), or_until=wake)

    async def sleep_until(self, at: float | None, *, or_until: asyncio.Event | None = None) -> None:
        """Returns at that time, when `or_until` is set, or soon after the clock is set back.

        With no time, only the event ends the sleep.
        """
        fired = or_until or asyncio.Event()
        if at is None:
            await fired.wait()
            return
        from apscheduler.jobstores.base import JobLookupError

        async def fire() -> None:
            fired.set()

        job = self._scheduler.add_job(fire, "date", run_date=datetime.fromtimestamp(at, UTC))
        try:
            await _wait_watching_the_clock(fired, at)
        finally:
            with suppress(JobLookupError):
                job.remove()


async def _wait_watching_the_clock(fired: asyncio.Event, at: float) -> None:
    """Waits for the event, or for a change of the clock, which the scheduler would not notice in its sleep."""
    while True:
        before = time.time()
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOCK_CHECK_INTERVAL):
                await fired.wait()
        if fired.is_set() or not before - CLOCK_TOLERANCE < time.time() < at:
            return
