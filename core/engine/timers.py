"""Timers. They store nothing: due times live in the database, and are set again at each start."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from core.engine.clock_changes import ClockChanges

CLOCK_TOLERANCE = 60
"""A clock that goes back by more seconds than this was wrong, and so are the times that were worked out from it."""


class Timers:
    """Sleeps until times on the wall clock."""

    def __init__(self) -> None:
        self._clock = ClockChanges()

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

        def follow_the_clock() -> None:
            if time.time() >= at or _clock_offset() < offset - CLOCK_TOLERANCE:
                fired.set()
            else:
                self._scheduler.wakeup()  # It sleeps for a span that it worked out from the old time.

        offset = _clock_offset()
        job = self._scheduler.add_job(fire, "date", run_date=datetime.fromtimestamp(at, UTC))
        try:
            with self._clock.calling(follow_the_clock):
                await fired.wait()
        finally:
            with suppress(JobLookupError):
                job.remove()


def _clock_offset() -> float:
    """How far the wall clock is ahead of one that cannot be set."""
    return time.time() - time.monotonic()
