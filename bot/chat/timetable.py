"""What schedules and reminders share: their first due time, waiting for a time zone, and following a new one."""

import asyncio
import time
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from bot.access.chats import TERMINAL
from bot.chat.addressing import ASKS_FOR_DETAIL
from bot.chat.texts import reminders, schedules
from bot.chat.texts.spans import message, quoted
from bot.schedules.single_times import on_the_clock
from bot.schedules.timing import first_time, next_time
from bot.settings import Settings
from core.errors import UserError
from core.messages import Message
from core.zones import zone
from storage.sqlite.reminders import Reminder
from storage.sqlite.schedules import Schedule
from storage.sqlite.store import Store

Entry = Schedule | Reminder
E = TypeVar("E", Schedule, Reminder)

MAX_REMINDERS = 200


@dataclass(frozen=True)
class DatedEntry:
    """A schedule or a reminder with its first due time. It has none while it waits for a zone, or if it is refused."""

    entry: Entry
    zone_name: str = ""
    notes: tuple[str, ...] = ()
    refusal: str = ""

    @property
    def reply(self) -> Message:
        entry = self.entry
        if self.refusal:
            what = entry.title if isinstance(entry, Schedule) else reminders.excerpt(entry)
            return message("I dropped “", quoted(what), "”. ", quoted(self.refusal))
        if not entry.due_at:
            return message(schedules.WHICH_ZONE, question=ASKS_FOR_DETAIL)
        if isinstance(entry, Schedule):
            return schedules.confirmed(entry, self.zone_name, self.notes)
        return reminders.confirmed(entry, self.zone_name, self.notes)


@dataclass(frozen=True)
class Timetable:
    """Dates and stores schedules and reminders. Dating is slow at first, so it comes before any transaction."""

    store: Store
    settings: Settings

    async def zone_of(self, chat: str) -> str:
        return self.settings.zone_for((await self.store.chats.get(chat)).timezone)

    async def vaults_zone(self, owner: str) -> str:
        """The zone of the vault's tasks and dashboard, which is the owner's."""
        private, terminal = [(await self.store.chats.get(chat)).timezone for chat in (owner, TERMINAL)]
        return self.settings.zone_for(private or terminal)

    async def dated(self, entry: Entry, zone_name: str) -> DatedEntry:
        """A time that has passed is a UserError."""
        timing = entry.timing
        if not (zone_name or timing.is_relative or (timing.seconds and isinstance(entry, Reminder))):
            return DatedEntry(entry)
        first = await asyncio.to_thread(first_time, timing, zone(zone_name), time.time())
        return DatedEntry(replace(entry, due_at=first.at), zone_name, first.notes)

    async def keep(self, dated: DatedEntry) -> DatedEntry:
        """Stores it, or removes it if it was refused. A new reminder gets its number."""
        entry = dated.entry
        async with self.store.database.transaction():
            if isinstance(entry, Reminder) and not entry.number:
                entry = await self._numbered(entry)
            await (self.remove(entry) if dated.refusal else self.put(entry))
        return replace(dated, entry=entry)

    async def _numbered(self, reminder: Reminder) -> Reminder:
        if sum(not other.is_spent for other in await self.store.reminders.in_chat(reminder.chat)) >= MAX_REMINDERS:
            raise UserError(f"This chat has {MAX_REMINDERS} reminders, which is the most. /unremind removes some.")
        return replace(reminder, number=await self.store.reminders.free_number(reminder.chat))

    async def put(self, entry: Entry) -> None:
        await (self.store.schedules.put(entry) if isinstance(entry, Schedule) else self.store.reminders.put(entry))

    async def remove(self, entry: Entry) -> None:
        if isinstance(entry, Schedule):
            await self.store.schedules.remove(entry.lane)
        else:
            await self.store.reminders.remove(entry.key)

    async def waiting(self, chats: str) -> list[Entry]:
        """What waits for a time zone, in the chats that match the GLOB pattern."""
        return [*await self.store.schedules.waiting(chats), *await self.store.reminders.waiting(chats)]

    async def dated_at_last(self, entry: Entry, zone_name: str) -> DatedEntry:
        """Dates one that has waited for a zone. Its time may turn out to have passed there."""
        try:
            return await self.dated(entry, zone_name)
        except UserError as refusal:
            return DatedEntry(entry, refusal=str(refusal))

    async def start_waiting(self, chats: str) -> None:
        """Starts what still waited for a time zone when RALPH_TIMEZONE was set."""
        for entry in await self.waiting(chats):
            if zone_name := await self.zone_of(entry.chat):
                dated = await self.dated_at_last(entry, zone_name)
                async with self.store.database.transaction():
                    if entry in await self.waiting(entry.chat):
                        await self.store.outbox.add(entry.chat, (await self.keep(dated)).reply)


def in_new_zone(entry: E, old: str, new: str, now: float) -> E | None:
    """The entry at the same time on the new zone's clocks. None if it stays, as one does that would be overdue."""
    timing = entry.timing
    if timing.seconds or timing.is_relative or not (entry.due_at and entry.due_at > now):
        return None
    if timing.cron:
        return replace(entry, due_at=next_time(timing, zone(new), now))
    local = datetime.fromtimestamp(entry.due_at, zone(old)).replace(tzinfo=None)
    return replace(entry, due_at=due_at) if (due_at := on_the_clock(local, zone(new)).at) > now else None
