"""The alarm clock. It stores nothing: due times live in the database, and are set again at each start."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any


class Timers:
    @cached_property
    def _scheduler(self) -> Any:
        from apscheduler.schedulers.asyncio import AsyncIOScheduler

        # By default an alarm that is a second late is dropped.
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        scheduler.start()
        return scheduler

    async def keep_ringing(self, ring: Callable[[], Awaitable[float | None]], stirred: asyncio.Event) -> None:
        """`ring` does what is due, and returns when to be called next. Setting `stirred` has it called at once."""
        while True:
            stirred.clear()
            await self.sleep_until(await ring(), or_until=stirred)

    async def sleep_until(self, at: float | None, *, or_until: asyncio.Event | None = None) -> None:
        """The alarm sets `or_until` too."""
        rung = or_until or asyncio.Event()
        if at is None:
            await rung.wait()
            return
        from apscheduler.jobstores.base import JobLookupError

        async def ring() -> None:
            rung.set()

        alarm = self._scheduler.add_job(ring, "date", run_date=datetime.fromtimestamp(at, UTC))
        try:
            await rung.wait()
        finally:
            with suppress(JobLookupError):
                alarm.remove()
