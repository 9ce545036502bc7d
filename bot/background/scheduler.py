"""Timed work: paused loops' timers and scheduled runs. Each class serves the chats that match a GLOB pattern."""

import asyncio
import math
import time
from dataclasses import replace
from datetime import tzinfo

import structlog

from bot.chat.new_loop import new_run, with_mail_so_far
from bot.chat.texts import schedules
from bot.chat.timetable import Timetable
from bot.schedules.timing import next_time
from bot.services import POLL_INTERVAL, Services, may_run_loops
from core.engine.timers import CLOCK_TOLERANCE
from core.errors import UserError
from core.loop.state import Loop
from core.messages import Message
from core.ports import Watcher
from core.zones import zone
from storage.sqlite.schedules import Schedule

log = structlog.get_logger()

QUIET_SECONDS = 12 * 3600
"""After a skipped run is reported, further ones are only counted for this long, or until a run starts."""
RETRY_SECONDS = 30
DORMANT_SECONDS = 3600
"""The schedule of a user who is out is kept, and is looked at no more often than this."""


class Reminders(Watcher):
    """Fires the timers of paused loops, which send a reminder or let an approval expire."""

    def __init__(self, services: Services, chats: str) -> None:
        self._services = services
        self._chats = chats
        self._wake = asyncio.Event()
        self._next_due: float | None = None
        services.engine.subscribe(self)

    def changed(self, loop: Loop) -> None:
        if loop.due_at and (self._next_due is None or loop.due_at < self._next_due):
            self._wake.set()

    async def run(self) -> None:
        await self._services.timers.repeat(self.run_due, self._wake)

    async def run_due(self) -> float | None:
        # Cleared first, so that any loop which changes meanwhile causes another round.
        self._next_due = None
        self._next_due = await self._services.fire_due_timers(self._chats)
        return self._next_due


class Scheduler:
    """Starts each schedule's run when it is due, or skips it and says why."""

    def __init__(self, services: Services, chats: str) -> None:
        self._services = services
        self._store = services.store
        self._chats = chats
        self._wake = asyncio.Event()
        self._latest_now = math.inf
        self._store.schedules.listen(self._wake.set)

    async def run(self) -> None:
        await self._services.timers.repeat(self._run_due_now, self._wake)

    async def run_due(self, now: float) -> float | None:
        """Starts or skips the runs that have come due, and returns when the next is due."""
        if now < self._latest_now - CLOCK_TOLERANCE:
            await self._bring_forward(now)
            self._latest_now = now
        self._latest_now = max(self._latest_now, now)
        while (schedule := await self._store.schedules.next_due(self._chats)) and schedule.due_at:
            if schedule.due_at > now:
                return schedule.due_at
            if self._services.kill_switch.is_on:
                return now + POLL_INTERVAL
            if may_run_loops(self._services.members, schedule.user):
                await self._start_or_skip(schedule, now)
            else:
                await self._move(schedule, after=now + DORMANT_SECONDS)
                log.info("put off the schedule of a user who is no longer in", chat=schedule.chat, user=schedule.user)
        return None

    async def _run_due_now(self) -> float | None:
        """Survives any failure, since a full disk must not end the bot."""
        try:
            return await self.run_due(time.time())
        except Exception:
            log.exception("cannot start a scheduled run; trying again")
            return time.time() + RETRY_SECONDS

    async def _bring_forward(self, now: float) -> None:
        """Mends the due times that are later than their timing allows, as after the clock was set back."""
        for schedule in await self._store.schedules.due_after(self._chats, now + CLOCK_TOLERANCE):
            if schedule.timing.is_single:
                continue
            # The tolerance keeps a small step back from repeating a run that has just been made.
            latest = next_time(schedule.timing, await self._zone_of(schedule), now + CLOCK_TOLERANCE)
            if schedule.due_at and schedule.due_at > latest:
                await self._move(schedule, after=now)

    async def _move(self, schedule: Schedule, after: float) -> None:
        """Makes the schedule due at its first time after that one, unless it has been changed meanwhile."""
        async with self._store.database.transaction():
            if await self._store.schedules.get(schedule.lane) == schedule:
                timing = schedule.timing
                due_at = after if timing.is_single else next_time(timing, await self._zone_of(schedule), after)
                await self._store.schedules.put(replace(schedule, due_at=due_at))

    async def _zone_of(self, schedule: Schedule) -> tzinfo:
        return zone(await Timetable(self._store, self._services.settings).zone_of(schedule.chat))

    async def _start_or_skip(self, schedule: Schedule, now: float) -> None:
        """Stores the run with the next due time. The run is built outside the transaction, since that may ask git."""
        run = await self._run_or_skip_notice(schedule)
        async with self._store.database.transaction():
            is_unchanged = await self._store.schedules.get(schedule.lane) == schedule
            if not (is_unchanged and may_run_loops(self._services.members, schedule.user)):
                return
            after = await (self._start(schedule, run) if isinstance(run, Loop) else self._skip(schedule, run, now))
            if schedule.timing.is_single:
                await self._store.schedules.remove(schedule.lane)
                return
            due_at = next_time(schedule.timing, await self._zone_of(schedule), now, schedule.due_at)
            await self._store.schedules.put(replace(after, due_at=due_at))

    async def _run_or_skip_notice(self, schedule: Schedule) -> Loop | Message:
        if unfinished := await self._store.loops.open_in(schedule.queue):
            return schedules.still_going(schedule, unfinished[0])
        try:
            return await new_run(self._services, schedule)
        except (UserError, OSError) as error:
            return schedules.cannot_start(schedule, str(error))

    async def _start(self, schedule: Schedule, run: Loop) -> Schedule:
        run = await with_mail_so_far(self._store, schedule, run)
        await self._services.engine.enqueue(run)
        return replace(schedule, skipped=0, skip_said_at=0)

    async def _skip(self, schedule: Schedule, notice: Message, now: float) -> Schedule:
        if not -CLOCK_TOLERANCE < now - schedule.skip_said_at < QUIET_SECONDS:
            await self._store.outbox.add(schedule.chat, self._store.keyring.secrets.masked(schedule.chat, notice))
            schedule = replace(schedule, skip_said_at=now)
        return replace(schedule, skipped=schedule.skipped + 1)
