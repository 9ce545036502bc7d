"""Notices when the wall clock is set. Linux reports that, and elsewhere the clock is polled."""

import asyncio
import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

POLL_INTERVAL = 10
_ABSOLUTE_TIME, _CANCEL_ON_SET = 1, 2


class ClockChanges:
    """Calls its listeners whenever the clock may have been set. One watch serves them all."""

    def __init__(self) -> None:
        self.listeners: set[Callable[[], None]] = set()
        self._watch = ExitStack()

    @contextmanager
    def calling(self, listener: Callable[[], None]) -> Iterator[None]:
        if not self.listeners:
            self._start_watching()
        self.listeners.add(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)
            if not self.listeners:
                self._watch.close()

    def _start_watching(self) -> None:
        loop = asyncio.get_running_loop()
        if (timer := _kernel_timer()) is None:
            self._watch.callback(loop.call_later(POLL_INTERVAL, self._changed).cancel)
        else:
            self._watch.callback(os.close, timer)
            loop.add_reader(timer, self._changed)
            self._watch.callback(loop.remove_reader, timer)

    def _changed(self) -> None:
        self._watch.close()
        self._start_watching()
        for listener in self.listeners:
            listener()


def _kernel_timer() -> int | None:
    """A timerfd that never expires, and becomes readable when the clock is set or the machine wakes from sleep."""
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)  # `os` has timerfd only from Python 3.13 on.
    if (timer := int(libc.timerfd_create(time.CLOCK_REALTIME, os.O_CLOEXEC))) < 0:
        return None
    never = (ctypes.c_long * 4)(0, 0, sys.maxsize, 0)
    if libc.timerfd_settime(timer, _ABSOLUTE_TIME | _CANCEL_ON_SET, never, None) < 0:
        os.close(timer)
        return None
    return timer
