"""What came in, kept until it has been acted on. Any message may hold a secret, so each is stored encrypted."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from storage.sqlite.database import Table

Mark = Literal["withdrawn", "outdated"]
"""What a cancel did to a message that it overtook. A withdrawn one was its sender's own, and an outdated one was
written while another loop was the chat's current one. It is the source of a row whose key is the marked row's id."""


@dataclass(frozen=True)
class Received:
    """An incoming message as the inbox stores it."""

    id: int
    payload: str
    at: float


class Inbox(Table):
    """Stores incoming messages, each once, until they are handled."""

    async def add(self, source: str, items: Iterable[tuple[str, str]]) -> list[Received]:
        """Stores (key, payload) pairs, and returns those whose key this source has not used before."""
        added = []
        async with self._db.transaction():
            for key, payload in items:
                rows = await self._db.write(
                    "INSERT OR IGNORE INTO inbox (source, key, payload, received_at) VALUES (?, ?, ?, ?) "
                    "RETURNING id, received_at",
                    *(source, key, self._db.cipher.seal(payload), time.time()),
                )
                added += [Received(row_id, payload, at) for row_id, at in rows]
        return added

    async def unhandled(self, source: str) -> list[Received]:
        return await self._where("source = ? AND state = 'new'", source)

    async def sources_waiting(self) -> list[str]:
        return [source for (source,) in await self._db.rows("SELECT DISTINCT source FROM inbox WHERE state = 'new'")]

    async def all_set_aside(self) -> list[Received]:
        return await self._where("state = 'set aside'")

    async def close(self, receipts: Iterable[int]) -> None:
        await self._db.write(
            "UPDATE inbox SET state = 'handled', payload = '' "
            "WHERE id IN (SELECT value FROM json_each(?)) AND state != 'handled'",
            json.dumps([*receipts]),
        )

    async def mark(self, receipts: Iterable[int], mark: Mark) -> None:
        """Marks rows that are still to be handled. The mark ages out as handled rows do."""
        await self._db.write(
            "INSERT OR IGNORE INTO inbox (source, key, payload, received_at, state) "
            "SELECT ?, value, '', ?, 'handled' FROM json_each(?)",
            *(mark, time.time(), json.dumps([*receipts])),
        )

    async def is_marked(self, receipts: Iterable[int], mark: Mark) -> bool:
        row = await self._db.row(
            "SELECT 1 FROM inbox WHERE source = ? AND key IN (SELECT value FROM json_each(?))",
            *(mark, json.dumps([str(receipt) for receipt in receipts])),
        )
        return row is not None

    async def set_aside(self, receipt: int) -> None:
        """Keeps what could not be handled, out of the way of what follows."""
        await self._db.write("UPDATE inbox SET state = 'set aside' WHERE id = ? AND state = 'new'", receipt)

    async def _where(self, condition: str, *values: object) -> list[Received]:
        """Reads rows. Those from before encryption are plain JSON, and those under a lost key are skipped."""
        rows = await self._db.rows(f"SELECT id, payload, received_at FROM inbox WHERE {condition} ORDER BY id", *values)
        return [
            Received(row_id, payload, at)
            for row_id, stored, at in rows
            if (payload := stored if stored.startswith("{") else self._db.cipher.unseal(stored)) is not None
        ]
