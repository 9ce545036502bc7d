"""File locks that say which process runs what. A lock ends with its process, however that ends."""

import asyncio
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class ProcessLock:
    """A named lock that one process holds at a time, with a FIFO through which others can wake the holder."""

    def __init__(self, home: Path, name: str) -> None:
        folder = home / "claims"
        folder.mkdir(parents=True, exist_ok=True)
        self._lock, self._fifo = folder / f"{name}.lock", folder / f"{name}.bell"
        self._held: int | None = None

    def take(self) -> bool:
        if self._held is None:
            descriptor = os.open(self._lock, os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
            self._held = descriptor
        return True

    def release(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None

    @contextmanager
    def listening(self, woken: asyncio.Event) -> Iterator[None]:
        """Sets `woken` whenever another process calls `wake_holder`."""
        with suppress(FileExistsError):
            os.mkfifo(self._fifo, 0o600)
        descriptor = os.open(self._fifo, os.O_RDWR | os.O_NONBLOCK)

        def answer() -> None:
            os.read(descriptor, 4096)
            woken.set()

        asyncio.get_running_loop().add_reader(descriptor, answer)
        try:
            yield
        finally:
            asyncio.get_running_loop().remove_reader(descriptor)
            os.close(descriptor)

    def wake_holder(self) -> None:
        """Tells the holder to look in the inbox. One that is not listening yet looks there when it starts."""
        with suppress(OSError):
            descriptor = os.open(self._fifo, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(descriptor, b".")
            finally:
                os.close(descriptor)
