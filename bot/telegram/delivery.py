"""From the outbox to Telegram: in order within a chat, each part recorded as it is sent."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from bot.telegram import notices
from bot.telegram.address import ChatAddress, is_telegram
from bot.telegram.api import Api, ChatMigrated, RateLimited, Refused, TemporaryError, Unauthorized
from bot.telegram.files import Spool, why_unsendable
from bot.telegram.keyed_tasks import KeyedTasks
from bot.telegram.render import RenderedPart, render
from bot.telegram.sender import Sender
from core.messages import File, Message
from storage.sqlite.database import despite_full_disk
from storage.sqlite.outbox import Outbox, Unsent

T = TypeVar("T")
log = structlog.get_logger()

RINGING = ("pause", "ending")
UPLOAD_TRIES = 3


class Delivery:
    def __init__(self, api: Api, sender: Sender, outbox: Outbox, spool: Spool) -> None:
        self._timing = api.timing
        self._sender = sender
        self._outbox = outbox
        self._spool = spool
        self._spent_keyboards: dict[str, set[int]] = {}
        self.waiting_since: dict[str, float] = {}
        """For each chat with something to send: when that came, or when its last part went out."""
        self.lanes = KeyedTasks(self._drain, api)

    async def load(self) -> None:
        self._outbox.listen(self._wake)
        for chat in await self._outbox.waiting_chats():
            self._wake(chat)

    def remove_keyboard(self, chat: str, message_id: int) -> None:
        self._spent_keyboards.setdefault(chat, set()).add(message_id)
        self._wake(chat)

    async def send_unrecorded(self, chat: str, message: Message) -> None:
        """For a short text that has to go out even if the outbox cannot be written."""
        if is_telegram(chat):
            with suppress(Refused):
                await self._insist(chat, partial(self._send, ChatAddress.parse(chat), render(message)[0], True))

    def _wake(self, chat: str) -> None:
        if is_telegram(chat):
            self.waiting_since.setdefault(chat, time.monotonic())
            self.lanes.wake(chat)

    async def _drain(self, chat: str) -> None:
        while unsent := await self._outbox.next_for(chat):
            self.waiting_since.setdefault(chat, time.monotonic())
            await self._deliver(chat, unsent)
        self.waiting_since.pop(chat, None)
        for message_id in self._spent_keyboards.pop(chat, ()):
            try:
                await self._insist(chat, partial(self._sender.remove_keyboard, ChatAddress.parse(chat), message_id))
            except Refused as refusal:
                log.debug("Telegram kept a keyboard", chat=chat, cause=str(refusal))

    async def _deliver(self, chat: str, unsent: Unsent) -> None:
        message = unsent.message
        parts: list[RenderedPart | File] = [*render(message), *message.files]
        delivered = True
        try:
            for number, part in list(enumerate(parts))[unsent.parts_sent :]:
                ring = number == 0 and message.role in RINGING
                message_id = await self._insist(chat, partial(self._send, ChatAddress.parse(chat), part, ring))
                await despite_full_disk(partial(self._outbox.part_sent, unsent.id, number, chat, message_id))
                self.waiting_since[chat] = time.monotonic()
        except Refused as refusal:
            log.error("Telegram refused a message for good", chat=chat, role=message.role, cause=str(refusal))
            delivered = False
        # Before the row is closed, so that a crash in between leaves no copy behind.
        for file in message.files:
            self._spool.discard(file)
        await self._outbox.close(unsent.id, delivered=delivered)

    async def _insist(self, chat: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """A send whose answer was lost is repeated: better twice than never."""
        failures = 0
        while True:
            try:
                return await attempt()
            except RateLimited:
                continue  # The pacer holds the chat for exactly as long as Telegram asked.
            except TemporaryError as fault:
                failures += 1
                log.warning("Could not send to Telegram; trying again", chat=chat, cause=str(fault))
                await asyncio.sleep(self._timing.backoff(failures))

    async def _send(self, address: ChatAddress, part: RenderedPart | File, ring: bool) -> int:
        try:
            return await self._send_part(address, part, ring)
        except ChatMigrated as moved:
            return await self._send_part(ChatAddress(moved.chat), part, ring)

    async def _send_part(self, address: ChatAddress, part: RenderedPart | File, ring: bool) -> int:
        if isinstance(part, RenderedPart):
            return await self._sender.text(address, part, ring=ring)
        if reason := why_unsendable(part):
            return await self._say(address, notices.not_sent(part.name, reason))
        try:
            return await self._upload(address, part)
        except ChatMigrated:
            raise
        except Refused as refusal:
            return await self._say(address, notices.not_sent(part.name, f"Telegram refused it ({refusal})"))

    async def _upload(self, address: ChatAddress, file: File) -> int:
        """A file that keeps failing must not block its chat. In an outage the notice fails too, and the file stays."""
        failures = 0
        while True:
            try:
                return await self._sender.file(address, file)
            except (RateLimited, Unauthorized):
                raise
            except TemporaryError as fault:
                if (failures := failures + 1) == UPLOAD_TRIES:
                    reason = f"the upload failed {failures} times ({fault})"
                    return await self._say(address, notices.not_sent(file.name, reason))
            await asyncio.sleep(self._timing.backoff(failures))

    async def _say(self, address: ChatAddress, notice: Message) -> int:
        return await self._sender.text(address, render(notice)[0], ring=False)
