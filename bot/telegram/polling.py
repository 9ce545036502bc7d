"""The long poll. An update is confirmed to Telegram, by the next poll's offset, only after it is stored."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import structlog
from aiogram.methods import DeleteWebhook, TelegramMethod

from bot.telegram.api import BAD_TOKEN, Api, ApiError, Conflict, RateLimited, Unauthorized
from bot.telegram.intake import Intake

log = structlog.get_logger()

LASTING_CONFLICTS = 3
"""One conflict is normal just after a restart, while the old process's poll is still open."""
CALM_POLLS = 3
RIVAL = "Another program is polling with this TELEGRAM_BOT_TOKEN and takes its messages. Stop it, or use another bot."


class GetRawUpdates(TelegramMethod[list[dict[str, Any]]]):
    """aiogram's own method parses the batch as a whole, so one odd update would block all the others for ever."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str]


class Poller:
    def __init__(self, api: Api, intake: Intake) -> None:
        self._api = api
        self._intake = intake
        self._offset: int | None = None
        self._conflicts = 0
        self._polls_since_conflict = 0
        self.well_at = time.monotonic()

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
        self.well_at = time.monotonic()

    async def _recover(self, error: Exception) -> None:
        match error:
            case Conflict() if "webhook" in str(error).lower():
                log.warning("Removing a webhook that was left on this bot; its waiting messages are kept")
                with suppress(ApiError):
                    await self._api.call(DeleteWebhook(drop_pending_updates=False))
            case Conflict():
                self._note_conflict()
            case Unauthorized():
                log.error(BAD_TOKEN, cause=str(error))
            case ApiError():
                log.warning("Could not receive from Telegram; trying again", cause=str(error))
            case _:
                log.error("Could not store Telegram's updates; trying again", error=self._api.trace(error))

    def _note_conflict(self) -> None:
        """Two pollers win by turns, so a few good polls in between do not end a run of conflicts."""
        self._conflicts = self._conflicts + 1 if self._polls_since_conflict < CALM_POLLS else 1
        self._polls_since_conflict = 0
        if self._conflicts >= LASTING_CONFLICTS:
            log.error(RIVAL, status=409)
