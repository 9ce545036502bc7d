"""Watches the engine, so that a transport can keep each loop's start message up to date."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bot.chat.texts.progress import card
from core.loop.state import Loop
from core.messages import Message
from core.ports import LoopStore


@dataclass
class _UnderWay:
    """What the loop's snapshot will know of a job only when it has ended."""

    job_number: int
    since: float = field(default_factory=time.monotonic)
    activity: str = ""


class LiveCards:
    def __init__(self, loops: LoopStore, tick_seconds: float = 60) -> None:
        self._loops, self._tick_seconds = loops, tick_seconds
        self._under_way: dict[str, _UnderWay] = {}
        self.on_change: Callable[[str], None] = lambda _loop_id: None

    def changed(self, loop: Loop) -> None:
        if loop.state == "running":
            self._job_of(loop)
        else:
            self._under_way.pop(loop.id, None)
        self.on_change(loop.id)

    def busy_with(self, loop: Loop, activity: str) -> None:
        self._job_of(loop).activity = activity
        self.on_change(loop.id)

    async def current(self, loop_id: str) -> tuple[str, Message] | None:
        if (loop := await self._loops.get(loop_id)) is None:
            return None
        job = self._under_way.get(loop_id)
        if job is None or job.job_number != loop.job_number:
            return loop.chat, card(loop)
        worked = loop.worked_seconds + time.monotonic() - job.since
        return loop.chat, card(replace(loop, worked_seconds=worked), job.activity)

    def _job_of(self, loop: Loop) -> _UnderWay:
        job = self._under_way.get(loop.id)
        if job is None or job.job_number < loop.job_number:
            job = self._under_way[loop.id] = _UnderWay(loop.job_number)
            self._tick(loop.id, job)
        return job

    def _tick(self, loop_id: str, job: _UnderWay) -> None:
        """The clock moves on while an agent is silent."""
        if self._under_way.get(loop_id) is job:
            self.on_change(loop_id)
            asyncio.get_running_loop().call_later(self._tick_seconds, self._tick, loop_id, job)
