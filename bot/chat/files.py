"""/files: what a loop has produced."""

from bot.chat.exchange import Exchange
from bot.chat.texts.endings import not_sent
from bot.chat.texts.spans import Part, lines, message, quoted


async def files(exchange: Exchange, name: str) -> None:
    loop = await exchange.whole_loop()
    parcel = await exchange.services.errands.files(loop, name.strip())
    heading: Part = ["📎 ", quoted(loop.title)] if parcel.files else ""
    await exchange.send(message(lines(heading, not_sent(parcel.unsent)), files=parcel.files, loop=loop.id))
