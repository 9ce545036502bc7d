"""One alarm, set for whichever paused loop comes due first."""

import asyncio
import time

from bot.services import Services
from core.loop.events import TimerFired
from core.loop.state import Loop


class Reminders:
    def __init__(self, services: Services, chats: str) -> None:
        """`chats` is a GLOB pattern for those that this process serves."""
        self._services, self._chats = services, chats
        self._stirred = asyncio.Event()
        self._set_for: float | None = None
        services.engine.watchers.append(self)

    def changed(self, loop: Loop) -> None:
        if loop.due_at and (self._set_for is None or loop.due_at < self._set_for):
            self._stirred.set()

    def busy_with(self, loop: Loop, activity: str) -> None:
        pass

    async def run(self) -> None:
        await self._services.timers.keep_ringing(self.ring, self._stirred)

    async def ring(self) -> float | None:
        """Tells the loops that have come due, and returns the time of the next."""
        self._set_for = None
        while (loop := await self._services.store.loops.next_due(self._chats)) and loop.due_at:
            if loop.due_at > time.time():
                self._set_for = loop.due_at
                break
            await self._services.engine.record(loop.id, TimerFired())
        return self._set_for
