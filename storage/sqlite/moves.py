"""Chats whose id has changed."""

from storage.sqlite.database import Database


class Moves:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def all(self) -> dict[int, int]:
        """The new id by the old."""
        return dict(await self._db.rows("SELECT old, new FROM moves"))

    async def add(self, old: int, new: int) -> bool:
        """Not while a loop is open under the new id, since nobody could reach that loop afterwards."""
        async with self._db.transaction():
            added = await self._db.write(
                "INSERT OR IGNORE INTO moves SELECT ?1, ?2 WHERE NOT EXISTS ("
                "SELECT 1 FROM loops WHERE (chat = CAST(?2 AS TEXT) OR chat GLOB ?2 || '/*') "
                "AND state IN ('queued', 'running', 'paused', 'waiting')) RETURNING old",
                *(old, new),
            )
            if added:
                # The new chat numbers its messages afresh, so an old number would name some other message.
                await self._db.write("UPDATE sent_parts SET message_id = 0 WHERE chat = ?", str(old))
        return bool(added)
