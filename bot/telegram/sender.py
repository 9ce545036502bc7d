"""The Bot API calls that put something in a chat."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import structlog
from aiogram.methods import (
    EditMessageReplyMarkup,
    EditMessageText,
    SendDocument,
    SendMessage,
    SendPhoto,
    TelegramMethod,
)
from aiogram.types import FSInputFile, LinkPreviewOptions

from bot.telegram.address import Address
from bot.telegram.api import Api, Refused
from bot.telegram.buttons import keyboard
from bot.telegram.files import is_photo, safe_name
from bot.telegram.pacing import Pacer
from bot.telegram.render import Part
from core.messages import File

T = TypeVar("T")
log = structlog.get_logger()

_ABOUT_FORMATTING = re.compile(r"entit|can't parse|too long", re.IGNORECASE)


class Sender:
    """Each method makes one attempt. Whether to try again is the caller's choice."""

    def __init__(self, api: Api, pacer: Pacer) -> None:
        self.pacer = pacer
        self._timing = api.timing

    async def text(self, address: Address, part: Part, *, ring: bool) -> int:
        send = partial(
            SendMessage, chat_id=address.chat, message_thread_id=address.thread, disable_notification=not ring
        )
        return (await self._formatted(address, send, part)).message_id

    async def file(self, address: Address, file: File) -> int:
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

    async def edit(self, address: Address, message_id: int, part: Part) -> None:
        await self._formatted(address, partial(EditMessageText, chat_id=address.chat, message_id=message_id), part)

    async def remove_keyboard(self, address: Address, message_id: int) -> None:
        await self.pacer.call(address, EditMessageReplyMarkup(chat_id=address.chat, message_id=message_id))

    async def _formatted(self, address: Address, method: Callable[..., TelegramMethod[T]], part: Part) -> T:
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
