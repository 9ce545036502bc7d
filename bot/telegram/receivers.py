"""The two ways to receive updates: long polling and a webhook. Each confirms an update only after it is stored."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import structlog
from aiogram.methods import DeleteWebhook, GetWebhookInfo, SetWebhook, TelegramMethod
from aiohttp import web

from bot.telegram.api import Api, ApiError, Conflict, RateLimited, Refused, TemporaryError, Unauthorized, log_failure
from bot.telegram.intake import Intake
from bot.web_server import listening
from core.errors import UserError

log = structlog.get_logger()

LASTING_CONFLICTS = 3
"""One conflict is normal just after a restart, while the old process's poll is still open."""
CALM_POLLS = 3
_RIVAL_CURE = "Stop it, or use another bot."
RIVAL_POLLER = f"Another program is polling with this TELEGRAM_BOT_TOKEN and takes its messages. {_RIVAL_CURE}"
SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"
RIVAL_WEBHOOK = f"Another program with this TELEGRAM_BOT_TOKEN took the webhook away. {_RIVAL_CURE}"
UNDELIVERED = "Telegram cannot deliver to RALPH_WEBHOOK_URL. Check that it leads to RALPH_WEBHOOK_LISTEN."


class GetRawUpdates(TelegramMethod[list[dict[str, Any]]]):
    """`getUpdates` without parsing. aiogram parses a batch as a whole, so one odd update would block all for ever."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str]


class Poller:
    """Receives updates by long polling, and retries after every failure."""

    def __init__(self, api: Api, intake: Intake) -> None:
        self._api = api
        self._intake = intake
        self._offset: int | None = None
        self._conflicts = 0
        self._polls_since_conflict = 0
        self.healthy_at = time.monotonic()

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                await self._poll()
            except RateLimited as flood:
                await asyncio.sleep(flood.seconds)
            except Exception as error:
                failures += 1
                await self._recover(error)
                await asyncio.sleep(self._api.timing.backoff(failures))
            else:
                if failures:
                    log.info("Receiving from Telegram again")
                failures = 0

    async def _poll(self) -> None:
        timing = self._api.timing
        method = GetRawUpdates(offset=self._offset, timeout=timing.poll, allowed_updates=self._intake.kinds)
        updates = await self._api.call(method, timing.poll + timing.request)
        await self._intake.accept(updates)
        # An offset is dropped once it has done its work: after an idle week, ids start again at random.
        self._offset = updates[-1]["update_id"] + 1 if updates else None
        self._polls_since_conflict += 1
        self.healthy_at = time.monotonic()

    async def _recover(self, error: Exception) -> None:
        match error:
            case Conflict() if "webhook" in str(error).lower():
                log.warning("Removing a webhook that was left on this bot; its waiting messages are kept")
                with suppress(ApiError):
                    await self._api.call(DeleteWebhook(drop_pending_updates=False))
            case Conflict():
                self._note_conflict()
            case Unauthorized():
                log_failure(error)
            case ApiError():
                log.warning("Could not receive from Telegram; trying again", cause=str(error))
            case _:
                log.error("Could not store Telegram's updates; trying again", error=self._api.trace(error))

    def _note_conflict(self) -> None:
        """Counts a conflict. Two pollers win by turns, so a few good polls in between do not reset the count."""
        self._conflicts = self._conflicts + 1 if self._polls_since_conflict < CALM_POLLS else 1
        self._polls_since_conflict = 0
        if self._conflicts >= LASTING_CONFLICTS:
            log.error(RIVAL_POLLER, status=409)


@dataclass(frozen=True)
class WebhookAddress:
    """A webhook's public `url`, and the `host` and `port` to which the operator's proxy forwards it."""

    url: str
    host: str
    port: int


class Webhook:
    """Receives updates on an HTTP server, and keeps that registered with Telegram."""

    def __init__(self, api: Api, intake: Intake, endpoint: WebhookAddress) -> None:
        self._api = api
        self._intake = intake
        self._endpoint = endpoint
        self._secret = secrets.token_urlsafe(32)
        self.healthy_at = time.monotonic()

    async def run(self) -> None:
        """Serves until cancelled. The webhook stays set, so Telegram keeps new updates and tries again."""
        route = web.post("/{path:.*}", self._receive)
        address = (self._endpoint.host, self._endpoint.port)
        async with listening(route, *address, purpose="the webhook", setting="RALPH_WEBHOOK_LISTEN"):
            await self._register()
            while True:
                await asyncio.sleep(self._api.timing.webhook_check)
                await self._check()

    async def _register(self) -> None:
        try:
            await self._api.call_with_retries(self._registration(), upon=TemporaryError)
        except Refused as refusal:
            raise UserError(f"Telegram refused RALPH_WEBHOOK_URL ({refusal}): mend it, or unset it to poll.") from None
        log.info("Receiving by webhook", host=self._endpoint.host, port=self._endpoint.port)

    def _registration(self) -> SetWebhook:
        # With one connection, updates come in order.
        return SetWebhook(
            url=self._endpoint.url, secret_token=self._secret, allowed_updates=self._intake.kinds, max_connections=1
        )

    async def _check(self) -> None:
        """Asks Telegram whether it can deliver, since from here a broken webhook looks like a quiet day."""
        try:
            info = await self._api.call(GetWebhookInfo())
            if info.url != self._endpoint.url:
                log.error(RIVAL_WEBHOOK)
                await self._api.call(self._registration())
            elif info.pending_update_count and info.last_error_message:
                log.error(UNDELIVERED, cause=info.last_error_message, waiting=info.pending_update_count)
            else:
                self.healthy_at = time.monotonic()
        except ApiError as error:
            log_failure(error)

    async def _receive(self, request: web.Request) -> web.Response:
        given = request.headers.get(SECRET_HEADER, "")
        if not (given.isascii() and secrets.compare_digest(given, self._secret)):
            return web.Response(status=HTTPStatus.UNAUTHORIZED)
        try:
            update = await request.json()
        except ValueError:
            update = None
        if not (isinstance(update, dict) and isinstance(update.get("update_id"), int)):
            return web.Response(status=HTTPStatus.BAD_REQUEST)
        try:
            await self._intake.accept([update])
        except Exception as error:
            log.error("Could not store an update; Telegram will send it again", error=self._api.trace(error))
            return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
        return web.Response()
