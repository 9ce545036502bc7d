"""Tells each chat whose loop waits for room on the disk. The outbox is on that disk, so this does without it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from bot.chat.texts.spans import bold, lines, message, quoted
from core.engine.disk_space import POLL_INTERVAL, DiskSpace
from core.messages import Message
from core.ports import LoopStore


def no_room(shortage: str) -> Message:
    return message(lines(["⏸️ ", bold("Ralph Loop paused")], quoted(shortage)), role="pause")


async def announce_shortages(
    disk_space: DiskSpace, loops: LoopStore, send: Callable[[str, Message], Coroutine[Any, Any, None]]
) -> None:
    """Once a chat and shortage."""
    async with asyncio.TaskGroup() as sending:
        while True:
            await disk_space.ran_out.wait()
            told: set[str] = set()
            while shortage := disk_space.shortage():
                for chat in {loop.chat for loop in await loops.unsettled() if loop.state == "running"} - told:
                    told.add(chat)
                    sending.create_task(send(chat, no_room(shortage)))
                await asyncio.sleep(POLL_INTERVAL)
            await disk_space.wait()
