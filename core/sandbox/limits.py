"""Caps on a command and all that it starts, kept by looking at it now and then.

Resource limits cannot do this. Node, Chromium, Go and the JVM reserve far more address space than they use, and the
limit on processes counts all of a user's and does not bind root.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.sandbox.process import Process

if TYPE_CHECKING:
    import psutil

SECONDS_BETWEEN_LOOKS = 1.0


@dataclass(frozen=True)
class ResourceLimits:
    """Sizes are in bytes. Zero means no limit."""

    memory: int = 0
    processes: int = 0
    output: int = 0


class ResourceMonitor:
    """One look serves every command under way, and a command that ends before it costs nothing."""

    def __init__(self, caps: ResourceLimits) -> None:
        self._caps = caps
        self._watched: set[Process] = set()
        self._rounds: asyncio.Task[None] | None = None

    @contextmanager
    def watching(self, process: Process) -> Iterator[None]:
        """A process that passes a cap is killed, and its `breach` says why."""
        self._watched.add(process)
        if not self._rounds and self._caps != ResourceLimits():
            self._rounds = asyncio.create_task(self._make_rounds())
        try:
            yield
        finally:
            self._watched.remove(process)
            if self._rounds and not self._watched:
                self._rounds.cancel()
                self._rounds = None

    async def _make_rounds(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            for process, breach in (await asyncio.to_thread(self._look, [*self._watched])).items():
                if breach and process.returncode is None:
                    process.breach = f"ralphbot ended it: {breach}. Make do with less, or have that setting raised."
                    process.kill()

    def _look(self, processes: Sequence[Process]) -> dict[Process, str]:
        children = _children_by_parent()
        return {process: self._breach(process, _descendants(process.pid, children)) for process in processes}

    def _breach(self, process: Process, tree: Sequence["psutil.Process"]) -> str:
        caps = self._caps
        if 0 < caps.output < process.printed:
            return f"it printed more than {_megabytes(caps.output)} (RALPH_MAX_OUTPUT)"
        if 0 < caps.processes < len(tree):
            return f"it ran more than {caps.processes:,} processes at once (RALPH_MAX_PROCESSES)"
        # The first sum is quick, but counts a shared page once for each process that has it.
        if 0 < caps.memory < sum(map(_resident, tree)) and caps.memory < sum(map(_own_share, tree)):
            return f"it used more than {_megabytes(caps.memory)} of memory (RALPH_MAX_MEMORY)"
        return ""


def _children_by_parent() -> dict[int, list["psutil.Process"]]:
    import psutil

    children = defaultdict(list)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            children[process.ppid()].append(process)
    return children


def _descendants(pid: int, children: dict[int, list["psutil.Process"]]) -> list["psutil.Process"]:
    tree = children.pop(pid, [])
    for member in tree:
        tree += children.pop(member.pid, [])
    return tree


def _resident(process: "psutil.Process") -> int:
    import psutil

    with suppress(psutil.Error, OSError):
        return process.memory_info().rss
    return 0


def _own_share(process: "psutil.Process") -> int:
    import psutil

    with suppress(psutil.Error, OSError):
        memory = process.memory_full_info()
        return getattr(memory, "pss", memory.uss)
    return _resident(process)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
