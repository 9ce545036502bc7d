"""The commands that change a loop's course."""

from bot.brake import HALTED, Brake
from bot.chat import approving
from bot.chat.exchange import STALE, Exchange
from core.errors import UserError
from core.loop.events import Cancelled, PauseAsked, Resumed, Skipped, Told, Undone
from core.loop.state import Loop

NOTHING_RUNS = "No loop is running here."


async def tell(exchange: Exchange, loop: Loop) -> None:
    """An answer if the loop is paused, else guidance."""
    if await approving.answered(exchange, loop):
        return
    await exchange.request(loop, Told(exchange.incoming.text, exchange.incoming.files), otherwise=NOTHING_RUNS)
    await exchange.acknowledge("" if loop.state == "paused" else "Noted for the next turn.")


async def cancel(exchange: Exchange, what: str) -> None:
    if what.lower() == "all":
        await _brake(exchange).pull()
        await exchange.reply("🛑 All work is halted, and nothing starts until /resume all.")
        return
    if exchange.record.unfinished.pop(exchange.incoming.user, None) and not await exchange.open_loops():
        await exchange.reply("Nothing was started.")
        return
    await exchange.request(await exchange.loop(), Cancelled(exchange.pause), otherwise=NOTHING_RUNS)


async def pause(exchange: Exchange, _: str) -> None:
    loop = await exchange.loop()
    if loop.state == "paused":
        raise UserError("It is paused already. /status shows what it waits for.")
    if not (loop.state == "running" and loop.pause_wanted):
        await exchange.request(loop, PauseAsked(), otherwise=f"Nothing to pause: the loop is {loop.state}.")
    if loop.state == "running":
        await exchange.reply("Pausing when this turn ends. /cancel ends it at once.")


async def resume(exchange: Exchange, what: str) -> None:
    if what.lower() == "all":
        await _brake(exchange).lift()
        await exchange.reply("Work goes on from where it was halted.")
        return
    if exchange.services.brake.is_on:
        await exchange.reply(HALTED)
    loop = await exchange.loop_to_answer()
    await exchange.request(loop, Resumed(exchange.pause), otherwise=f"Nothing to resume: the loop is {loop.state}.")
    if loop.state == "running":
        await exchange.reply("It goes on without the pause.")


async def skip(exchange: Exchange, _: str) -> None:
    await exchange.request(await exchange.loop(), Skipped(exchange.pause), otherwise="There is no step to skip.")


async def undo(exchange: Exchange, _: str) -> None:
    await exchange.request(await exchange.loop(), Undone(exchange.pause), otherwise="There is no step to undo.")


async def choose(exchange: Exchange, number: str) -> None:
    loop = await exchange.loop_to_answer()
    choices = dict(enumerate(loop.pause.choices if loop.pause else (), 1))
    if not number.isdecimal() or int(number) not in choices:
        raise UserError(STALE if exchange.incoming.target else "/choose takes the number of one of the choices shown.")
    await exchange.request(loop, Told(choices[int(number)], pause=exchange.pause), otherwise=STALE)


def _brake(exchange: Exchange) -> Brake:
    if not exchange.from_owner:
        raise UserError("Only the bot's owner can halt or release all work.")
    return exchange.services.brake
