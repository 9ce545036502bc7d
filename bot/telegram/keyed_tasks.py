"""Work that is serial for one key and concurrent across keys."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from bot.telegram.api import Api

log = structlog.get_logger()


class KeyedTasks:
    """Runs `job(key)` after each `wake(key)`, one at a time for a key. Wakes during a run make one more run."""

    def __init__(self, job: Callable[[str], Awaitable[None]], api: Api) -> None:
        self._job = job
        self._api = api
        self._woken: set[str] = set()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None

    def wake(self, key: str) -> None:
        self._woken.add(key)
        if self._group and key not in self._tasks:
            self._tasks[key] = self._group.create_task(self._work(key))

    def take_wake(self, key: str) -> bool:
        """Consumes a pending wake, for a job that serves new wakes without returning."""
        woken = key in self._woken
        self._woken.discard(key)
        return woken

    def busy(self, key: str) -> bool:
        return key in self._tasks

    async def finished(self, key: str) -> None:
        if task := self._tasks.get(key):
            await asyncio.wait([task])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            try:
                for key in list(self._woken):
                    self.wake(key)
                await asyncio.Future()
            finally:
                self._group = None

    async def _work(self, key: str) -> None:
        failures = 0
        try:
            while self.take_wake(key):
                try:
                    await self._job(key)
                    failures = 0
                except Exception as error:
                    failures += 1
                    log.error("Telegram work failed and will be tried again", key=key, error=self._api.trace(error))
                    self._woken.add(key)
                    await asyncio.sleep(self._api.timing.backoff(failures))
        finally:
            del self._tasks[key]
