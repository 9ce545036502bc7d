"""Outgoing messages, kept until a transport has delivered them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from core.messages import Message
from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Database


@dataclass(frozen=True)
class Unsent:
    """A message that waits in the outbox, and how many of its parts have gone out."""

    id: int
    message: Message
    parts_sent: int


class Outbox:
    """Queues each chat's outgoing messages, and records what was sent."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._listeners: list[Callable[[str], None]] = []

    def listen(self, listener: Callable[[str], None]) -> None:
        """Calls the listener with the chat of each new message, once that is committed."""
        self._listeners.append(listener)

    async def add(self, chat: str, message: Message) -> None:
        async with self._db.transaction():
            sql = "INSERT INTO outbox (chat, loop, role, message) VALUES (?, ?, ?, ?)"
            await self._db.write(sql, chat, message.loop, message.role, encode(message))
            for listener in self._listeners:
                self._db.after_commit(partial(listener, chat))

    async def waiting_chats(self) -> list[str]:
        return [chat for (chat,) in await self._db.rows("SELECT DISTINCT chat FROM outbox WHERE state = 'new'")]

    async def next_for(self, chat: str) -> Unsent | None:
        row = await self._db.row(
            "SELECT id, message, (SELECT count(*) FROM sent_parts WHERE outbox = outbox.id) "
            "FROM outbox WHERE chat = ? AND state = 'new' ORDER BY id LIMIT 1",
            chat,
        )
        return Unsent(row[0], decode(Message, row[1]), row[2]) if row else None

    async def part_sent(self, unsent: int, part: int, chat: str, message_id: int) -> None:
        await self._db.write("INSERT OR REPLACE INTO sent_parts VALUES (?, ?, ?, ?)", unsent, part, chat, message_id)

    async def close(self, unsent: int, *, delivered: bool = True) -> None:
        await self._db.write("UPDATE outbox SET state = ? WHERE id = ?", "sent" if delivered else "refused", unsent)

    async def hold(self, chat: int, until: float) -> None:
        """Records that the transport was told to send that chat nothing before then."""
        await self._db.write("INSERT OR REPLACE INTO flood_waits VALUES (?, ?)", chat, until)

    async def holds(self, now: float) -> dict[int, float]:
        return dict(await self._db.rows("SELECT chat, until FROM flood_waits WHERE until > ?", now))

    async def sent_as(self, chat: str, message_id: int) -> Message | None:
        row = await self._db.row(
            "SELECT message FROM sent_parts JOIN outbox ON outbox.id = sent_parts.outbox "
            "WHERE sent_parts.chat = ? AND message_id = ?",
            *(chat, message_id),
        )
        return decode(Message, row[0]) if row else None

    async def card_of(self, loop: str) -> int | None:
        """The transport's id for the loop's latest start message, once that has been sent."""
        row = await self._db.row(
            "SELECT message_id FROM sent_parts "
            "WHERE part = 0 AND outbox = (SELECT max(id) FROM outbox WHERE loop = ? AND role = 'card')",
            loop,
        )
        return int(row[0]) if row else None

    async def mark_card(self, loop: str, *, stale: bool) -> None:
        """Marks a loop's sent card as stale, while it may lag behind the loop, or as current."""
        old, new = ("sent", "stale") if stale else ("stale", "sent")
        sql = "UPDATE outbox SET state = ? WHERE loop = ? AND role = 'card' AND state = ?"
        await self._db.write(sql, new, loop, old)

    async def stale_cards(self) -> list[str]:
        """The loops with a stale card or an unsent message: a card that had not gone out could not be marked."""
        sql = "SELECT DISTINCT loop FROM outbox WHERE state IN ('stale', 'new') AND loop != ''"
        return [loop for (loop,) in await self._db.rows(sql)]
