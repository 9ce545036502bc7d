"""Limits on a command and all that it starts, enforced by polling.

The kernel's rlimits cannot do this. Node, Chromium, Go and the JVM reserve far more address space than they use, and
the limit on processes counts all of a user's and does not bind root.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from core.sandbox.process import Process
from core.sandbox.process_table import Entry, own_share, process_table

POLL_INTERVAL = 1.0


@dataclass(frozen=True)
class ResourceLimits:
    """The most memory, processes and output that a command may have. Sizes are bytes, and 0 is no limit."""

    memory: int = 0
    processes: int = 0
    output: int = 0


class ResourceMonitor:
    """Kills the commands that pass a resource limit. One poll serves all that are running."""

    def __init__(self, caps: ResourceLimits) -> None:
        self._limits = caps
        self._watched: set[Process] = set()
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def watching(self, process: Process) -> Iterator[None]:
        """Watches a process. If it passes a limit it is killed, and its `breach` says why."""
        self._watched.add(process)
        if not self._polling and self._limits != ResourceLimits():
            self._polling = asyncio.create_task(self._poll())
        try:
            yield
        finally:
            self._watched.remove(process)
            if self._polling and not self._watched:
                self._polling.cancel()
                self._polling = None

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            for process, breach in (await asyncio.to_thread(self._breaches, [*self._watched])).items():
                if breach and process.returncode is None:
                    process.breach = f"ralphbot ended it: {breach}. Make do with less, or have that setting raised."
                    process.kill()

    def _breaches(self, processes: Sequence[Process]) -> dict[Process, str]:
        children = defaultdict(list)
        for entry in process_table():
            children[entry.parent].append(entry)
        return {process: self._breach(process, _descendants(process.pid, children)) for process in processes}

    def _breach(self, process: Process, tree: Sequence[Entry]) -> str:
        limits = self._limits
        if 0 < limits.output < process.printed:
            return f"it printed more than {_megabytes(limits.output)} (RALPH_MAX_OUTPUT)"
        if 0 < limits.processes < len(tree):
            return f"it ran more than {limits.processes:,} processes at once (RALPH_MAX_PROCESSES)"
        # The first sum is quick, but counts a shared page once for each process that has it.
        if 0 < limits.memory < sum(entry.resident for entry in tree) and limits.memory < sum(map(own_share, tree)):
            return f"it used more than {_megabytes(limits.memory)} of memory (RALPH_MAX_MEMORY)"
        return ""


def _descendants(pid: int, children: dict[int, list[Entry]]) -> list[Entry]:
    tree = children.pop(pid, [])
    for member in tree:
        tree += children.pop(member.pid, [])
    return tree


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
