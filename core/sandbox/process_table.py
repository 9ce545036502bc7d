"""The machine's processes, with their parents and their memory."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_PARENT_FIELD, _RESIDENT_PAGES_FIELD = 1, 21
"""Places in /proc/PID/stat, counted from the end of the process's name."""


class Entry(NamedTuple):
    """A process, with its resident memory in bytes."""

    pid: int
    parent: int
    resident: int


def process_table() -> Iterator[Entry]:
    """Every process that can be read. On Linux psutil takes four times as long, and competes with the event loop."""
    return _from_proc() if sys.platform == "linux" else _from_psutil()


def own_share(entry: Entry) -> int:
    """The process's memory, with each shared page divided among those who have it."""
    import psutil

    with suppress(psutil.Error, OSError):
        memory = psutil.Process(entry.pid).memory_full_info()
        return int(getattr(memory, "pss", memory.uss))
    return entry.resident if psutil.pid_exists(entry.pid) else 0


def _from_proc() -> Iterator[Entry]:
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):
            descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
            try:
                fields = os.read(descriptor, 4096).rpartition(b")")[2].split()
            finally:
                os.close(descriptor)
            yield Entry(int(pid), int(fields[_PARENT_FIELD]), int(fields[_RESIDENT_PAGES_FIELD]) * mmap.PAGESIZE)


def _from_psutil() -> Iterator[Entry]:
    import psutil

    for process in psutil.process_iter(["ppid", "memory_info"]):
        memory = process.info["memory_info"]
        yield Entry(process.pid, process.info["ppid"] or 0, memory.rss if memory else 0)
