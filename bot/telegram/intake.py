"""From raw updates to the routers, by way of the inbox: in order within a chat, chats concurrently."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import structlog
from aiogram import Dispatcher, types
from aiogram.dispatcher.middlewares.user_context import UserContextMiddleware

from bot.telegram.address import chat_key
from bot.telegram.api import Api
from bot.telegram.backlog import Backlog, PendingUpdate, joined_text
from bot.telegram.keyed_tasks import KeyedTasks
from bot.telegram.routers import Envelope
from bot.telegram.supergroups import Supergroups
from storage.sqlite.database import despite_full_disk
from storage.sqlite.inbox import Inbox, Received

log = structlog.get_logger()


class Intake:
    def __init__(self, api: Api, inbox: Inbox, dispatcher: Dispatcher, supergroups: Supergroups) -> None:
        self._api = api
        self._inbox = inbox
        self._dispatcher = dispatcher
        self._supergroups = supergroups
        self._source = f"telegram:{api.bot.id}"
        self._backlogs: dict[str, Backlog] = {}
        self.kinds = dispatcher.resolve_used_update_types()
        self.lanes = KeyedTasks(self._drain, api)

    async def load(self) -> None:
        await self._queue(await self._inbox.unhandled(self._source))

    async def accept(self, updates: Sequence[dict[str, Any]]) -> None:
        """Once this returns the updates are on disk, and may be confirmed to Telegram."""
        if updates:
            items = [(str(update["update_id"]), json.dumps(update)) for update in updates]
            await self._queue(await self._inbox.add(self._source, items))

    async def _queue(self, rows: Sequence[Received]) -> None:
        unreadable = []
        for row in rows:
            try:
                update = types.Update.model_validate(json.loads(row.payload), context={"bot": self._api.bot})
                await self._supergroups.learn_from(update.message)
                chat = self._chat_of(update)
            except Exception as error:
                log.warning("Set aside an update that does not parse", receipt=row.id, error=type(error).__name__)
                unreadable.append(row.id)
            else:
                self._backlogs.setdefault(chat, Backlog(self._api.timing)).add(PendingUpdate(row.id, update))
                self.lanes.wake(chat)
        for receipt in unreadable:
            await self._inbox.set_aside(receipt)

    async def _drain(self, chat: str) -> None:
        while backlog := self._backlogs.get(chat):
            await self._feed(chat, await backlog.take())
        self._backlogs.pop(chat, None)

    async def _feed(self, chat: str, pieces: list[PendingUpdate]) -> None:
        update = pieces[0].update
        messages = tuple(piece.update.message for piece in pieces if piece.update.message)
        receipts = tuple(piece.receipt for piece in pieces)
        envelope = Envelope(chat, joined_text(pieces), receipts, messages, self._backlogs[chat])
        try:
            if any(getattr(update, kind) for kind in self.kinds):
                await despite_full_disk(partial(self._dispatcher.feed_update, self._api.bot, update, envelope=envelope))
        except Exception as error:
            log.error("Set aside an update that could not be handled", chat=chat, error=self._api.trace(error))
            for receipt in envelope.receipts:
                await self._inbox.set_aside(receipt)
        else:
            await self._inbox.close(envelope.receipts)

    def _chat_of(self, update: types.Update) -> str:
        context = UserContextMiddleware.resolve_event_context(update)
        return chat_key(self._supergroups.first_id(context.chat.id), context.thread_id) if context.chat else ""
