"""Texts that are sent to a chat at set times."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Database
from storage.sqlite.schedules import Timing


@dataclass(frozen=True)
class Reminder:
    """A text for a set time. Its `number` is for people, and may be reused once it is removed; its `key` never is."""

    key: str
    chat: str
    user: str
    timing: Timing
    text: str
    number: int = 0
    loop: str = ""
    """The loop whose agent set it, if one did."""
    due_at: float | None = None
    """None while it waits for a time zone, and once a single one has been sent."""
    sent_at: float = 0
    question: str = ""
    """The key of its last message, KEY@TIME, until that gets a Done or a Snooze."""

    @property
    def is_spent(self) -> bool:
        """It has been sent for the last time, and is kept so that it can be snoozed."""
        return self.due_at is None and bool(self.sent_at)


class Reminders:
    """Stores the reminders."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._listeners: list[Callable[[], None]] = []
        self.announce: Callable[[], None] = lambda: None
        """Tells other processes of a change. It is called ahead of the commit, so that no kill can come between."""

    def listen(self, listener: Callable[[], None]) -> None:
        """Calls the listener after each commit that may have brought a due time forward."""
        self._listeners.append(listener)

    async def put(self, reminder: Reminder) -> None:
        async with self._db.transaction():
            await self._db.write(
                "INSERT OR REPLACE INTO reminders VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                *(reminder.key, reminder.chat, reminder.number, reminder.loop),
                *(reminder.due_at, reminder.sent_at, reminder.question, encode(reminder)),
            )
            self.announce()
            for listener in self._listeners:
                self._db.after_commit(listener)

    async def free_number(self, chat: str) -> int:
        (highest,) = await self._db.row("SELECT coalesce(max(number), 0) FROM reminders WHERE chat = ?", chat)
        return int(highest) + 1

    async def move(self, source: str, target: str) -> None:
        """Gives the reminders of a chat and its topics to another chat, with new numbers."""
        for reminder in await self._where("chat = ?1 OR chat GLOB ?1 || '/*' ORDER BY number", source):
            chat = target + reminder.chat.removeprefix(source)
            await self.put(replace(reminder, chat=chat, number=await self.free_number(chat)))

    async def remove(self, key: str) -> None:
        await self._db.write("DELETE FROM reminders WHERE key = ?", key)

    async def remove_set_by(self, loop: str) -> list[Reminder]:
        removed = await self._where("loop = ?", loop)
        await self._db.write("DELETE FROM reminders WHERE loop = ?", loop)
        return removed

    async def get(self, key: str) -> Reminder | None:
        return next(iter(await self._where("key = ?", key)), None)

    async def in_chat(self, chat: str) -> list[Reminder]:
        return await self._where("chat = ? ORDER BY number", chat)

    async def coming(self, chats: str) -> list[Reminder]:
        """Those that have a due time, earliest first, in the chats that match the GLOB pattern."""
        return await self._where("due_at IS NOT NULL AND chat GLOB ? ORDER BY due_at, number", chats)

    async def waiting(self, chats: str) -> list[Reminder]:
        """Those that wait for a time zone, in the chats that match the GLOB pattern."""
        return await self._where("due_at IS NULL AND NOT sent_at AND chat GLOB ? ORDER BY number", chats)

    async def _where(self, condition: str, *values: object) -> list[Reminder]:
        # A damaged record is left out, or it would hold up every other reminder.
        rows = await self._db.rows(f"SELECT record FROM reminders WHERE json_valid(record) AND {condition}", *values)
        return [decode(Reminder, record) for (record,) in rows]
