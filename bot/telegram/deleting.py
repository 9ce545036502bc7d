"""Taking a person's message out of the chat."""

import asyncio
from collections.abc import Sequence

import structlog
from aiogram.methods import DeleteMessage

from bot.telegram.api import Api, Fault, Refused

log = structlog.get_logger()

TRIES = 3


async def delete(api: Api, chat: int, pieces: Sequence[int]) -> bool:
    """Whether every piece of it is gone."""
    return all(await asyncio.gather(*(_delete_one(api, chat, piece) for piece in pieces)))


async def _delete_one(api: Api, chat: int, message_id: int) -> bool:
    for failures in range(1, TRIES + 1):
        try:
            return await api.call(DeleteMessage(chat_id=chat, message_id=message_id))
        except Fault as fault:
            if "message to delete not found" in str(fault):
                return True
            if isinstance(fault, Refused) or failures == TRIES:
                log.warning("Could not delete a message", chat=chat, cause=str(fault))
                break
        await asyncio.sleep(api.timing.backoff(failures))
    return False
