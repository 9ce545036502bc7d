"""Watches the engine, so that a transport can keep each loop's start message up to date."""

from collections.abc import Callable

from bot.chat.texts.progress import card
from core.loop.state import Loop
from core.messages import Message
from core.ports import LoopStore


class LiveCards:
    def __init__(self, loops: LoopStore) -> None:
        self._loops = loops
        self._activity: dict[str, tuple[int, str]] = {}
        self.on_change: Callable[[str], None] = lambda _loop_id: None

    def changed(self, loop: Loop) -> None:
        if loop.id in self._activity and self._activity[loop.id][0] != loop.job_number:
            del self._activity[loop.id]
        self.on_change(loop.id)

    def busy_with(self, loop: Loop, activity: str) -> None:
        self._activity[loop.id] = (loop.job_number, activity)
        self.on_change(loop.id)

    async def current(self, loop_id: str) -> tuple[str, Message] | None:
        loop = await self._loops.get(loop_id)
        return (loop.chat, card(loop, self._activity.get(loop_id, (0, ""))[1])) if loop else None
