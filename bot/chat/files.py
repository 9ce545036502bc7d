"""/files: what a loop has produced."""

from pathlib import PurePath

from bot.chat.exchange import Exchange
from bot.chat.texts.endings import not_sent
from bot.chat.texts.spans import Part, lines, message, quoted
from core.engine.site import Site
from core.errors import UserError


async def files(exchange: Exchange, name: str) -> None:
    loop = await exchange.whole_loop()
    site = Site(exchange.services.sites, loop)
    paths = await site.produced(loop)
    if name := name.strip():
        paths = [path for path in paths if name in (path, PurePath(path).name)]
    if not paths:
        raise UserError("This loop made no file of that name. /files sends them all." if name else "No files yet.")
    parcel = await site.send_out(paths, loop.head)
    heading: Part = ["📎 ", quoted(loop.title)] if parcel.files else ""
    await exchange.send(message(lines(heading, not_sent(parcel.unsent)), files=parcel.files, loop=loop.id))
