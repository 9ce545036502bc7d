"""Taking a person's message out of the chat."""

import asyncio
from collections.abc import Sequence

import structlog
from aiogram import types
from aiogram.methods import DeleteMessage

from bot.telegram.address import Address
from bot.telegram.api import Fault, Refused
from bot.telegram.pacing import Pacer
from bot.telegram.timing import Timing

log = structlog.get_logger()

TRIES = 3


async def delete(pacer: Pacer, timing: Timing, chat: str, pieces: Sequence[types.Message]) -> bool:
    """Whether every piece of it is gone. It gives up on a long flood wait, which would hold up a /cancel."""
    deletions = (_delete_one(pacer, timing, Address.parse(chat), piece) for piece in pieces)
    try:
        return all(await asyncio.wait_for(asyncio.gather(*deletions), 2 * timing.request))
    except TimeoutError:
        return False


async def _delete_one(pacer: Pacer, timing: Timing, address: Address, piece: types.Message) -> bool:
    for failures in range(1, TRIES + 1):
        try:
            return await pacer.call(address, DeleteMessage(chat_id=piece.chat.id, message_id=piece.message_id))
        except Fault as fault:
            if "message to delete not found" in str(fault):
                return True
            if isinstance(fault, Refused) or failures == TRIES:
                log.warning("Could not delete a message", chat=address.chat, cause=str(fault))
                break
        await asyncio.sleep(timing.backoff(failures))
    return False
