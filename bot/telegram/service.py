"""The Telegram transport as a whole.

The two directions share only the client:

    poller or webhook -> inbox -> intake -> routers -> conversation
    outbox -> delivery -> sender -> pacer -> Bot API
              cards ------^
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any

import structlog
from aiogram.methods import GetMe, SetMyCommands
from aiogram.types import BotCommand, User

from bot.telegram.api import BAD_TOKEN, Api, ApiError, Delays, Refused, TemporaryError, Unauthorized, report
from bot.telegram.cards import Cards, CardSource
from bot.telegram.delivery import Delivery
from bot.telegram.files import ContentFetcher, Spool
from bot.telegram.intake import Intake
from bot.telegram.pacing import Pacer
from bot.telegram.polling import Poller
from bot.telegram.routers import ChatHandler, UpdateHandlers
from bot.telegram.sender import Reactions, Sender
from bot.telegram.supergroups import Supergroups
from bot.telegram.webhook import Webhook, WebhookAddress
from bot.voice.transcribers import Transcriber
from core.errors import UserError
from core.messages import Message
from storage.sqlite.chats import MigratedChats
from storage.sqlite.inbox import Inbox
from storage.sqlite.outbox import Outbox

log = structlog.get_logger()


class TelegramService:
    def __init__(
        self,
        token: str,
        api_url: str,
        *,
        inbox: Inbox,
        outbox: Outbox,
        moves: MigratedChats,
        spool: Path,
        conversation: ChatHandler,
        card: CardSource,
        menu: Sequence[tuple[str, str]],
        on_connected: Callable[[str], Coroutine[Any, Any, None]],
        webhook: WebhookAddress | None = None,
        transcribe: Transcriber | None = None,
        timing: Delays | None = None,
    ) -> None:
        """`on_connected` is started with the bot's username, ahead of the first update."""
        self._api = api = Api(token, api_url, timing or Delays())
        self._pacer = pacer = Pacer(api, outbox)
        sender, files = Sender(api, pacer), Spool(api, spool)
        self._delivery = Delivery(api, sender, outbox, files)
        self._cards = Cards(api, sender, outbox, self._delivery, card)
        self._supergroups = Supergroups(moves)
        api.bot.session.middleware(self._supergroups)
        self._reactions, fetcher = Reactions(api, pacer, outbox), ContentFetcher(files, transcribe)
        handlers = UpdateHandlers(api, pacer, conversation, outbox, self._delivery, fetcher, self._reactions)
        self._dispatcher = handlers.dispatcher()
        self._intake = Intake(api, inbox, self._dispatcher, self._supergroups)
        self._receiver = Webhook(api, self._intake, webhook) if webhook else Poller(api, self._intake)
        self._on_connected = on_connected
        self._menu = [BotCommand(command=name.removeprefix("/"), description=purpose) for name, purpose in menu]
        self._me: User | None = None

    async def connect(self) -> None:
        """Check the token. If Telegram is out of reach this returns, and `run` keeps trying: no loop waits for it."""
        try:
            self._me = await self._api.call(GetMe())
        except Unauthorized:
            await self._api.close()
            raise UserError(BAD_TOKEN) from None
        except ApiError as fault:
            report(fault)

    async def run(self) -> None:
        """Serve until cancelled."""
        try:
            await self._supergroups.load()
            await self._pacer.load()
            await self._delivery.load()
            await self._cards.load()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._delivery.lanes.run())
                tasks.create_task(self._cards.lanes.run())
                tasks.create_task(self._reactions.lanes.run())
                me = self._me or await self._api.insist(GetMe(), upon=ApiError)
                log.info("Connected to Telegram", bot=f"@{me.username}")
                self._dispatcher["username"] = me.username or ""
                tasks.create_task(self._on_connected(me.username or ""))
                await self._intake.load()
                tasks.create_task(self._intake.lanes.run())
                tasks.create_task(self._receiver.run())
                await self._register_menu()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await self._api.close()

    def stalls(self) -> dict[str, float]:
        """For how many seconds each direction has made no progress."""
        now = time.monotonic()
        unsent_since = min(self._delivery.waiting_since.values(), default=now)
        return {"polling": now - self._receiver.well_at, "delivery": now - unsent_since}

    async def send_unrecorded(self, chat: str, message: Message) -> None:
        await self._delivery.send_unrecorded(chat, message)

    def refresh_card(self, loop_id: str) -> None:
        self._cards.lanes.wake(loop_id)

    async def _register_menu(self) -> None:
        try:
            await self._api.insist(SetMyCommands(commands=self._menu), upon=TemporaryError)
        except Refused as refusal:
            log.warning("Telegram refused the command menu", cause=str(refusal))
