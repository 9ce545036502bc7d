import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from bot.telegram.api import Delays
from bot.telegram.service import TelegramService
from core.messages import Message, Span
from storage.sqlite.chats import MigratedChats
from storage.sqlite.database import Database
from storage.sqlite.inbox import Inbox
from storage.sqlite.outbox import Outbox
from tests.support.telegram import OWNER, STRANGER, TelegramEmulator

BRISK = Delays(first_retry=0.01, longest_retry=0.05, card=0.05, card_in_group=0.05)


class Rig:
    """The service on a real database, with a conversation that records what it is handed."""

    def __init__(self, telegram, database, spool):
        self.telegram, self.database, self.spool = telegram, database, spool
        self.inbox, self.outbox = Inbox(database), Outbox(database)
        self.heard, self.cards = [], {}
        self.unblocked = asyncio.Event()
        self.strangers, self.webhook = [], None
        self._task = None

    async def admits(self, user):
        return user != str(STRANGER)

    async def meet_stranger(self, incoming):
        self.strangers.append(incoming)

    async def on_connected(self, username):
        self.username = username

    def is_trigger(self, text):
        return text.startswith("ralph loop")

    def is_cancel(self, text):
        return text == "/cancel"

    async def handle(self, incoming):
        if incoming.text == "raise":
            raise RuntimeError(f"broken near {self.telegram.token}")
        if incoming.text == "block":
            await self.unblocked.wait()
        await self.inbox.close(incoming.receipts)
        self.heard.append(incoming)

    async def card(self, loop):
        return self.cards.get(loop)

    def build(self, token=None, **timing):
        return TelegramService(
            token or self.telegram.token,
            self.telegram.url,
            inbox=self.inbox,
            outbox=self.outbox,
            moves=MigratedChats(self.database),
            spool=self.spool,
            conversation=self,
            card=self.card,
            menu=[("status", "Show progress")],
            on_connected=self.on_connected,
            webhook=self.webhook,
            timing=replace(BRISK, **timing),
        )

    async def start(self, **timing):
        self.service = self.build(**timing)
        await self.service.connect()
        self._task = asyncio.create_task(self.service.run())

    async def stop(self):
        if self._task:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    async def until(self, condition):
        return await asyncio.to_thread(self.telegram.wait_until, condition)

    async def hears(self, last):
        """The texts heard, once this one is among them."""
        await self.until(lambda: any(incoming.text.endswith(last) for incoming in self.heard))
        return [incoming.text for incoming in self.heard]

    async def sees(self, phrase, chat=OWNER):
        return await asyncio.to_thread(self.telegram.wait_for, phrase, chat)

    async def post(self, text, chat=OWNER, **details):
        await self.outbox.add(str(chat), Message((Span(text, "quoted"),), **details))


@pytest.fixture
def telegram():
    with TelegramEmulator() as emulator:
        yield emulator


@pytest.fixture
def logs(telegram):
    with capture_logs() as entries:
        yield entries
    assert telegram.token.partition(":")[2] not in repr(entries) + repr(telegram.sent)


@pytest.fixture
async def rig(telegram, tmp_path, logs):
    async with Database.open(tmp_path / "ralph.db") as database:
        rig = Rig(telegram, database, tmp_path / "spool")
        yield rig
        await rig.stop()
