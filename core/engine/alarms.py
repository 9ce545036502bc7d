"""The alarm clock. It stores nothing: due times live in the database, and are set again at each start."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any


class Alarms:
    @cached_property
    def _scheduler(self) -> Any:
        from apscheduler.schedulers.asyncio import AsyncIOScheduler

        # By default an alarm that is a second late is dropped.
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        scheduler.start()
        return scheduler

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
