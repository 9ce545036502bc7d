"""Keeps the calls to a chat within Telegram's flood limits."""

import asyncio
import sqlite3
import time
from collections import deque
from contextlib import suppress
from typing import TypeVar

import structlog
from aiogram.methods import TelegramMethod

from bot.telegram.address import ChatAddress
from bot.telegram.api import Api, RateLimited
from storage.sqlite.outbox import Outbox

T = TypeVar("T")
log = structlog.get_logger()


class Window:
    """At most `limit` calls in any `seconds`, however bunched."""

    def __init__(self, limit: int, seconds: float) -> None:
        self.lock = asyncio.Lock()
        self._limit = limit
        self._seconds = seconds
        self._calls: deque[float] = deque(maxlen=limit)
        self._held_until = 0.0

    def opens_at(self, share: float = 1) -> float:
        """When a caller that may fill only this share of the window gets its turn."""
        allowed = int(self._limit * share)
        return max(self._held_until, self._calls[-allowed] + self._seconds if len(self._calls) >= allowed else 0)

    def record(self, now: float) -> None:
        self._calls.append(now)

    def hold(self, until: float) -> None:
        self._held_until = until


class Pacer:
    """The topics of a forum share their chat's limit. Locks are first come, first served, which keeps chats fair."""

    def __init__(self, api: Api, outbox: Outbox) -> None:
        self._api = api
        self._outbox = outbox
        self._overall = Window(30, 1)
        self._spare = Window(1, 1 / 15)
        self._chats: dict[int, Window] = {}

    async def load(self) -> None:
        for chat, until in (await self._outbox.holds(time.time())).items():
            self._window(ChatAddress(chat)).hold(time.monotonic() + until - time.time())

    async def spare_turn(self) -> None:
        """Calls that can wait, such as edits, come one by one, and leave room for a burst of messages."""
        async with self._spare.lock:
            await _opening(self._spare)
            await _opening(self._overall, share=0.5)
            self._spare.record(time.monotonic())

    def wait_for_spare(self, address: ChatAddress) -> float:
        """Seconds until the chat itself has such room."""
        return self._window(address).opens_at(0.5) - time.monotonic()

    async def call(self, address: ChatAddress, method: TelegramMethod[T], seconds: int | None = None) -> T:
        window = self._window(address)
        async with window.lock:
            await _opening(window)
            async with self._overall.lock:
                await _opening(self._overall)
                self._overall.record(time.monotonic())
            window.record(time.monotonic())
            try:
                return await self._api.call(method, seconds)
            except RateLimited as flood:
                log.warning("Telegram asks for a wait", chat=address.chat, seconds=flood.seconds)
                window.hold(time.monotonic() + flood.seconds)
                with suppress(sqlite3.Error):  # It is then kept until a restart.
                    await self._outbox.hold(address.chat, time.time() + flood.seconds)
                raise

    def _window(self, address: ChatAddress) -> Window:
        if address.chat not in self._chats:
            self._chats[address.chat] = Window(20, 60 if address.is_group else 20)
        return self._chats[address.chat]


async def _opening(window: Window, share: float = 1) -> None:
    while (delay := window.opens_at(share) - time.monotonic()) > 0:
        await asyncio.sleep(delay)
