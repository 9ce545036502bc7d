"""Numbering invoices. A number and its text are committed together, and the file is made from that afterwards."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from core.actions.invoices.invoice import final_text
from core.disk import sync
from core.workspace.files import write_inside

_TABLE = """
    CREATE TABLE IF NOT EXISTS invoices (
        number INTEGER PRIMARY KEY, day TEXT, draft TEXT, text TEXT, filed INTEGER DEFAULT 0, UNIQUE (draft, text)
    )
"""
_FILE_NAME = re.compile(r"INV-(\d{1,12})\.md", re.IGNORECASE)


@dataclass(frozen=True)
class Ledger:
    database: Path
    folder: Path

    def enter(self, draft: str, text: str) -> tuple[str, str]:
        """Its number and final text. The same draft gets the same again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._transaction() as book:
            (last,) = book.execute("SELECT coalesce(max(number), 0) FROM invoices").fetchone()
            entry = (max(last, self._last_filed()) + 1, date.today().isoformat(), draft, text)
            book.execute("INSERT OR IGNORE INTO invoices (number, day, draft, text) VALUES (?, ?, ?, ?)", entry)
            number, day = book.execute(
                "SELECT number, day FROM invoices WHERE draft=? AND text=?", entry[2:]
            ).fetchone()
        return _named(number), final_text(text, _named(number), day)

    def file(self) -> None:
        """Writes each invoice that has no file yet, be it from before a crash."""
        with self._transaction() as book:
            for number, day, text in book.execute("SELECT number, day, text FROM invoices WHERE NOT filed").fetchall():
                file = self.folder / f"{_named(number)}.md"
                write_inside(self.folder, file.name, final_text(text, file.stem, day).encode())
                file.chmod(0o444)
                sync(file, self.folder)
            book.execute("UPDATE invoices SET filed = 1 WHERE NOT filed")

    def number_of(self, draft: str) -> str | None:
        if not self.database.exists():
            return None
        with self._transaction() as book:
            (number,) = book.execute("SELECT max(number) FROM invoices WHERE draft=?", (draft,)).fetchone()
        return _named(number) if number else None

    def _last_filed(self) -> int:
        """The folder may be older than the database."""
        names = (_FILE_NAME.fullmatch(file.name) for file in self.folder.iterdir())
        return max((int(name[1]) for name in names if name), default=0)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.database, timeout=60, isolation_level=None)) as book, book:
            book.execute("PRAGMA synchronous = EXTRA")
            book.execute("BEGIN IMMEDIATE")
            book.execute(_TABLE)
            yield book


def _named(number: int) -> str:
    return f"INV-{number:04}"
