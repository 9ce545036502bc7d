"""The log in RALPH_HOME, one JSON object to a line. Several processes write it, which `logging` cannot rotate."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

MAX_BYTES = 10_000_000
OLDER_FILES = 4


class LogFile:
    """Appends to the log and rotates it, under a lock that all processes share."""

    def __init__(self, home: Path, max_bytes: int = MAX_BYTES) -> None:
        self.path = home / "logs" / "ralphbot.log"
        self._max_bytes = max_bytes
        self._files = [self.path, *(self.path.with_suffix(f".log.{age + 1}") for age in range(OLDER_FILES))]

    def append(self, line: str) -> None:
        """Appends a line. On a full disk the line is dropped, and the work goes on."""
        with suppress(OSError), self._locked(), self.path.open("ab") as file:
            file.write(f"{line}\n".encode())
            if file.tell() >= self._max_bytes:
                self._rotate()

    def erase(self, loop_id: str) -> None:
        # With no closing quote, since the ids of its child loops begin with its own.
        mark = f'"loop": "{loop_id}'.encode()
        with self._locked():
            for path in filter(Path.exists, self._files):
                if mark in (text := path.read_bytes()):
                    path.write_bytes(b"".join(line for line in text.splitlines(keepends=True) if mark not in line))

    def _rotate(self) -> None:
        for older, newer in pairwise(reversed(self._files)):
            with suppress(FileNotFoundError):
                newer.replace(older)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
