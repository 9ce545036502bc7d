"""Updates by webhook. One is confirmed to Telegram, by a 200, only after it is stored."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from http import HTTPStatus

import structlog
from aiogram.methods import GetWebhookInfo, SetWebhook
from aiohttp import web

from bot.telegram.api import Api, ApiError, Refused, TemporaryError, report
from bot.telegram.intake import Intake
from bot.web_server import listening
from core.errors import UserError

log = structlog.get_logger()

SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"
RIVAL = "Another program with this TELEGRAM_BOT_TOKEN took the webhook away. Stop it, or use another bot."
UNDELIVERED = "Telegram cannot deliver to RALPH_WEBHOOK_URL. Check that it leads to RALPH_WEBHOOK_LISTEN."


@dataclass(frozen=True)
class WebhookAddress:
    """Telegram posts to `url`, and the operator's proxy passes that on to `host` and `port`."""

    url: str
    host: str
    port: int


class Webhook:
    def __init__(self, api: Api, intake: Intake, endpoint: WebhookAddress) -> None:
        self._api = api
        self._intake = intake
        self._endpoint = endpoint
        self._secret = secrets.token_urlsafe(32)
        self.well_at = time.monotonic()

    async def run(self) -> None:
        """The webhook stays set at the end, so Telegram keeps what comes and tries again."""
        route, host, port = web.post("/{path:.*}", self._receive), self._endpoint.host, self._endpoint.port
        async with listening(route, host, port, purpose="the webhook", setting="RALPH_WEBHOOK_LISTEN"):
            await self._register()
            while True:
                await asyncio.sleep(self._api.timing.webhook_check)
                await self._check()

    async def _register(self) -> None:
        try:
            await self._api.insist(self._registration(), upon=TemporaryError)
        except Refused as refusal:
            raise UserError(f"Telegram refused RALPH_WEBHOOK_URL ({refusal}): mend it, or unset it to poll.") from None
        log.info("Receiving by webhook", host=self._endpoint.host, port=self._endpoint.port)

    def _registration(self) -> SetWebhook:
        """With one connection, updates come in order."""
        return SetWebhook(
            url=self._endpoint.url, secret_token=self._secret, allowed_updates=self._intake.kinds, max_connections=1
        )

    async def _check(self) -> None:
        """From here a broken webhook looks like a quiet day. Only Telegram knows better."""
        try:
            info = await self._api.call(GetWebhookInfo())
            if info.url != self._endpoint.url:
                log.error(RIVAL)
                await self._api.call(self._registration())
            elif info.pending_update_count and info.last_error_message:
                log.error(UNDELIVERED, cause=info.last_error_message, waiting=info.pending_update_count)
            else:
                self.well_at = time.monotonic()
        except ApiError as fault:
            report(fault)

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
