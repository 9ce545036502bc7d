"""The commands that change a loop's course, its limits or its checks, and those that answer its pause."""

import re
from contextlib import suppress

from bot.chat.context import STALE, MessageContext
from bot.chat.flags import Flags, with_flag
from bot.chat.texts.spans import Part, code, lines
from bot.services import HALTED, KillSwitch
from core.errors import UserError
from core.loop.events import (
    Approved,
    Cancelled,
    CheckChanged,
    LimitSet,
    PauseAsked,
    Rejected,
    Resumed,
    Skipped,
    Undone,
    UserMessage,
)
from core.loop.state import Loop, PauseReason
from core.text import dollars, duration

NOTHING_RUNS = "No loop is running here."

NOTHING_WAITS = "Nothing waits for approval."
YES_OR_NO: tuple[PauseReason, ...] = ("start", "plan", "command", "action", "budget", "time", "daily")
FOR_THE_OWNER: tuple[PauseReason, ...] = ("daily", "action")

_YES = re.compile(
    r"(?:(?:y|yes|yep|yeah|ok|okay|sure|go|go ahead|go on|do it|approved?|proceed|lgtm|please|👍)[\s,.!]*+)+"
)
_NO = re.compile(r"(?:n|no|nope|cancel|stop|reject)[.!]*")


async def tell(exchange: MessageContext, loop: Loop) -> None:
    """An answer if the loop is paused, else guidance."""
    if await answered(exchange, loop):
        return
    await exchange.request(loop, UserMessage(exchange.incoming.text, exchange.incoming.files), otherwise=NOTHING_RUNS)
    await exchange.acknowledge("" if loop.state == "paused" else "Noted for the next turn.")


async def cancel(exchange: MessageContext, what: str) -> None:
    if what.lower() == "all":
        await _brake(exchange).pull()
        await exchange.reply("🛑 All work is halted, and nothing starts until /resume all.")
        return
    if exchange.record.unfinished.pop(exchange.incoming.user, None) and not await exchange.open_loops():
        await exchange.reply("Nothing was started.")
        return
    await exchange.request(await exchange.loop(), Cancelled(exchange.pause), otherwise=NOTHING_RUNS)


async def pause(exchange: MessageContext, _: str) -> None:
    loop = await exchange.loop()
    if loop.state == "paused":
        raise UserError("It is paused already. /status shows what it waits for.")
    if not (loop.state == "running" and loop.pause_wanted):
        await exchange.request(loop, PauseAsked(), otherwise=f"Nothing to pause: the loop is {loop.state}.")
    if loop.state == "running":
        await exchange.reply("Pausing when this turn ends. /cancel ends it at once.")


async def resume(exchange: MessageContext, what: str) -> None:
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


async def skip(exchange: MessageContext, _: str) -> None:
    await exchange.request(await exchange.loop(), Skipped(exchange.pause), otherwise="There is no step to skip.")


async def undo(exchange: MessageContext, _: str) -> None:
    await exchange.request(await exchange.loop(), Undone(exchange.pause), otherwise="There is no step to undo.")


async def choose(exchange: MessageContext, number: str) -> None:
    loop = await exchange.loop_to_answer()
    choices = dict(enumerate(loop.pause.choices if loop.pause else (), 1))
    if not number.isdecimal() or int(number) not in choices:
        raise UserError(STALE if exchange.incoming.target else "/choose takes the number of one of the choices shown.")
    await exchange.request(loop, UserMessage(choices[int(number)], pause=exchange.pause), otherwise=STALE)


def _brake(exchange: MessageContext) -> KillSwitch:
    if not exchange.from_owner:
        raise UserError("Only the bot's owner can halt or release all work.")
    return exchange.services.brake


async def approve(exchange: MessageContext, _: str = "") -> None:
    loop = await exchange.loop_to_answer()
    if loop.pause and loop.pause.reason in FOR_THE_OWNER and not exchange.from_owner:
        raise UserError("Only the bot's owner can approve that.")
    await exchange.request(loop, Approved(exchange.pause or loop.pause_number, _who(exchange)), otherwise=NOTHING_WAITS)


async def reject(exchange: MessageContext, instead: str = "") -> None:
    loop = await exchange.loop_to_answer()
    await exchange.request(loop, Rejected(exchange.pause, _who(exchange)), otherwise=NOTHING_WAITS)
    if instead:
        await exchange.services.engine.submit(loop.id, UserMessage(instead))


async def budget(exchange: MessageContext, amount: str) -> None:
    loop, usd = await exchange.loop(), with_flag(Flags(), "budget", amount).budget or 0
    await exchange.request(loop, LimitSet(budget_usd=usd), otherwise="That changes nothing.")
    await exchange.reply(f"The budget is now {dollars(usd)} in all.")


async def timeout(exchange: MessageContext, length: str) -> None:
    loop, seconds = await exchange.loop(), with_flag(Flags(), "timeout", length).timeout or 0
    await exchange.request(loop, LimitSet(work_seconds=seconds), otherwise="That changes nothing.")
    await exchange.reply(f"The working time is now {duration(seconds)} in all.")


def is_yes_or_no(text: str) -> bool:
    words = text.strip().lower()
    return bool(_YES.fullmatch(words) or _NO.fullmatch(words))


def is_no(text: str) -> bool:
    return bool(_NO.fullmatch(text.strip().lower()))


async def answered(exchange: MessageContext, loop: Loop) -> bool:
    """Whether the message was a bare yes, no or figure that settles the loop's pause."""
    words = exchange.incoming.text.strip().lower()
    if not loop.pause or loop.pause.reason not in YES_OR_NO or exchange.incoming.files:
        return False
    if _YES.fullmatch(words):
        await approve(exchange)
    elif is_no(words) and loop.pause.reason != "plan":
        await reject(exchange)
    else:
        with suppress(UserError):
            if raise_limit := {"budget": budget, "time": timeout}.get(loop.pause.reason):
                await raise_limit(exchange, words)
                return True
        return False
    return True


def _who(exchange: MessageContext) -> str:
    return f"{'the owner' if exchange.from_owner else 'a user'} ({exchange.incoming.user})"


async def show_checks(exchange: MessageContext, _: str) -> None:
    rows: list[Part] = [
        [f"{number}. ", code(check.command), " (must pass by the end)" if check.goal else ""]
        for number, check in enumerate((await exchange.loop()).checks, 1)
    ]
    how = "At a pause, /drop N removes one, and /replace N COMMAND changes it."
    await exchange.reply(lines(*rows, how) if rows else "This loop has no checks.")


async def drop_check(exchange: MessageContext, number: str) -> None:
    await _change(exchange, number, "")


async def replace_check(exchange: MessageContext, argument: str) -> None:
    words = argument.split(maxsplit=1)
    if len(words) < 2:
        raise UserError("Write it as: /replace N COMMAND. /checks shows the numbers.")
    await _change(exchange, *words)


async def _change(exchange: MessageContext, number: str, command: str) -> None:
    loop = await exchange.loop()
    check = {str(place): check for place, check in enumerate(loop.checks, 1)}.get(number)
    if check is None:
        raise UserError("Name a check by its number. /checks shows them.")
    await exchange.request(loop, CheckChanged(check, command), otherwise="A check can be changed only at a pause.")
    await exchange.reply("Replaced " if command else "Dropped ", code(check.command), ".")
