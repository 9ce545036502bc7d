"""Acknowledging a person's message without adding one to the chat."""

from collections import deque

from aiogram.methods import SetMessageReaction
from aiogram.types import ReactionTypeEmoji

from bot.telegram.address import Address
from bot.telegram.api import Api, Fault
from bot.telegram.lanes import Lanes
from bot.telegram.pacing import Pacer
from core.messages import Message
from storage.sqlite.outbox import Outbox

SEEN = ReactionTypeEmoji(emoji="👀")


class Reactions:
    """They have lanes of their own, so that a flood wait holds up nothing that comes in."""

    def __init__(self, api: Api, pacer: Pacer, outbox: Outbox) -> None:
        self._pacer = pacer
        self._outbox = outbox
        self._due: dict[str, deque[tuple[SetMessageReaction, Message | None]]] = {}
        self.lanes = Lanes(self._drain, api)

    def add(self, chat: str, real_chat: int, message_id: int, otherwise: Message | None) -> None:
        reaction = SetMessageReaction(chat_id=real_chat, message_id=message_id, reaction=[SEEN])
        self._due.setdefault(chat, deque()).append((reaction, otherwise))
        self.lanes.wake(chat)

    async def _drain(self, chat: str) -> None:
        while due := self._due.get(chat):
            reaction, otherwise = due.popleft()
            try:
                await self._pacer.call(Address.parse(chat), reaction)
            except Fault:
                if otherwise:
                    await self._outbox.add(chat, otherwise)
        self._due.pop(chat, None)
