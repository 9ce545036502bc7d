"""A group that becomes a supergroup gets a new id. The bot keeps the old one, and translates here at the edge."""

from typing import TypeVar

from aiogram import Bot, types
from aiogram.client.session.middlewares.base import BaseRequestMiddleware, NextRequestMiddlewareType
from aiogram.exceptions import TelegramMigrateToChat
from aiogram.methods import DeleteMessage, Response, SetMessageReaction, TelegramMethod

from storage.sqlite.chats import MigratedChats

T = TypeVar("T")

_AIMED_BY_AN_UPDATE = (DeleteMessage, SetMessageReaction)
"""These name a person's message in the chat where it really is."""


class Supergroups(BaseRequestMiddleware):
    def __init__(self, moves: MigratedChats) -> None:
        self._moves = moves
        self._new_ids: dict[int, int] = {}

    async def load(self) -> None:
        self._new_ids = await self._moves.all()

    def first_id(self, chat: int) -> int:
        return next((old for old, new in self._new_ids.items() if new == chat), chat)

    async def learn_from(self, message: types.Message | None) -> None:
        """Telegram announces the change in both chats."""
        if message and message.migrate_to_chat_id:
            await self._record(message.chat.id, message.migrate_to_chat_id)
        elif message and message.migrate_from_chat_id:
            await self._record(message.migrate_from_chat_id, message.chat.id)

    async def __call__(
        self, make_request: NextRequestMiddlewareType[T], bot: Bot, method: TelegramMethod[T]
    ) -> Response[T]:
        chat = getattr(method, "chat_id", 0)
        if chat in self._new_ids and not isinstance(method, _AIMED_BY_AN_UPDATE):
            method = method.model_copy(update={"chat_id": self._new_ids[chat]})
        try:
            return await make_request(bot, method)
        except TelegramMigrateToChat as moved:
            await self._record(chat, moved.migrate_to_chat_id)
            raise

    async def _record(self, old: int, new: int) -> None:
        if await self._moves.add(old, new):
            self._new_ids[old] = new
