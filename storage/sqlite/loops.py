"""Loops' snapshots, and the journal of the events that made them. The column `chat` holds a loop's `queue`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from core.errors import UserError
from core.loop.events import Event, name_of
from core.loop.state import Loop, root_of
from core.ports import DamagedLoop
from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Database, Table

# Raise it when a snapshot changes in a way that defaults cannot bridge, and upgrade the older ones in `_loaded`.
SNAPSHOT_VERSION = 1
PAGE_SIZE = 100
IS_OPEN = "state IN ('queued', 'running', 'paused', 'waiting')"
HAS_ENDED = "state IN ('done', 'stopped', 'cancelled')"
IS_SET_ASIDE = "state = 'damaged'"
IN_A_LANE = "chat > ?1 || '#' AND chat < ?1 || '$'"


@dataclass(frozen=True)
class JournalEntry:
    """One event of a loop's journal, as JSON, with its time and its tag."""

    at: float
    kind: str
    event: str


class Loops(Table):
    """Stores and finds loops' snapshots and journals. Every read leaves out the loops whose snapshots are damaged."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._damaged: dict[int, DamagedLoop] = {}
        self._listeners: list[Callable[[], None]] = []

    async def add(self, loop: Loop) -> None:
        await self._db.write(
            "INSERT INTO loops (id, chat, state, busy, version, snapshot) VALUES (?, ?, ?, ?, ?, ?)",
            *(loop.id, loop.queue, loop.state, loop.job is not None, SNAPSHOT_VERSION, encode(loop)),
        )

    async def save(self, loop: Loop, event: Event, at: float) -> None:
        async with self._db.transaction():
            sql = "INSERT INTO journal (loop, at, kind, event) VALUES (?, ?, ?, ?)"
            await self._db.write(sql, loop.id, at, name_of(event), encode(event))
            await self._db.write(
                "UPDATE loops SET state = ?, busy = ?, due_at = ?, version = ?, snapshot = ? WHERE id = ?",
                *(loop.state, loop.job is not None, loop.due_at, SNAPSHOT_VERSION, encode(loop), loop.id),
            )

    async def get(self, loop_id: str) -> Loop | None:
        """A loop or, by a child's id, that child. Children are stored in their parent, and no other read finds them."""
        return next((loop.with_id(loop_id) for loop in await self._where("id = ?", root_of(loop_id))), None)

    async def open_in(self, queue: str) -> list[Loop]:
        loops = await self._where(f"chat = ? AND {IS_OPEN} ORDER BY seq", queue)
        return sorted(loops, key=lambda loop: loop.state == "queued")

    async def beside(self, chat: str) -> list[Loop]:
        """The open loops in the chat's lanes."""
        return await self._where(f"{IN_A_LANE} AND {IS_OPEN} ORDER BY seq", chat)

    async def asking(self, chat: str) -> list[Loop]:
        """The paused loops outside the chat's own queue that have sent it a pause."""
        asked = "SELECT loop FROM outbox WHERE chat = ?1 AND role = 'pause'"
        return await self._where(f"id IN ({asked}) AND state = 'paused' AND chat != ?1 ORDER BY seq", chat)

    async def recent_in(self, queue: str, most: int) -> list[Loop]:
        """The queue's latest loops, newest first."""
        return await self._where("chat = ? ORDER BY seq DESC LIMIT ?", queue, most)

    async def recent_beside(self, chat: str, most: int) -> list[Loop]:
        """The latest loops in the chat's lanes, newest first."""
        newest = f"SELECT seq FROM loops WHERE {IN_A_LANE} ORDER BY seq DESC LIMIT ?2"
        return await self._where(f"seq IN ({newest}) ORDER BY seq DESC", chat, most)

    async def last_done_in(self, queue: str) -> Loop | None:
        return next(iter(await self._where("chat = ? AND state = 'done' ORDER BY seq DESC LIMIT 1", queue)), None)

    async def current_in(self, queue: str) -> Loop | None:
        """The current loop, else the last to end: the newest may have been cancelled in the queue."""
        last = "chat = ? ORDER BY (SELECT max(id) FROM journal WHERE loop = loops.id) DESC, seq DESC LIMIT 1"
        return next(iter(await self.open_in(queue) or await self._where(last, queue)), None)

    async def latest_chat(self, prefix: str) -> str:
        """The chat with that prefix that has the newest open loop, else the newest loop."""
        sql = f"SELECT chat FROM {self._readable} WHERE chat GLOB ? ORDER BY {HAS_ENDED}, seq DESC LIMIT 1"
        row = await self._db.row(sql, f"{prefix}*")
        return str(row[0]) if row else prefix

    async def unsettled(self) -> list[Loop]:
        return await self._where("busy OR state = 'queued' ORDER BY seq")

    async def next_due(self, chats: str) -> Loop | None:
        """The loop whose timer is due first, in the chats that match the GLOB pattern."""
        # The + keeps SQLite off the index of chats, which would take it through every finished loop.
        return next(iter(await self._where("due_at IS NOT NULL AND +chat GLOB ? ORDER BY due_at LIMIT 1", chats)), None)

    async def paused_after(self, chats: str, at: float) -> list[Loop]:
        """The loops with a timer whose pause is dated later than `at`, in the chats that match the GLOB pattern."""
        paused_at = "iif(json_valid(snapshot), json_extract(snapshot, '$.paused_at'), 0)"
        return await self._where(f"due_at > ?2 AND +chat GLOB ?1 AND {paused_at} > ?2", chats, at)

    async def all(self) -> list[Loop]:
        return await self._where("TRUE ORDER BY seq")

    async def all_open(self, wanted: Callable[[Loop], bool] = lambda _loop: True) -> list[Loop]:
        """The open loops that are wanted. They are read in pages, so the others fill no memory and hold up no chat."""
        seqs = [seq for (seq,) in await self._db.rows(f"SELECT seq FROM loops WHERE {IS_OPEN} ORDER BY chat, seq")]
        found: list[Loop] = []
        for first in range(0, len(seqs), PAGE_SIZE):
            page = ", ".join(map(str, seqs[first : first + PAGE_SIZE]))
            # The + keeps SQLite off the index of all open loops.
            found += filter(wanted, await self._where(f"seq IN ({page}) AND +{IS_OPEN} ORDER BY chat, seq"))
        return found

    async def users_with_open_loops(self) -> list[str]:
        """Their ids, without the cost of loading each loop. A damaged snapshot counts as a user with no id."""
        user = "iif(json_valid(snapshot), json_extract(snapshot, '$.user'), '')"
        return [str(one or "") for (one,) in await self._db.rows(f"SELECT DISTINCT {user} FROM loops WHERE {IS_OPEN}")]

    async def journal(self, loop_id: str, most: int) -> list[JournalEntry]:
        """The latest entries, oldest first."""
        sql = "SELECT at, kind, event FROM journal WHERE loop = ? ORDER BY id DESC LIMIT ?"
        return [JournalEntry(*row) for row in reversed(await self._db.rows(sql, loop_id, most))]

    async def saved_at(self, loop_id: str) -> float:
        """The time of the loop's last event, or 0."""
        return next((entry.at for entry in await self.journal(loop_id, 1)), 0)

    @property
    def damaged(self) -> list[DamagedLoop]:
        """The damaged loops that this process's reads have met."""
        return list(self._damaged.values())

    def on_damage(self, listener: Callable[[], None]) -> None:
        """Calls the listener whenever `damaged` grows."""
        self._listeners.append(listener)

    async def set_aside(self, loop_id: str) -> bool:
        """Takes a loop out of its queue for good, and keeps its row. False if that was done before."""
        sql = f"UPDATE loops SET {IS_SET_ASIDE}, busy = 0, due_at = NULL WHERE id = ? AND NOT {IS_SET_ASIDE}"
        return bool(await self._db.write(f"{sql} RETURNING 1", loop_id))

    async def ids_set_aside(self) -> list[str]:
        rows = await self._db.rows(f"SELECT id FROM loops WHERE {IS_SET_ASIDE} ORDER BY seq")
        return [loop_id for (loop_id,) in rows]

    @property
    def _readable(self) -> str:
        damaged = ", ".join(map(str, self._damaged))
        return f"(SELECT * FROM loops WHERE NOT {IS_SET_ASIDE} AND seq NOT IN ({damaged})) AS loops"

    async def _where(self, condition: str, *values: object) -> list[Loop]:
        # As bytes, since a damaged snapshot need not be text.
        sql = f"SELECT seq, id, chat, version, CAST(snapshot AS BLOB) FROM {self._readable} WHERE {condition}"
        rows = await self._db.rows(sql, *values)
        loops = []
        for seq, loop_id, queue, version, snapshot in rows:
            try:
                loops.append(_loaded(loop_id, version, snapshot))
            except ValueError:
                self._damaged[seq] = DamagedLoop(loop_id, re.sub(r"#\w+$", "", queue), queue)
        if len(loops) == len(rows):
            return loops
        for listener in self._listeners:
            listener()
        # Asked again, since a damaged row may have used up a LIMIT.
        return await self._where(condition, *values)


def _loaded(loop_id: str, version: int, snapshot: bytes) -> Loop:
    if version > SNAPSHOT_VERSION:
        raise UserError(f"Loop {loop_id} was saved by a newer ralphbot and was left untouched. Upgrade ralphbot.")
    return decode(Loop, snapshot)
