"""Keeps a Mac from falling asleep while a loop runs."""

import os
import subprocess
import sys
from contextlib import suppress

from core.loop.state import Loop

_CAFFEINATE = "/usr/bin/caffeinate" if sys.platform == "darwin" else None


class KeepAwake:
    """A `Watcher`. With `-w`, caffeinate ends with this process, however that ends."""

    def __init__(self, program: str | None = _CAFFEINATE) -> None:
        self._program = program
        self._running: dict[str, bool] = {}
        self._holder: subprocess.Popen[bytes] | None = None

    def changed(self, loop: Loop) -> None:
        self._running[loop.id] = loop.job is not None
        if loop.ended:
            del self._running[loop.id]
        if any(self._running.values()):
            self._hold()
        else:
            self._release()

    def busy_with(self, loop: Loop, activity: str) -> None:
        """The first sign of a loop that was taken up after a restart. Of a known loop, this may be an old snapshot."""
        if loop.id not in self._running:
            self.changed(loop)

    def _hold(self) -> None:
        if self._program and (self._holder is None or self._holder.poll() is not None):
            command, nothing = [self._program, "-i", "-w", str(os.getpid())], subprocess.DEVNULL
            with suppress(OSError):  # Sleep only delays a loop.
                self._holder = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, env={})

    def _release(self) -> None:
        if self._holder:
            self._holder.kill()
            self._holder.wait()
            self._holder = None
