"""The one connection, its transactions and migrations, and the encryption of what must not be readable in it."""

import asyncio
import errno
import fcntl
import os
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiosqlite

from core.errors import UserError
from core.tasks import finish_despite_cancellation

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


BUSY_SECONDS = 30
FULL_RETRY_SECONDS = 1

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_FILE = "secrets.key"


def migrate(path: Path, busy_seconds: float) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.with_suffix(".migrating").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.touch(mode=0o600)
        applied = _applied(path, busy_seconds)
        if applied > len(MIGRATIONS):
            raise UserError(
                f"The database {path} was written by a newer ralphbot (format {applied}; this one reads up to "
                f"{len(MIGRATIONS)}) and was left untouched. Upgrade ralphbot, or set another RALPH_HOME."
            )
        with closing(sqlite3.connect(path, timeout=busy_seconds, isolation_level=None)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            for number, script in enumerate(MIGRATIONS[applied:], applied + 1):
                connection.executescript(f"BEGIN; {script.read_text('utf-8')}; PRAGMA user_version = {number}; COMMIT;")


def _applied(path: Path, busy_seconds: float) -> int:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=busy_seconds)) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


async def despite_full_disk(attempt: Callable[[], Awaitable[object]]) -> None:
    """Retries for as long as the disk is full. Never call it inside a transaction."""
    while True:
        try:
            await attempt()
            return
        except Exception as error:
            if not is_disk_full(error):
                raise
        await asyncio.sleep(FULL_RETRY_SECONDS)


class Cipher:
    """Encrypts and decrypts text with the home's key file, which it creates on first use."""

    def __init__(self, folder: Path) -> None:
        self.key_file = folder / KEY_FILE

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str | None:
        """Decrypts a text, or returns None if it was encrypted under another key."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            return None

    def check_key(self) -> None:
        _ = self._fernet

    @cached_property
    def _fernet(self) -> "Fernet":
        from cryptography.fernet import Fernet

        try:
            if not self.key_file.exists():
                _create_key_file(self.key_file, Fernet.generate_key())
            if self.key_file.stat().st_mode & 0o077:
                self.key_file.chmod(0o600)
            return Fernet(self.key_file.read_bytes())
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged"
            raise UserError(
                f"Cannot use the key {self.key_file}: {cause}. Restore it, or delete it and give each secret again."
            ) from None


def _create_key_file(path: Path, key: bytes) -> None:
    """Creates the key file atomically. Of two processes, the first one wins."""
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
        draft.write(key)
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)


class Database:
    """The SQLite connection that all coroutines share. Each holds its lock from first statement to commit.

    What may wait for the disk or for another process runs in SQLite's thread. A statement inside a transaction waits
    for neither, and runs at once: the trip to that thread would take ten times as long, while every chat is held up.
    """

    def __init__(self, connection: aiosqlite.Connection, cipher: Cipher) -> None:
        self.cipher = cipher
        self._connection = connection
        self._lock = asyncio.Lock()
        self._holder: asyncio.Task[Any] | None = None
        self._direct: sqlite3.Connection
        self._after_commit: list[Callable[[], None]] = []

    @classmethod
    @asynccontextmanager
    async def open(cls, path: Path) -> AsyncIterator["Database"]:
        try:
            await asyncio.to_thread(migrate, path, BUSY_SECONDS)
        except (sqlite3.Error, OSError) as error:
            raise UserError(f"Cannot open the database {path}: {error}. Mend it, or set another RALPH_HOME.") from None
        connecting = aiosqlite.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        async with connecting as connection:
            await connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")
            yield cls(connection, Cipher(path.parent))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Opens a transaction, or joins the one that this task has open."""
        if self._holder is asyncio.current_task():
            yield
            return
        async with self._lock:
            self._holder = asyncio.current_task()
            self._after_commit = []
            try:
                self._direct = (await self._connection.execute("BEGIN IMMEDIATE")).connection
                yield
                # SQLite's thread finishes a commit whether or not its caller is cancelled.
                await finish_despite_cancellation(self._commit())
            except BaseException:
                await finish_despite_cancellation(self._connection.rollback())
                raise
            finally:
                self._holder = None

    async def _commit(self) -> None:
        await self._connection.commit()
        for callback in self._after_commit:
            callback()

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Calls back once the current transaction is on disk, and never if it is rolled back."""
        self._after_commit.append(callback)

    async def rows(self, sql: str, *values: object) -> list[Any]:
        if self._holder is asyncio.current_task():
            return self._direct.execute(sql, values).fetchall()
        async with self._lock:
            return list(await self._connection.execute_fetchall(sql, values))

    async def row(self, sql: str, *values: object) -> Any:
        return next(iter(await self.rows(sql, *values)), None)

    async def write(self, sql: str, *values: object) -> list[Any]:
        """Runs a statement. Outside a transaction, it is on disk when this returns."""
        return await self.rows(sql, *values)


class Table:
    """The base of the classes that read and write the database's tables."""

    def __init__(self, database: Database) -> None:
        self._db = database
