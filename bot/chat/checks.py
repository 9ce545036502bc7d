"""The commands that show the gate and, at a pause, change it."""

from bot.chat.exchange import Exchange
from bot.chat.texts.spans import Part, code, lines
from core.errors import UserError
from core.loop.events import CheckChanged


async def show(exchange: Exchange, _: str) -> None:
    rows: list[Part] = [
        [f"{number}. ", code(check.command), " (must pass by the end)" if check.goal else ""]
        for number, check in enumerate((await exchange.loop()).checks, 1)
    ]
    how = "At a pause, /drop N removes one, and /replace N COMMAND changes it."
    await exchange.reply(lines(*rows, how) if rows else "This loop has no checks.")


async def drop(exchange: Exchange, number: str) -> None:
    await _change(exchange, number, "")


async def replace(exchange: Exchange, argument: str) -> None:
    words = argument.split(maxsplit=1)
    if len(words) < 2:
        raise UserError("Write it as: /replace N COMMAND. /checks shows the numbers.")
    await _change(exchange, *words)


async def _change(exchange: Exchange, number: str, command: str) -> None:
    loop = await exchange.loop()
    check = {str(place): check for place, check in enumerate(loop.checks, 1)}.get(number)
    if check is None:
        raise UserError("Name a check by its number. /checks shows them.")
    await exchange.request(loop, CheckChanged(check, command), otherwise="A check can be changed only at a pause.")
    await exchange.reply("Replaced " if command else "Dropped ", code(check.command), ".")
