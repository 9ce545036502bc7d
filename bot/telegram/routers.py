"""The aiogram routers. They turn messages and button presses into `Incoming`, and know no command."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import structlog
from aiogram import Dispatcher, F, Router, types
from aiogram.enums import ChatType
from aiogram.methods import AnswerCallbackQuery

from bot.chat.incoming import Incoming, Quote
from bot.telegram import buttons, notices
from bot.telegram.api import Api, Fault
from bot.telegram.deleting import delete
from bot.telegram.delivery import Delivery
from bot.telegram.files import Spool, attachment_of
from bot.telegram.reading import is_command, replied_to, without_mention
from storage.sqlite.outbox import Outbox

log = structlog.get_logger()


class Conversation(Protocol):
    async def admits(self, user: str) -> bool: ...

    async def handle(self, incoming: Incoming) -> None:
        """Closes `incoming.receipts` in the transaction that acts on it."""

    def is_trigger(self, text: str) -> bool: ...


@dataclass(frozen=True)
class Envelope:
    """What the intake adds to an update. `text` is the whole of a paste that came in several."""

    chat: str
    text: str
    receipts: tuple[int, ...]
    message_ids: tuple[int, ...]


class Handlers:
    def __init__(self, api: Api, conversation: Conversation, outbox: Outbox, delivery: Delivery, spool: Spool) -> None:
        self._api = api
        self._conversation = conversation
        self._outbox = outbox
        self._delivery = delivery
        self._spool = spool
        self._refused_at: dict[str, float] = {}

    def dispatcher(self) -> Dispatcher:
        """Its handlers need `username`, the bot's own, in the workflow data."""
        messages = Router(name="messages")
        messages.message.filter(self._meant_for_us, self._admitted)
        messages.message.register(self._on_message, F.text | F.document | F.photo)
        messages.message.register(self._on_unreadable, F.voice | F.audio | F.video | F.video_note | F.sticker)

        presses = Router(name="presses")
        presses.callback_query.register(self._on_press, self._admitted, F.message, F.data)
        presses.callback_query.register(self._answer)

        strangers = Router(name="strangers")
        strangers.message.register(self._on_stranger, F.chat.type == ChatType.PRIVATE, self._not_admitted)

        dispatcher = Dispatcher(disable_fsm=True)
        dispatcher.include_routers(messages, presses, strangers)
        return dispatcher

    async def _admitted(self, event: types.Message | types.CallbackQuery) -> bool:
        return event.from_user is not None and await self._conversation.admits(_user(event))

    async def _not_admitted(self, message: types.Message) -> bool:
        return not await self._admitted(message)

    async def _meant_for_us(self, message: types.Message, envelope: Envelope, username: str) -> bool | dict[str, str]:
        text = without_mention(envelope.text, username)
        if text is None:
            return False
        original = replied_to(message)
        answers_us = original is not None and _user(original) == str(self._api.bot.id)
        if _is_private(message) or answers_us or is_command(text) or self._conversation.is_trigger(text):
            return {"text": text}
        return False

    async def _on_message(self, message: types.Message, envelope: Envelope, text: str) -> None:
        files = []
        if attachment := attachment_of(message):
            try:
                files.append(await self._spool.download(attachment, envelope.receipts[0]))
            except Fault as fault:
                await self._outbox.add(envelope.chat, notices.not_received(attachment.name, str(fault)))
                return
        if text or files:
            await self._hand_over(
                Incoming(
                    envelope.chat,
                    _user(message),
                    text,
                    files=tuple(files),
                    quote=await self._quote(envelope.chat, message),
                    private=_is_private(message),
                    receipts=envelope.receipts,
                    delete=partial(delete, self._api, message.chat.id, envelope.message_ids),
                )
            )

    async def _quote(self, chat: str, message: types.Message) -> Quote | None:
        original = replied_to(message)
        if original is None:
            return None
        text = original.text or original.caption or ""
        ours = await self._outbox.sent_as(chat, original.message_id)
        return Quote(text, ours.role, ours.loop) if ours else Quote(text)

    async def _on_unreadable(self, _: types.Message, envelope: Envelope) -> None:
        await self._outbox.add(envelope.chat, notices.UNREADABLE)

    async def _on_press(self, press: types.CallbackQuery, envelope: Envelope) -> None:
        assert press.message is not None and press.data is not None
        try:
            ours = await self._outbox.sent_as(envelope.chat, press.message.message_id)
            if button := buttons.pressed(press.data, ours.buttons if ours else ()):
                await self._hand_over(
                    Incoming(
                        envelope.chat,
                        _user(press),
                        button.command,
                        target=button.target,
                        private=_is_private(press.message),
                        receipts=envelope.receipts,
                    )
                )
                if ours and ours.role == "pause":
                    self._delivery.remove_keyboard(envelope.chat, press.message.message_id)
        except Exception:
            await self._answer(press)
            raise
        await self._answer(press)

    async def _answer(self, press: types.CallbackQuery) -> None:
        """This only stops the button's spinner, and Telegram refuses it for an old press."""
        with suppress(Fault):
            await self._api.call(AnswerCallbackQuery(callback_query_id=press.id))

    async def _on_stranger(self, message: types.Message, envelope: Envelope) -> None:
        user, now = _user(message), time.monotonic()
        self._refused_at = {who: at for who, at in self._refused_at.items() if now - at < self._api.timing.stranger}
        if user not in self._refused_at:
            self._refused_at[user] = now
            log.info("Refused a user who is not allowed", user=user)
            await self._outbox.add(envelope.chat, notices.stranger(user))

    async def _hand_over(self, incoming: Incoming) -> None:
        try:
            await self._conversation.handle(incoming)
        except Exception:
            await self._outbox.add(incoming.chat, notices.FAILED)
            raise


def _user(event: types.Message | types.CallbackQuery) -> str:
    return str(event.from_user.id) if event.from_user else ""


def _is_private(message: types.MaybeInaccessibleMessageUnion) -> bool:
    return message.chat.type == ChatType.PRIVATE
