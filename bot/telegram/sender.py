"""The Bot API calls that change a chat: sending, editing, reacting and deleting."""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import structlog
from aiogram import types
from aiogram.methods import (
    DeleteMessage,
    EditMessageReplyMarkup,
    EditMessageText,
    SendDocument,
    SendMessage,
    SendPhoto,
    SetMessageReaction,
    TelegramMethod,
)
from aiogram.types import FSInputFile, LinkPreviewOptions, ReactionTypeEmoji

from bot.telegram.address import ChatAddress
from bot.telegram.api import Api, ApiError, Delays, Refused
from bot.telegram.files import is_photo, safe_name
from bot.telegram.keyed_tasks import KeyedTasks
from bot.telegram.pacing import Pacer
from bot.telegram.render import RenderedPart, keyboard
from core.messages import File, Message
from storage.sqlite.outbox import Outbox

T = TypeVar("T")
log = structlog.get_logger()

_ABOUT_FORMATTING = re.compile(r"entit|can't parse|too long", re.IGNORECASE)

TRIES = 3

SEEN = ReactionTypeEmoji(emoji="👀")


class Sender:
    """Each method makes one attempt. Whether to try again is the caller's choice."""

    def __init__(self, api: Api, pacer: Pacer) -> None:
        self.pacer = pacer
        self._timing = api.timing

    async def text(self, address: ChatAddress, part: RenderedPart, *, ring: bool) -> int:
        send = partial(
            SendMessage, chat_id=address.chat, message_thread_id=address.thread, disable_notification=not ring
        )
        return (await self._formatted(address, send, part)).message_id

    async def file(self, address: ChatAddress, file: File) -> int:
        upload = FSInputFile(file.path, safe_name(file.name))
        to: dict[str, Any] = {
            "chat_id": address.chat,
            "message_thread_id": address.thread,
            "disable_notification": True,
        }
        send = partial(self.pacer.call, address, seconds=self._timing.transfer)
        if is_photo(file):
            try:
                return (await send(SendPhoto(photo=upload, **to))).message_id
            except Refused as refusal:
                log.info("Telegram refused a picture; sending it as a document", chat=address.chat, cause=str(refusal))
        return (await send(SendDocument(document=upload, **to))).message_id

    async def edit(self, address: ChatAddress, message_id: int, part: RenderedPart) -> None:
        await self._formatted(address, partial(EditMessageText, chat_id=address.chat, message_id=message_id), part)

    async def remove_keyboard(self, address: ChatAddress, message_id: int) -> None:
        await self.pacer.call(address, EditMessageReplyMarkup(chat_id=address.chat, message_id=message_id))

    async def _formatted(self, address: ChatAddress, method: Callable[..., TelegramMethod[T]], part: RenderedPart) -> T:
        common: dict[str, Any] = {
            "reply_markup": keyboard(part.buttons),
            "link_preview_options": LinkPreviewOptions(is_disabled=True),
        }
        try:
            return await self.pacer.call(address, method(text=part.html, parse_mode="HTML", **common))
        except Refused as refusal:
            if not _ABOUT_FORMATTING.search(str(refusal)):
                raise
            log.warning("Telegram refused the formatting; sending plain text", chat=address.chat, cause=str(refusal))
        return await self.pacer.call(address, method(text=part.plain, parse_mode=None, **common))


async def delete(pacer: Pacer, timing: Delays, chat: str, pieces: Sequence[types.Message]) -> bool:
    """Whether every piece of it is gone. It gives up on a long flood wait, which would hold up a /cancel."""
    deletions = (_delete_one(pacer, timing, ChatAddress.parse(chat), piece) for piece in pieces)
    try:
        return all(await asyncio.wait_for(asyncio.gather(*deletions), 2 * timing.request))
    except TimeoutError:
        return False


async def _delete_one(pacer: Pacer, timing: Delays, address: ChatAddress, piece: types.Message) -> bool:
    for failures in range(1, TRIES + 1):
        try:
            return await pacer.call(address, DeleteMessage(chat_id=piece.chat.id, message_id=piece.message_id))
        except ApiError as fault:
            if "message to delete not found" in str(fault):
                return True
            if isinstance(fault, Refused) or failures == TRIES:
                log.warning("Could not delete a message", chat=address.chat, cause=str(fault))
                break
        await asyncio.sleep(timing.backoff(failures))
    return False


class Reactions:
    """They have lanes of their own, so that a flood wait holds up nothing that comes in."""

    def __init__(self, api: Api, pacer: Pacer, outbox: Outbox) -> None:
        self._pacer = pacer
        self._outbox = outbox
        self._due: dict[str, deque[tuple[SetMessageReaction, Message | None]]] = {}
        self.lanes = KeyedTasks(self._drain, api)

    def add(self, chat: str, real_chat: int, message_id: int, otherwise: Message | None) -> None:
        reaction = SetMessageReaction(chat_id=real_chat, message_id=message_id, reaction=[SEEN])
        self._due.setdefault(chat, deque()).append((reaction, otherwise))
        self.lanes.wake(chat)

    async def _drain(self, chat: str) -> None:
        while due := self._due.get(chat):
            reaction, otherwise = due.popleft()
            try:
                await self._pacer.call(ChatAddress.parse(chat), reaction)
            except ApiError:
                if otherwise:
                    await self._outbox.add(chat, otherwise)
        self._due.pop(chat, None)
