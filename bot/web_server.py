"""The small web servers of the webhook and of /healthz."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from core.errors import UserError


@asynccontextmanager
async def listening(route: web.RouteDef, host: str, port: int, *, purpose: str, setting: str) -> AsyncIterator[None]:
    """Serves one route while the block runs. `setting` names the variable to change if the address is taken."""
    app = web.Application()
    app.add_routes([route])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UserError(f"Cannot listen for {purpose} ({error.strerror}): change {setting}.") from None
        yield
    finally:
        await runner.cleanup()
