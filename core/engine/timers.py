"""Timers. They store nothing: due times live in the database, and are set again at each start."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any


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
        """Returns at that time, or when `or_until` is set. With no time, only the event ends the sleep."""
        fired = or_until or asyncio.Event()
        if at is None:
            await fired.wait()
            return
        from apscheduler.jobstores.base import JobLookupError

        async def fire() -> None:
            fired.set()

        job = self._scheduler.add_job(fire, "date", run_date=datetime.fromtimestamp(at, UTC))
        try:
            await fired.wait()
        finally:
            with suppress(JobLookupError):
                job.remove()
