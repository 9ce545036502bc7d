"""Numbered migrations. SQLite's `user_version` counts those that were applied."""

import fcntl
import sqlite3
from contextlib import closing
from pathlib import Path

from core.errors import UserError

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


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
