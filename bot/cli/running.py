"""How a command's coroutine is run and ended."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from core.tasks import cancel_once

INTERRUPTED = 130


def finish(work: Coroutine[Any, Any, int], *, when_stopped: int = INTERRUPTED) -> NoReturn:
    """Exit with its code. Ctrl-C, SIGTERM and a closed terminal cancel it once, and let it clean up."""

    async def main() -> int:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, cancel_once, task)
        try:
            return await task
        except asyncio.CancelledError:
            _exit_now(when_stopped)

    _watch_children_without_threads()
    raise SystemExit(asyncio.run(main()))


def _watch_children_without_threads() -> None:
    """As Python does by itself from 3.12 on. Before, it starts a thread for every process."""
    if sys.version_info < (3, 12) and sys.platform == "linux":
        with suppress(OSError, AttributeError):
            os.close(os.pidfd_open(os.getpid()))
            asyncio.set_child_watcher(asyncio.PidfdChildWatcher())


def _exit_now(code: int) -> NoReturn:
    """An ordinary exit waits for every thread, and an import or a transcription takes many seconds."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
