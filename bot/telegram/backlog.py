"""One chat's updates that wait their turn, and the joining of what was sent as one: a paste, an album, forwards."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aiogram import types

from bot.telegram.api import Delays
from bot.telegram.reading import is_anothers, is_command, text_of
from bot.telegram.render import TEXT_UNITS, units

LONG_UNITS = 4000
PASTE_GAP_SECONDS = 2


@dataclass(frozen=True)
class PendingUpdate:
    receipt: int
    update: types.Update
    at: float = field(default_factory=time.monotonic)

    @property
    def text(self) -> str:
        message = self.update.message
        return text_of(message) if message else ""


class Backlog:
    def __init__(self, timing: Delays) -> None:
        self._timing = timing
        self._waiting: deque[PendingUpdate] = deque()
        self._grew = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, arrival: PendingUpdate) -> None:
        self._waiting.append(arrival)
        self._grew.set()

    async def take(self) -> list[PendingUpdate]:
        """The next update, with those that continue it."""
        pieces = [self._waiting.popleft()]
        while piece := await self._continuation(pieces[-1]):
            self._waiting.remove(piece)
            pieces.append(piece)
        return pieces

    async def until(self, wanted: Callable[[types.Update], Awaitable[bool]]) -> None:
        """Returns once such an update waits here. It keeps its place."""
        while True:
            self._grew.clear()
            if any([await wanted(arrival.update) for arrival in list(self._waiting)]):
                return
            await self._grew.wait()

    async def _continuation(self, last: PendingUpdate) -> PendingUpdate | None:
        message = last.update.message
        if message is None:
            return None
        patience = self._timing.album if message.media_group_id else self._timing.paste if _is_long(message) else 0
        with suppress(TimeoutError):
            async with asyncio.timeout(last.at + patience - time.monotonic()):
                while not (following := self._next_from(message.from_user)):
                    self._grew.clear()
                    await self._grew.wait()
                return following if _continues(message, following.update.message) else None
        return None

    def _next_from(self, user: types.User | None) -> PendingUpdate | None:
        for arrival in self._waiting:
            event = arrival.update.message or arrival.update.callback_query
            if user and event and event.from_user and event.from_user.id == user.id:
                return arrival
        return None


def joined_text(pieces: list[PendingUpdate]) -> str:
    """A full piece was cut in mid-word. A shorter one was cut at white space, which Telegram then trimmed."""
    texts = [piece.text for piece in pieces if piece.text]
    return "".join([*(text if units(text) >= TEXT_UNITS else text + "\n" for text in texts[:-1]), *texts[-1:]])


def _is_long(message: types.Message) -> bool:
    return units(message.text or message.caption or "") >= LONG_UNITS


def _continues(message: types.Message, following: types.Message | None) -> bool:
    """Judged by Telegram's dates, since everything sent while the bot was down arrives at once."""
    if following is None:
        return False
    if message.media_group_id and message.media_group_id == following.media_group_id:
        return True
    if (following.date - message.date).total_seconds() > PASTE_GAP_SECONDS:
        return False
    if is_anothers(message) and is_anothers(following):
        return True
    if not (_is_long(message) and following.text):
        return False
    return _is_long(following) or not is_command(following.text)
