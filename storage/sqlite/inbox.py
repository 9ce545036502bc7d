"""What came in, kept until it has been acted on."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from storage.sqlite.database import Database


@dataclass(frozen=True)
class Received:
    id: int
    payload: str
    at: float


class Inbox:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def add(self, source: str, items: Iterable[tuple[str, str]]) -> list[Received]:
        """Store (key, payload) pairs, and return those whose key this source has not used before."""
        added = []
        async with self._db.transaction():
            for key, payload in items:
                added += await self._db.write(
                    "INSERT OR IGNORE INTO inbox (source, key, payload, received_at) VALUES (?, ?, ?, ?) "
                    "RETURNING id, payload, received_at",
                    *(source, key, payload, time.time()),
                )
        return [Received(*row) for row in added]

    async def unhandled(self, source: str) -> list[Received]:
        sql = "SELECT id, payload, received_at FROM inbox WHERE source = ? AND state = 'new' ORDER BY id"
        return [Received(*row) for row in await self._db.rows(sql, source)]

    async def close(self, receipts: Iterable[int]) -> None:
        async with self._db.transaction():
            for receipt in receipts:
                sql = "UPDATE inbox SET state = 'handled', payload = '' WHERE id = ? AND state != 'handled'"
                await self._db.write(sql, receipt)

    async def set_aside(self, receipt: int) -> None:
        """Keep what could not be handled, out of the way of what follows."""
        await self._db.write("UPDATE inbox SET state = 'set aside' WHERE id = ? AND state = 'new'", receipt)
