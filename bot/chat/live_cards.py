"""Watches the engine, so that a transport can keep each loop's start message up to date."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bot.chat.texts.progress import card
from core.loop.state import Loop
from core.messages import Message
from core.ports import LoopStore, Watcher


@dataclass
class _RunningJob:
    """A running job's start and latest activity, which the loop's snapshot does not hold."""

    job_number: int
    worked_before: float = 0
    since: float = field(default_factory=time.monotonic)
    activity: str = ""


class LiveCards(Watcher):
    """Renders each loop's progress card, with the activity and the time of its running job."""

    def __init__(self, loops: LoopStore, tick_seconds: float = 60) -> None:
        self._loops = loops
        self._tick_seconds = tick_seconds
        self._running: dict[str, _RunningJob] = {}
        self._listeners: list[Callable[[str], None]] = []

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """Calls the listener with a loop's id whenever its card may have changed."""
        self._listeners.append(listener)

    def on_change(self, loop_id: str) -> None:
        for listener in self._listeners:
            listener(loop_id)

    def changed(self, loop: Loop) -> None:
        if loop.is_at_work:
            self._job_of(loop)
        else:
            self._running.pop(loop.id, None)
        self.on_change(loop.id)

    def busy_with(self, loop: Loop, activity: str) -> None:
        if not loop.is_child:
            self._job_of(loop).activity = activity
        elif job := self._running.get(loop.root_id):
            job.activity = f"step {loop.own_step}: {activity}"
        self.on_change(loop.root_id)

    async def current(self, loop_id: str) -> tuple[str, Message] | None:
        if (loop := await self._loops.get(loop_id)) is None:
            return None
        job = self._running.get(loop_id)
        if job is None or job.job_number != loop.job_number:
            return loop.chat, card(loop)
        worked = max(loop.worked_seconds, job.worked_before + time.monotonic() - job.since)
        return loop.chat, card(replace(loop, worked_seconds=worked), job.activity)

    def _job_of(self, loop: Loop) -> _RunningJob:
        job = self._running.get(loop.id)
        if job is None or job.job_number < loop.job_number:
            job = self._running[loop.id] = _RunningJob(loop.job_number, loop.worked_seconds)
            self._tick(loop.id, job)
        return job

    def _tick(self, loop_id: str, job: _RunningJob) -> None:
        """Refreshes the card's clock while the agent is silent."""
        if self._running.get(loop_id) is job:
            self.on_change(loop_id)
            asyncio.get_running_loop().call_later(self._tick_seconds, self._tick, loop_id, job)
