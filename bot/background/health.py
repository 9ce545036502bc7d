"""`GET /healthz`. Each part is judged when someone asks, so an idle bot is never woken for it."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

from bot.services import Services
from core.text import duration

STALL_TIMEOUTS = {"polling": 180.0, "delivery": 600.0, "scheduler": 300.0, "database": 5.0}
"""The seconds that each part may go without progress. One upload may take five minutes."""

Stalls = Callable[[], Mapping[str, float]]
"""For how many seconds each part of a transport has made no progress."""


@asynccontextmanager
async def healthz(services: Services, chats: str, stalls: Stalls = dict) -> AsyncIterator[None]:
    """`chats` is a GLOB pattern for those that this process serves."""
    if not (address := services.settings.health_listen):
        yield
        return
    from aiohttp import web

    from bot.web_server import listening

    async def answer(_: web.Request) -> web.Response:
        parts = {name: _judged(name, stall) for name, stall in {**stalls(), **await _stored(services, chats)}.items()}
        is_well = set(parts.values()) == {"ok"}
        return web.json_response(parts, status=HTTPStatus.OK if is_well else HTTPStatus.SERVICE_UNAVAILABLE)

    async with listening(web.get("/healthz", answer), *address, purpose="/healthz", setting="RALPH_HEALTH_LISTEN"):
        yield


async def _stored(services: Services, chats: str) -> dict[str, float]:
    """The scheduler is as late as the oldest due time that is still in the database."""
    try:
        async with asyncio.timeout(STALL_TIMEOUTS["database"]):
            reminder = await services.store.loops.next_due(chats)
            schedule = None if services.kill_switch.is_on else await services.store.schedules.next_due(chats)
    except (TimeoutError, sqlite3.Error):
        return {"database": STALL_TIMEOUTS["database"]}
    late = [time.time() - due.due_at for due in (reminder, schedule) if due and due.due_at]
    return {"scheduler": max(late, default=0), "database": 0}


def _judged(name: str, stall: float) -> str:
    return "ok" if stall < STALL_TIMEOUTS[name] else f"stuck for {duration(stall)}"
