"""Whether the disks have room for work."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import structlog

log = structlog.get_logger()

# Work stops before the very end, so that the database can still take a /cancel.
MIN_BYTES = 16 * 1024 * 1024
MIN_FILES = 100
# A disk does not report that it has room again, so it is polled, but only while it is full.
POLL_INTERVAL = 1


class DiskSpace:
    """Checks the free space under some folders, and lets work wait until there is enough."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self.least_bytes = MIN_BYTES
        self.ran_out = asyncio.Event()
        """Set from when something has to wait until there is room again."""

    def shortage(self) -> str:
        """A sentence that names the full disk, or empty if there is room."""
        if full := next(filter(self._is_full, self._folders), None):
            return f"The disk that holds {full} is full. Free some space there, and work goes on by itself."
        return ""

    async def wait(self) -> None:
        while shortage := self.shortage():
            if not self.ran_out.is_set():
                log.error(shortage)
                self.ran_out.set()
            await asyncio.sleep(POLL_INTERVAL)
        if self.ran_out.is_set():
            log.info("The disk has room again")
            self.ran_out.clear()

    def _is_full(self, folder: Path) -> bool:
        with suppress(OSError):
            disk = os.statvfs(folder)
            # A file system that does not count one or the other gives a total of 0.
            no_bytes = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < self.least_bytes
            return no_bytes or (disk.f_files > 0 and disk.f_favail < MIN_FILES)
        return False
