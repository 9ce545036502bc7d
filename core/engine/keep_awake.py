"""Keeps a Mac from falling asleep while a loop runs."""

import os
import sys
from contextlib import suppress
from subprocess import DEVNULL, Popen

from core.loop.state import Loop
from core.ports import Watcher

_CAFFEINATE = "/usr/bin/caffeinate" if sys.platform == "darwin" else None


class KeepAwake(Watcher):
    """Runs `caffeinate` while any loop has a job. With `-w` it ends with this process, however that ends."""

    def __init__(self, program: str | None = _CAFFEINATE) -> None:
        self._program = program
        self._running: dict[str, bool] = {}
        self._process: Popen[bytes] | None = None

    def changed(self, loop: Loop) -> None:
        self._running[loop.id] = loop.job is not None
        if loop.ended:
            del self._running[loop.id]
        if any(self._running.values()):
            self._start()
        else:
            self._stop()

    def busy_with(self, loop: Loop, activity: str) -> None:
        """Notices a loop that was resumed after a restart. For a known loop, the snapshot may be old."""
        if loop.id not in self._running:
            self.changed(loop)

    def _start(self) -> None:
        if self._program and (self._process is None or self._process.poll() is not None):
            command = [self._program, "-i", "-w", str(os.getpid())]
            with suppress(OSError):  # Sleep only delays a loop.
                self._process = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env={})

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
