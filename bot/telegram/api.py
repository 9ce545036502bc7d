"""The Bot API client. It classifies failures by their remedy, and keeps the token out of them."""

import asyncio
import re
import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote
from urllib.request import getproxies

import structlog
from aiogram import Bot, exceptions, types
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.session.middlewares.base import BaseRequestMiddleware, NextRequestMiddlewareType
from aiogram.client.telegram import TelegramAPIServer
from aiogram.exceptions import TelegramMigrateToChat
from aiogram.methods import DeleteMessage, GetMe, Response, SetMessageReaction, TelegramMethod
from aiogram.utils.token import TokenValidationError
from aiohttp import ClientError, ClientSession

from core.errors import UserError
from core.tasks import in_thread
from core.text import one_line
from storage.sqlite.chats import MigratedChats

T = TypeVar("T")
log = structlog.get_logger()

BAD_TOKEN = "Telegram refused TELEGRAM_BOT_TOKEN. Set it to the token that @BotFather shows for your bot."
_LOGIN = re.compile(r"[^\s/]+:[^\s/]*@")
"""An error quotes a malformed proxy variable whole."""
_ABOUT_A_TOPIC = re.compile(r"TOPIC_(?:CLOSED|DELETED|ID_INVALID)|thread not found", re.IGNORECASE)
_UNTRANSLATED_METHODS = (DeleteMessage, SetMessageReaction)
"""These methods take their chat id from an update, so it needs no translation."""
_ANSWER_MODELS: set[object] = set()
"""Keeps these classes alive. pydantic holds them weakly, and would build them again after each garbage collection."""


@dataclass(frozen=True)
class Delays:
    """The transport's timeouts and waits, in seconds."""

    poll: int = 25
    request: int = 15
    transfer: int = 300
    first_retry: float = 0.5
    longest_retry: float = 30
    paste: float = 2
    album: float = 1.5
    card: float = 2
    card_in_group: float = 10
    webhook_check: float = 60
    overtake: float = 2
    """How long a cancel waits for its turn before it goes ahead of its chat's earlier messages."""

    def backoff(self, failures: int) -> float:
        return min(self.first_retry * (1 << min(failures - 1, 16)), self.longest_retry)

    def after(self, error: Exception, failures: int) -> float:
        return error.seconds if isinstance(error, RateLimited) else self.backoff(failures)


class ApiError(Exception):
    """A failed call to the Bot API. Its text is safe to log and to show."""


class TemporaryError(ApiError):
    """A failure after which the same call may work."""


class Unauthorized(TemporaryError):
    """Telegram refuses the token. Unsent messages are kept until it is mended."""


class Conflict(TemporaryError):
    """A webhook or another poller takes this bot's updates."""


class RateLimited(TemporaryError):
    """Telegram asks for a wait before the next call."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"Telegram asks for a wait of {seconds} s")
        self.seconds = seconds


class Refused(ApiError):
    """A failure after which the same call will never work."""


class ChatMigrated(Refused):
    """The group has become a supergroup, with a new id."""

    def __init__(self, chat: int) -> None:
        super().__init__(f"the group became the supergroup {chat}")
        self.chat = chat


class TopicGone(Refused):
    """The forum topic is closed or deleted."""


def log_failure(fault: ApiError) -> None:
    if isinstance(fault, Unauthorized):
        log.error(BAD_TOKEN, cause=str(fault))
    else:
        log.warning("Cannot reach Telegram; trying again", cause=str(fault))


class Api:
    """Calls the Bot API for one bot, and raises each failure as an `ApiError`."""

    def __init__(self, token: str, url: str, timing: Delays) -> None:
        self.timing = timing
        try:
            self.bot = Bot(token, _Session(api=TelegramAPIServer.from_base(url)))
        except TokenValidationError:
            raise UserError(
                "TELEGRAM_BOT_TOKEN is not a bot token. Copy it whole from @BotFather: digits, a colon, then letters."
            ) from None

    async def call(self, method: TelegramMethod[T], seconds: int | None = None) -> T:
        with self._classifying_errors():
            return await self.bot(method, request_timeout=seconds or self.timing.request)

    async def call_with_retries(self, method: TelegramMethod[T], *, upon: type[ApiError]) -> T:
        failures = 0
        while True:
            try:
                return await self.call(method)
            except upon as error:
                failures += 1
                log_failure(error)
                await asyncio.sleep(self.timing.after(error, failures))

    async def check_token(self) -> types.User | None:
        """Returns the bot's own user, or None if Telegram is out of reach. A refused token is a UserError."""
        try:
            return await self.call(GetMe())
        except Unauthorized:
            await self.close()
            raise UserError(BAD_TOKEN) from None
        except ApiError as error:
            log_failure(error)
        return None

    async def download(self, remote: str, destination: Path) -> None:
        with self._classifying_errors():
            await self.bot.download_file(remote, destination, timeout=self.timing.transfer)

    async def copy(self, original: Path, destination: Path) -> None:
        """Takes a file from the disk of a server that runs with `--local`. Its path holds the token."""
        try:
            await in_thread(shutil.copyfile, original, destination)
        except OSError as error:
            is_unreadable = error.filename == str(original) and isinstance(error, FileNotFoundError | PermissionError)
            cure = "; give ralphbot the Bot API server's folder, at the same path" if is_unreadable else ""
            raise Refused(self._without_token(f"{error}{cure}")) from None

    async def close(self) -> None:
        await self.bot.session.close()

    def trace(self, error: BaseException) -> str:
        """The traceback without the token. Log this: given the exception, a renderer may print frames' variables."""
        return self._without_token("".join(traceback.format_exception(error)))

    def _without_token(self, text: str) -> str:
        secret = self.bot.token.partition(":")[2]
        return text.replace(secret, "<token>").replace(quote(secret), "<token>")

    @contextmanager
    def _classifying_errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.TelegramRetryAfter as error:
            raise RateLimited(error.retry_after) from None
        except exceptions.TelegramMigrateToChat as error:
            raise ChatMigrated(error.migrate_to_chat_id) from None
        except (exceptions.AiogramError, ClientError, OSError, UnicodeDecodeError) as error:
            cause = _LOGIN.sub("", getattr(error, "message", "") or str(error) or type(error).__name__)
            kind = TopicGone if _ABOUT_A_TOPIC.search(cause) else _ERROR_CLASSES.get(type(error), TemporaryError)
            raise kind(one_line(self._without_token(cause), 300)) from None


