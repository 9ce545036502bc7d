"""Sends the reminders that users and agents have set. A halt does not stop them, since they are no work."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import structlog

from bot.background.scheduler import RETRY_SECONDS
from bot.chat.texts import reminders as texts
from bot.chat.timetable import Timetable
from bot.schedules.timing import next_time
from bot.services import Services, may_run_loops
from core.engine.timers import CLOCK_TOLERANCE
from core.tasks import together
from core.zones import zone
from storage.locks import ProcessLock
from storage.sqlite.reminders import Reminder

log = structlog.get_logger()

LOOK_INTERVAL = 60
"""How often to look for another process's reminders, in a home whose file system has no FIFOs."""


def reminders_lock(home: Path) -> ProcessLock:
    """Through this, a process that sets a reminder, such as `ralphbot vault`, wakes the one that sends it."""
    return ProcessLock(home, "reminders")


async def to_send(services: Services, chats: str) -> list[Reminder]:
    """The reminders that have a due time, earliest first. Those of a user who is out are kept, and left out here."""
    return [one for one in await services.store.reminders.coming(chats) if may_run_loops(services.members, one.user)]


class ReminderSender:
    """Sends each reminder when it is due, in the chats that match a GLOB pattern."""

    def __init__(self, services: Services, chats: str) -> None:
        self._services = services
        self._store = services.store
        self._timetable = Timetable(services.store, services.settings)
        self._chats = chats
        self._wake = asyncio.Event()
        self._store.reminders.listen(self._wake.set)
        self._store.paired.listen(self._wake.set)

    async def run(self) -> None:
        if not self._chats:
            return  # Or it would take the wakes that are meant for the bot.
        with ExitStack() as stack:
            try:
                stack.enter_context(reminders_lock(self._services.settings.home).listening(self._wake))
            except OSError:
                await together(self._send_when_due(), self._look_now_and_then())
            else:
                await self._send_when_due()

    async def run_due(self, now: float) -> float | None:
        """Sends what has come due, and returns when the next is due."""
        for reminder in await to_send(self._services, self._chats):
            assert reminder.due_at
            if reminder.due_at <= now:
                await self._send(reminder, now)
            elif not reminder.timing.is_single:
                await self._bring_forward(reminder, now)
        return next((reminder.due_at for reminder in await to_send(self._services, self._chats)), None)

    async def _send_when_due(self) -> None:
        await self._services.timers.repeat(self._run_due_now, self._wake)

    async def _look_now_and_then(self) -> None:
        while True:
            await asyncio.sleep(LOOK_INTERVAL)
            self._wake.set()

    async def _run_due_now(self) -> float | None:
        """Survives any failure, since a full disk must not end the bot."""
        try:
            async with self._store.database.transaction():
                pass  # Another process wakes this one ahead of its commit, and this waits for that.
            return await self.run_due(time.time())
        except Exception:
            log.exception("cannot send a reminder; trying again")
            return time.time() + RETRY_SECONDS

    async def _send(self, reminder: Reminder, now: float) -> None:
        """Queues the message in the transaction that moves the reminder on, so that no crash loses or repeats it."""
        async with self._store.database.transaction():
            if await self._store.reminders.get(reminder.key) != reminder:
                return
            zone_name, timing = await self._timetable.zone_of(reminder.chat), reminder.timing
            sent = replace(reminder, sent_at=now, question=f"{reminder.key}@{now:.3f}")
            secrets = self._store.keyring.secrets
            await self._store.outbox.add(sent.chat, secrets.masked(sent.chat, texts.due(sent, zone_name, now)))
            due_at = None if timing.is_single else next_time(timing, zone(zone_name), now, reminder.due_at)
            await self._store.reminders.put(replace(sent, due_at=due_at))

    async def _bring_forward(self, reminder: Reminder, now: float) -> None:
        """Mends a due time that is later than its timing allows, as after the clock was set back."""
        place = zone(await self._timetable.zone_of(reminder.chat))
        if reminder.due_at and reminder.due_at > next_time(reminder.timing, place, now + CLOCK_TOLERANCE):
            async with self._store.database.transaction():
                if await self._store.reminders.get(reminder.key) == reminder:
                    await self._store.reminders.put(replace(reminder, due_at=next_time(reminder.timing, place, now)))
