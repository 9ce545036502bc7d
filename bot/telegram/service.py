"""The Telegram transport as a whole.

The two directions share only the client:

    poller -> inbox -> intake -> routers -> conversation
    outbox -> delivery -> sender -> pacer -> Bot API
              cards ------^
"""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import structlog
from aiogram.methods import GetMe, SetMyCommands, TelegramMethod
from aiogram.types import BotCommand, User

from bot.telegram.api import BAD_TOKEN, Api, Fault, Flooded, Passing, Refused, Unauthorized
from bot.telegram.cards import Cards, CardSource
from bot.telegram.delivery import Delivery
from bot.telegram.files import Spool
from bot.telegram.intake import Intake
from bot.telegram.polling import Poller
from bot.telegram.routers import Conversation, Handlers
from bot.telegram.sender import Sender
from bot.telegram.timing import Timing
from core.errors import UserError
from storage.sqlite.inbox import Inbox
from storage.sqlite.outbox import Outbox

T = TypeVar("T")
log = structlog.get_logger()


class TelegramService:
    def __init__(
        self,
        token: str,
        api_url: str | None,
        *,
        inbox: Inbox,
        outbox: Outbox,
        spool: Path,
        conversation: Conversation,
        card: CardSource,
        menu: Sequence[tuple[str, str]],
        timing: Timing | None = None,
    ) -> None:
        self._api = api = Api(token, api_url, timing or Timing())
        sender, files = Sender(api), Spool(api, spool)
        self._delivery = Delivery(api, sender, outbox, files)
        self._cards = Cards(api, sender, outbox, self._delivery, card)
        self._dispatcher = Handlers(api, conversation, outbox, self._delivery, files).dispatcher()
        self._intake = Intake(api, inbox, self._dispatcher)
        self._menu = [BotCommand(command=name.removeprefix("/"), description=purpose) for name, purpose in menu]
        self._me: User | None = None

    async def connect(self) -> None:
        """Check the token. If Telegram is out of reach this returns, and `run` keeps trying: no loop waits for it."""
        try:
            self._me = await self._api.call(GetMe())
        except Unauthorized:
            await self._api.close()
            raise UserError(BAD_TOKEN) from None
        except Fault as fault:
            _report(fault)

    async def run(self) -> None:
        """Serve until cancelled."""
        try:
            await self._delivery.load()
            await self._cards.load()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._delivery.lanes.run())
                tasks.create_task(self._cards.lanes.run())
                me = self._me or await self._insist(GetMe(), upon=Fault)
                log.info("Connected to Telegram", bot=f"@{me.username}")
                self._dispatcher["username"] = me.username or ""
                await self._intake.load()
                tasks.create_task(self._intake.lanes.run())
                tasks.create_task(Poller(self._api, self._intake).run())
                await self._register_menu()
        finally:
            await self._api.close()

    def refresh_card(self, loop_id: str) -> None:
        self._cards.lanes.wake(loop_id)

    async def _register_menu(self) -> None:
        try:
            await self._insist(SetMyCommands(commands=self._menu), upon=Passing)
        except Refused as refusal:
            log.warning("Telegram refused the command menu", cause=str(refusal))

    async def _insist(self, method: TelegramMethod[T], *, upon: type[Fault]) -> T:
        failures = 0
        while True:
            try:
                return await self._api.call(method)
            except upon as fault:
                failures += 1
                _report(fault)
                await asyncio.sleep(fault.seconds if isinstance(fault, Flooded) else self._api.timing.backoff(failures))


def _report(fault: Fault) -> None:
    if isinstance(fault, Unauthorized):
        log.error(BAD_TOKEN, cause=str(fault))
    else:
        log.warning("Cannot reach Telegram; trying again", cause=str(fault))
