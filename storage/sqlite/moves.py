"""Chats whose id has changed."""

from storage.sqlite.database import Database
from storage.sqlite.loops import IS_OPEN

LEFT_BEHIND = 0
"""The id of a message from before the move. The new chat numbers afresh, so the old number would name another."""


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
                f"AND {IS_OPEN}) RETURNING old",
                *(old, new),
            )
            if added:
                await self._db.write("UPDATE sent_parts SET message_id = ? WHERE chat = ?", LEFT_BEHIND, str(old))
        return bool(added)
