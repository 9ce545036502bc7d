"""One alarm, set for whichever schedule comes due first."""

import asyncio
import time
from dataclasses import replace

import structlog

from bot.access.chats import TERMINAL
from bot.chat.new_loop import new_run, with_mail_so_far
from bot.chat.texts import schedules
from bot.chat.timing import next_time, zone
from bot.services import POLL_INTERVAL, Services
from core.errors import UserError
from core.loop.state import Loop
from core.messages import Message
from storage.sqlite.schedules import Schedule

log = structlog.get_logger()

QUIET_SECONDS = 12 * 3600
"""After a skipped run is said, the next ones are only counted for this long, or until a run starts."""
RETRY_SECONDS = 30


class Scheduler:
    def __init__(self, services: Services, chats: str) -> None:
        """`chats` is a GLOB pattern for those that this process serves."""
        self._services, self._store, self._chats = services, services.store, chats
        self._stirred = asyncio.Event()
        self._store.schedules.listen(self._stirred.set)

    async def run(self) -> None:
        await self._services.timers.keep_ringing(self._ring_now, self._stirred)

    async def ring(self, now: float) -> float | None:
        """Starts or skips the runs that have come due, and returns when to ring next."""
        while (schedule := await self._store.schedules.next_due(self._chats)) and schedule.due_at:
            if schedule.due_at > now:
                return schedule.due_at
            if self._services.kill_switch.is_on:
                return now + POLL_INTERVAL
            if schedule.user == TERMINAL or self._services.members.admits(schedule.user):
                await self._take_turn(schedule, now)
            else:
                await self._store.schedules.remove(schedule.lane)
                log.info("removed the schedule of a user who is no longer in", chat=schedule.chat, user=schedule.user)
        return None

    async def _ring_now(self) -> float | None:
        """A full disk must not end the bot."""
        try:
            return await self.ring(time.time())
        except Exception:
            log.exception("cannot start a scheduled run; trying again")
            return time.time() + RETRY_SECONDS

    async def _take_turn(self, schedule: Schedule, now: float) -> None:
        """A run is made before the transaction, since that may ask git. It is stored along with the next due time."""
        run = await self._run_or_excuse(schedule)
        async with self._store.database.transaction():
            if await self._store.schedules.get(schedule.lane) != schedule:
                return
            after = await (self._start(schedule, run) if isinstance(run, Loop) else self._skip(schedule, run, now))
            chat_zone = zone((await self._store.chats.get(schedule.chat)).timezone)
            due_at = next_time(schedule.timing, chat_zone, now, schedule.due_at)
            await self._store.schedules.put(replace(after, due_at=due_at))

    async def _run_or_excuse(self, schedule: Schedule) -> Loop | Message:
        if going := await self._store.loops.open_in(schedule.queue):
            return schedules.still_going(schedule, going[0])
        try:
            return await new_run(self._services, schedule)
        except (UserError, OSError) as obstacle:
            return schedules.cannot_start(schedule, str(obstacle))

    async def _start(self, schedule: Schedule, run: Loop) -> Schedule:
        run = await with_mail_so_far(self._store, schedule, run)
        await self._services.engine.enqueue(run)
        return replace(schedule, skipped=0, skip_said_at=0)

    async def _skip(self, schedule: Schedule, excuse: Message, now: float) -> Schedule:
        if now - schedule.skip_said_at >= QUIET_SECONDS:
            await self._store.outbox.add(schedule.chat, self._store.keyring.secrets.masked(schedule.chat, excuse))
            schedule = replace(schedule, skip_said_at=now)
        return replace(schedule, skipped=schedule.skipped + 1)