_ERROR_CLASSES: dict[type[Exception], type[ApiError]] = {
    exceptions.TelegramBadRequest: Refused,
    exceptions.TelegramForbiddenError: Refused,
    exceptions.TelegramEntityTooLarge: Refused,
    exceptions.TelegramUnauthorizedError: Unauthorized,
    # Telegram answers 404 to a token of the wrong form.
    exceptions.TelegramNotFound: Unauthorized,
    exceptions.TelegramConflictError: Conflict,
}


class _Session(AiohttpSession):
    """aiogram's HTTP session, with the proxy variables, a quicker close and a check for oversized uploads."""

    async def create_session(self) -> ClientSession:
        if self._session is None or self._session.closed:
            # To trust the environment costs two trips to a thread for each call.
            has_proxy = bool(getproxies())
            self._session = ClientSession(connector=self._connector_type(**self._connector_init), trust_env=has_proxy)
        return self._session

    async def close(self) -> None:
        """Closes without aiogram's fixed sleep."""
        if self._session:
            await self._session.close()

    def check_response(self, bot: Bot, method: TelegramMethod[Any], status_code: int, content: str) -> Response[Any]:
        # A proxy says "too large" in HTML, which would pass for an outage and be retried for ever.
        if status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise exceptions.TelegramEntityTooLarge(method, "it is too large for the server")
        _ANSWER_MODELS.add(Response.__class_getitem__(method.__returning__))
        return super().check_response(bot, method, status_code, content)


class Supergroups(BaseRequestMiddleware):
    """Translates the ids of groups that became supergroups, so that the rest of the bot keeps the old id."""

    def __init__(self, moves: MigratedChats) -> None:
        self._moves = moves
        self._new_ids: dict[int, int] = {}

    async def load(self) -> None:
        self._new_ids = await self._moves.all()

    def first_id(self, chat: int) -> int:
        return next((old for old, new in self._new_ids.items() if new == chat), chat)

    async def learn_from(self, message: types.Message | None) -> None:
        """Records a migration, which Telegram announces in both chats."""
        if message and message.migrate_to_chat_id:
            await self._record(message.chat.id, message.migrate_to_chat_id)
        elif message and message.migrate_from_chat_id:
            await self._record(message.migrate_from_chat_id, message.chat.id)

    async def __call__(
        self, make_request: NextRequestMiddlewareType[T], bot: Bot, method: TelegramMethod[T]
    ) -> Response[T]:
        chat = getattr(method, "chat_id", 0)
        if chat in self._new_ids and not isinstance(method, _UNTRANSLATED_METHODS):
            method = method.model_copy(update={"chat_id": self._new_ids[chat]})
        try:
            return await make_request(bot, method)
        except TelegramMigrateToChat as moved:
            await self._record(chat, moved.migrate_to_chat_id)
            raise

    async def _record(self, old: int, new: int) -> None:
        if await self._moves.add(old, new):
            self._new_ids[old] = new
