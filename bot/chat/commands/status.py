"""The commands that show a loop and change nothing: /status, /plan, /diff, /log and /files."""

from collections.abc import Callable

from bot.access.chats import is_terminal
from bot.chat.context import MessageContext
from bot.chat.texts import progress
from bot.chat.texts.endings import not_sent
from bot.chat.texts.spans import Part, block, lines, message, quoted
from bot.services import HALTED
from core.text import head, tail

SHOWN_LENGTH, ATTACHED_LENGTH = 3500, 10_000_000
LOG_ENTRIES = 5000


async def status(exchange: MessageContext, _: str) -> None:
    await exchange.begin()  # Or each look-up queues behind the commits of every running loop.
    if exchange.services.brake.is_on:
        await exchange.reply(HALTED)
    if shortage := exchange.services.sites.room.shortage():
        await exchange.reply(quoted(shortage))
    loop = await exchange.loop()
    beside = [*await exchange.store.loops.beside(exchange.incoming.chat), *await exchange.asking()]
    others = {other.id: other for other in beside if other.id != loop.id}
    await exchange.send(progress.status(loop, (await exchange.open_loops())[1:], [*others.values()]))


async def plan(exchange: MessageContext, _: str) -> None:
    await exchange.send(progress.plan(await exchange.loop()))


async def diff(exchange: MessageContext, _: str) -> None:
    loop = await exchange.whole_loop()
    text = await exchange.services.errands.diff(loop, ATTACHED_LENGTH)
    await _show_or_attach(exchange, text or "Nothing has changed yet.", "changes.diff")


async def log(exchange: MessageContext, _: str) -> None:
    loop = await exchange.whole_loop()
    text = progress.readable(await exchange.store.loops.journal(loop.id, LOG_ENTRIES))
    await _show_or_attach(exchange, text or "Nothing has happened yet.", "log.txt", tail)


async def _show_or_attach(
    exchange: MessageContext, text: str, name: str, cut: Callable[[str, int], str] = head
) -> None:
    if len(text) <= SHOWN_LENGTH or is_terminal(exchange.incoming.chat):
        await exchange.reply(block(text))
        return
    whole = exchange.services.sites.spooled(name, text.encode())
    await exchange.send(message(block(cut(text, SHOWN_LENGTH // 4)), "\nThe whole of it is attached.", files=[whole]))


async def files(exchange: MessageContext, name: str) -> None:
    loop = await exchange.whole_loop()
    parcel = await exchange.services.errands.files(loop, name.strip())
    heading: Part = ["📎 ", quoted(loop.title)] if parcel.files else ""
    await exchange.send(message(lines(heading, not_sent(parcel.unsent)), files=parcel.files, loop=loop.id))
