"""Calls to the Bot API, with failures sorted by remedy and the token kept out of them."""

import asyncio
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import structlog
from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import Response, TelegramMethod
from aiogram.utils.token import TokenValidationError
from aiohttp import ClientError

from core.errors import UserError
from core.text import one_line

T = TypeVar("T")
log = structlog.get_logger()

BAD_TOKEN = "Telegram refused TELEGRAM_BOT_TOKEN. Set it to the token that @BotFather shows for your bot."


@dataclass(frozen=True)
class Delays:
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

    def backoff(self, failures: int) -> float:
        return min(self.first_retry * (1 << min(failures - 1, 16)), self.longest_retry)


class ApiError(Exception):
    """A call failed. The text is safe to log and to show."""


class TemporaryError(ApiError):
    """The same call may work later."""


class Unauthorized(TemporaryError):
    """The token is refused. What is unsent stays, for the day it is mended."""


class Conflict(TemporaryError):
    """A webhook or another poller takes this bot's updates."""


class RateLimited(TemporaryError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"Telegram asks for a wait of {seconds} s")
        self.seconds = seconds


class Refused(ApiError):
    """The same call will never work."""


class ChatMigrated(Refused):
    def __init__(self, chat: int) -> None:
        super().__init__(f"the group became the supergroup {chat}")
        self.chat = chat


def report(fault: ApiError) -> None:
    if isinstance(fault, Unauthorized):
        log.error(BAD_TOKEN, cause=str(fault))
    else:
        log.warning("Cannot reach Telegram; trying again", cause=str(fault))


@dataclass(frozen=True)
class Delays:
    """How many seconds the transport waits for each thing."""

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

    def backoff(self, failures: int) -> float:
        return min(self.first_retry * (1 << min(failures - 1, 16)), self.longest_retry)


class Api:
    def __init__(self, token: str, url: str, timing: Delays) -> None:
        self.timing = timing
        try:
            self.bot = Bot(token, _Session(api=TelegramAPIServer.from_base(url)))
        except TokenValidationError:
            raise UserError(
                "TELEGRAM_BOT_TOKEN is not a bot token. Copy it whole from @BotFather: digits, a colon, then letters."
            ) from None

    async def call(self, method: TelegramMethod[T], seconds: int | None = None) -> T:
        with self._sorting_faults():
            return await self.bot(method, request_timeout=seconds or self.timing.request)

    async def insist(self, method: TelegramMethod[T], *, upon: type[ApiError]) -> T:
        failures = 0
        while True:
            try:
                return await self.call(method)
            except upon as fault:
                failures += 1
                report(fault)
                await asyncio.sleep(fault.seconds if isinstance(fault, RateLimited) else self.timing.backoff(failures))

    async def download(self, remote: str, destination: Path) -> None:
        with self._sorting_faults():
            await self.bot.download_file(remote, destination, timeout=self.timing.transfer)

    async def close(self) -> None:
        await self.bot.session.close()

    def trace(self, error: BaseException) -> str:
        """Log this, not the exception: a log renderer may print the frames' variables, and the token with them."""
        return self._without_token("".join(traceback.format_exception(error)))

    def _without_token(self, text: str) -> str:
        secret = self.bot.token.partition(":")[2]
        return text.replace(secret, "<token>").replace(quote(secret), "<token>")

    @contextmanager
    def _sorting_faults(self) -> Iterator[None]:
        try:
            yield
        except exceptions.TelegramRetryAfter as error:
            raise RateLimited(error.retry_after) from None
        except exceptions.TelegramMigrateToChat as error:
            raise ChatMigrated(error.migrate_to_chat_id) from None
        except (exceptions.AiogramError, ClientError, OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "message", "") or str(error) or type(error).__name__
            raise _REMEDIES.get(type(error), TemporaryError)(one_line(self._without_token(cause), 300)) from None


_REMEDIES: dict[type[Exception], type[ApiError]] = {
    exceptions.TelegramBadRequest: Refused,
    exceptions.TelegramForbiddenError: Refused,
    exceptions.TelegramEntityTooLarge: Refused,
    exceptions.TelegramUnauthorizedError: Unauthorized,
    # Telegram answers 404 to a token of the wrong form.
    exceptions.TelegramNotFound: Unauthorized,
    exceptions.TelegramConflictError: Conflict,
}


class _Session(AiohttpSession):
    async def close(self) -> None:
        """Without aiogram's fixed sleep afterwards."""
        if self._session:
            await self._session.close()

    def check_response(self, bot: Bot, method: TelegramMethod[Any], status_code: int, content: str) -> Response[Any]:
        # A proxy says "too large" in HTML, which would pass for an outage and be retried for ever.
        if status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise exceptions.TelegramEntityTooLarge(method, "it is too large for the server")
        return super().check_response(bot, method, status_code, content)
