"""The live card: a loop's start message, edited in place."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from bot.telegram.address import ChatAddress, is_telegram
from bot.telegram.api import Api, Refused, TemporaryError
from bot.telegram.delivery import Delivery
from bot.telegram.keyed_tasks import KeyedTasks
from bot.telegram.render import RenderedPart, render
from bot.telegram.sender import Sender
from core.messages import Message
from storage.sqlite.chats import LEFT_BEHIND
from storage.sqlite.outbox import Outbox

log = structlog.get_logger()

CardSource = Callable[[str], Awaitable[tuple[str, Message] | None]]
"""Gives a loop's chat, and its card as it should look now."""


class Cards:
    """A card is marked stale in the outbox while edits are due, so that its last state is shown after a restart too."""

    def __init__(self, api: Api, sender: Sender, outbox: Outbox, delivery: Delivery, source: CardSource) -> None:
        self._timing = api.timing
        self._sender = sender
        self._outbox = outbox
        self._messages = delivery.lanes
        self._source = source
        self.lanes = KeyedTasks(self._follow, api)

    async def load(self) -> None:
        for loop in await self._outbox.stale_cards():
            self.lanes.wake(loop)

    async def _follow(self, loop: str) -> None:
        shown: RenderedPart | None = None
        failures = 0
        while card := await self._when_quiet(loop):
            address, message_id, part = card
            try:
                if part != shown:
                    await self._edit(address, message_id, part)
                shown, failures = part, 0
            except TemporaryError as fault:
                log.warning("Could not edit a card; trying again", loop=loop, cause=str(fault))
                shown, failures = None, failures + 1
                await asyncio.sleep(self._timing.backoff(failures))
                continue
            await asyncio.sleep(self._timing.card_in_group if address.is_group else self._timing.card)
            if not self.lanes.take_wake(loop):
                break
        await self._outbox.mark_card(loop, stale=False)

    async def _when_quiet(self, loop: str) -> tuple[ChatAddress, int, RenderedPart] | None:
        """The newest card, at a moment when its chat has no message waiting and calls to spare."""
        while True:
            await self._outbox.mark_card(loop, stale=True)
            await self._sender.pacer.spare_turn()
            self.lanes.take_wake(loop)
            found = await self._source(loop)
            if found is None or not is_telegram(found[0]):
                return None
            chat, address, parts = found[0], ChatAddress.parse(found[0]), render(found[1])
            if self._messages.busy(chat):
                await self._messages.finished(chat)
            elif (delay := self._sender.pacer.wait_for_spare(address)) > 0:
                await asyncio.sleep(delay)
            elif (message_id := await self._outbox.card_of(loop)) == LEFT_BEHIND and found[1].buttons:
                await self._outbox.add(chat, found[1])  # The loop is still open, so the supergroup gets a card too.
            else:
                return (address, message_id, parts[0]) if message_id and parts else None

    async def _edit(self, address: ChatAddress, message_id: int, part: RenderedPart) -> None:
        try:
            await self._sender.edit(address, message_id, part)
        except Refused as refusal:
            # It is unchanged, or someone deleted it.
            log.debug("Telegram refused to edit a card", chat=address.chat, cause=str(refusal))
