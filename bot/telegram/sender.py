"""The Bot API calls that change a chat (send, edit, react, delete), kept within Telegram's flood limits."""

import asyncio
import re
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import structlog
from aiogram import methods, types
from aiogram.methods import TelegramMethod
from aiogram.types import FSInputFile, LinkPreviewOptions, ReactionTypeEmoji

from bot.telegram.address import ChatAddress
from bot.telegram.api import Api, ApiError, Delays, RateLimited, Refused
from bot.telegram.files import is_photo, safe_name
from bot.telegram.keyed_tasks import KeyedTasks
from bot.telegram.render import RenderedPart, keyboard
from core.messages import File, Message
from storage.sqlite.outbox import Outbox

T = TypeVar("T")
log = structlog.get_logger()

_ABOUT_FORMATTING = re.compile(r"entit|can't parse|too long", re.IGNORECASE)
DELETE_TRIES = 3
SEEN = ReactionTypeEmoji(emoji="👀")


# Of an answer, only the message's id is read. To build the model of a whole one holds up every chat for 0.1 s.
class SendMessage(methods.SendMessage):
    __returning__ = types.MessageId  # type: ignore[assignment]


class SendPhoto(methods.SendPhoto):
    __returning__ = types.MessageId  # type: ignore[assignment]


class SendDocument(methods.SendDocument):
    __returning__ = types.MessageId  # type: ignore[assignment]


class EditMessageText(methods.EditMessageText):
    __returning__ = object  # type: ignore[assignment]


class EditMessageReplyMarkup(methods.EditMessageReplyMarkup):
    __returning__ = object  # type: ignore[assignment]


class Window:
    """A sliding-window rate limit: at most `limit` calls in any `seconds`."""

    def __init__(self, limit: int, seconds: float) -> None:
        self.lock = asyncio.Lock()
        self._limit = limit
        self._seconds = seconds
        self._calls: deque[float] = deque(maxlen=limit)
        self._held_until = 0.0

    def opens_at(self, share: float = 1) -> float:
        """When the next call is allowed, for a caller that may fill only this share of the window."""
        allowed = int(self._limit * share)
        return max(self._held_until, self._calls[-allowed] + self._seconds if len(self._calls) >= allowed else 0)

    def record(self, now: float) -> None:
        self._calls.append(now)

    def hold(self, until: float) -> None:
        self._held_until = until


class Pacer:
    """Delays calls to fit the overall and the per-chat rate limits, first come, first served. Topics share a limit."""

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
        """Waits for the turn of a call that is not urgent, such as an edit. It leaves room for a burst of messages."""
        async with self._spare.lock:
            await _until_open(self._spare)
            await _until_open(self._overall, share=0.5)
            self._spare.record(time.monotonic())

    def wait_for_spare(self, address: ChatAddress) -> float:
        """The seconds until this chat has room for a call that is not urgent."""
        return self._window(address).opens_at(0.5) - time.monotonic()

    async def call(self, address: ChatAddress, method: TelegramMethod[T], seconds: int | None = None) -> T:
        window = self._window(address)
        async with window.lock:
            await _until_open(window)
            async with self._overall.lock:
                await _until_open(self._overall)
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


async def _until_open(window: Window, share: float = 1) -> None:
    while (delay := window.opens_at(share) - time.monotonic()) > 0:
        await asyncio.sleep(delay)


class Sender:
    """Sends and edits messages and files, with one attempt each. The caller decides whether to retry."""

    def __init__(self, api: Api, pacer: Pacer) -> None:
        self.pacer = pacer
        self._timing = api.timing

    async def text(self, address: ChatAddress, part: RenderedPart, *, ring: bool) -> int:
        send = partial(SendMessage, **_destination(address, notify=ring))
        return (await self._formatted(address, send, part)).message_id

    async def file(self, address: ChatAddress, file: File) -> int:
        upload = FSInputFile(file.path, safe_name(file.name))
        to = _destination(address, notify=False)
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
        no_preview = LinkPreviewOptions(is_disabled=True)
        method = partial(method, reply_markup=keyboard(part.buttons), link_preview_options=no_preview)
        try:
            return await self.pacer.call(address, method(text=part.html, parse_mode="HTML"))
        except Refused as refusal:
            if not _ABOUT_FORMATTING.search(str(refusal)):
                raise
            log.warning("Telegram refused the formatting; sending plain text", chat=address.chat, cause=str(refusal))
        return await self.pacer.call(address, method(text=part.plain, parse_mode=None))


def _destination(address: ChatAddress, *, notify: bool) -> dict[str, Any]:
    return {"chat_id": address.chat, "message_thread_id": address.thread, "disable_notification": not notify}


async def delete(pacer: Pacer, timing: Delays, chat: str, pieces: Sequence[types.Message]) -> bool:
    """Deletes messages, and returns whether all are gone. It gives up on a flood wait that would delay a /cancel."""
    deletions = (_delete_one(pacer, timing, ChatAddress.parse(chat), piece) for piece in pieces)
    try:
        return all(await asyncio.wait_for(asyncio.gather(*deletions), 2 * timing.request))
    except TimeoutError:
        return False


async def _delete_one(pacer: Pacer, timing: Delays, address: ChatAddress, piece: types.Message) -> bool:
    for failures in range(1, DELETE_TRIES + 1):
        try:
            return await pacer.call(address, methods.DeleteMessage(chat_id=piece.chat.id, message_id=piece.message_id))
        except ApiError as error:
            if "message to delete not found" in str(error):
                return True
            if isinstance(error, Refused) or failures == DELETE_TRIES:
                log.warning("Could not delete a message", chat=address.chat, cause=str(error))
                break
        await asyncio.sleep(timing.backoff(failures))
    return False


class Reactions:
    """Marks users' messages as seen. It has its own tasks, so that a flood wait delays nothing that comes in."""

    def __init__(self, api: Api, pacer: Pacer, outbox: Outbox) -> None:
        self._pacer = pacer
        self._outbox = outbox
        self._due: dict[str, deque[tuple[methods.SetMessageReaction, Message | None]]] = {}
        self.tasks = KeyedTasks(self._drain, api)

    def add(self, chat: str, real_chat: int, message_id: int, otherwise: Message | None) -> None:
        reaction = methods.SetMessageReaction(chat_id=real_chat, message_id=message_id, reaction=[SEEN])
        self._due.setdefault(chat, deque()).append((reaction, otherwise))
        self.tasks.wake(chat)

    async def _drain(self, chat: str) -> None:
        while due := self._due.get(chat):
            reaction, otherwise = due.popleft()
            try:
                await self._pacer.call(ChatAddress.parse(chat), reaction)
            except ApiError:
                if otherwise:
                    await self._outbox.add(chat, otherwise)
        self._due.pop(chat, None)
