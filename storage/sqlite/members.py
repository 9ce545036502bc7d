"""The people who were let in by a link, and the links that are still unused."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from storage.sqlite.database import Database, Table

MemberRole = Literal["owner", "guest"]


@dataclass(frozen=True)
class Member:
    """A user who was let in by a link."""

    user: str
    name: str
    role: MemberRole


class PairedMembers:
    """Stores the members. `by_user` is a copy in memory, updated when a change is committed."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self.by_user: dict[str, Member] = {}
        self._listeners: list[Callable[[], None]] = []

    def listen(self, listener: Callable[[], None]) -> None:
        """Calls the listener after each commit that changes the members."""
        self._listeners.append(listener)

    async def load(self) -> None:
        self.by_user = await self._read()

    async def put(self, member: Member) -> None:
        """Adds or replaces a member. A new owner makes a guest of the one before."""
        async with self._db.transaction():
            if member.role == "owner":
                await self._db.write("UPDATE members SET role = 'guest'")
            await self._change("INSERT OR REPLACE INTO members VALUES (?, ?, ?)", member.user, member.name, member.role)

    async def remove(self, user: str) -> None:
        await self._change("DELETE FROM members WHERE user = ?", user)

    async def _change(self, sql: str, *values: object) -> None:
        async with self._db.transaction():
            await self._db.write(sql, *values)
            members = await self._read()
            self._db.after_commit(lambda: setattr(self, "by_user", members))
            for listener in self._listeners:
                self._db.after_commit(listener)

    async def _read(self) -> dict[str, Member]:
        rows = await self._db.rows("SELECT user, name, role FROM members ORDER BY rowid")
        return {user: Member(user, name, role) for user, name, role in rows}


class Invitations(Table):
    """Stores the digests of unused invitation codes, until they expire."""

    async def add(self, code: str, role: MemberRole, seconds: float) -> None:
        await self._db.write("INSERT INTO invitations VALUES (?, ?, ?)", _digest(code), role, time.time() + seconds)

    async def role_of(self, code: str) -> MemberRole | None:
        sql = "SELECT role FROM invitations WHERE digest = ? AND expires_at > ?"
        row = await self._db.row(sql, _digest(code), time.time())
        return row[0] if row else None

    async def withdraw(self, code: str) -> None:
        await self._db.write("DELETE FROM invitations WHERE digest = ? OR expires_at <= ?", _digest(code), time.time())

    async def withdraw_all(self) -> None:
        await self._db.write("DELETE FROM invitations")


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()
