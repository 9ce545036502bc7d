"""Finding and deleting the rows that have grown old."""

from dataclasses import replace

from core.loop.state import Loop
from storage.sqlite.codec import encode
from storage.sqlite.database import Table
from storage.sqlite.loops import HAS_ENDED, Loops

_OLD = f"""
    {HAS_ENDED} AND NOT busy
    AND (SELECT at FROM journal WHERE loop = loops.id ORDER BY id DESC LIMIT 1) < ?
"""
_FILES_AWAITED = """
    SELECT DISTINCT node.atom FROM (
        SELECT snapshot AS document FROM loops WHERE busy OR state NOT IN ('done', 'cancelled')
        UNION ALL SELECT message FROM outbox WHERE state = 'new'
        UNION ALL SELECT record FROM chats
        UNION ALL SELECT record FROM schedules
    ), json_tree(document) AS node WHERE node.key = 'path'
"""


class Retention(Table):
    """Finds loops that ended long ago, and deletes their journals and messages."""

    async def ended_before(self, time: float) -> list[str]:
        """The loops that still have their journal, oldest first."""
        return [loop_id for (loop_id,) in await self._db.rows(f"SELECT id FROM loops WHERE {_OLD} ORDER BY seq", time)]

    async def retire(self, loop_id: str, time: float) -> Loop | None:
        """Marks a loop as cleared, so that nothing reopens it while its files go. None if something has."""
        async with self._db.transaction():
            is_old = await self._db.row(f"SELECT 1 FROM loops WHERE id = ? AND {_OLD}", loop_id, time)
            if not (is_old and (loop := await Loops(self._db).get(loop_id))):
                return None
            cleared = encode(replace(loop, cleared=True))
            await self._db.write("UPDATE loops SET snapshot = ? WHERE id = ?", cleared, loop_id)
            return loop

    async def drop_rows_of(self, loop_id: str) -> None:
        """Deletes a loop's journal and sent messages, and the loopless messages from before its last one."""
        ending = "SELECT max(id) FROM outbox WHERE loop = ?1 AND role = 'ending'"
        async with self._db.transaction():
            for sql in (
                f"DELETE FROM outbox WHERE loop = '' AND state != 'new' AND id < ({ending})",
                "DELETE FROM outbox WHERE loop = ? AND state != 'new'",
                "DELETE FROM journal WHERE loop = ?",
            ):
                await self._db.write(sql, loop_id)

    async def drop_updates_before(self, time: float) -> None:
        await self._db.write("DELETE FROM inbox WHERE state = 'handled' AND received_at < ?", time)

    async def files_awaited(self) -> list[str]:
        """The paths that something may yet take in or send."""
        return [str(path) for (path,) in await self._db.rows(_FILES_AWAITED)]
