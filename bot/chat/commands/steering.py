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


async def tell(context: MessageContext, loop: Loop) -> None:
    """An answer if the loop is paused, else guidance."""
    if await answered(context, loop):
        return
    await context.request(loop, UserMessage(context.incoming.text, context.incoming.files), otherwise=NOTHING_RUNS)
    await context.acknowledge("" if loop.state == "paused" else "Noted for the next turn.")


async def cancel(context: MessageContext, what: str) -> None:
    if what.lower() == "all":
        await _kill_switch(context).pull()
        await context.reply("🛑 All work is halted, and nothing starts until /resume all.")
        return
    if context.record.unfinished.pop(context.incoming.user, None) and not await context.open_loops():
        await context.reply("Nothing was started.")
        return
    await context.request(await context.loop(), Cancelled(context.pause), otherwise=NOTHING_RUNS)


async def pause(context: MessageContext, _: str) -> None:
    loop = await context.loop()
    if loop.state == "paused":
        raise UserError("It is paused already. /status shows what it waits for.")
    if not (loop.state == "running" and loop.pause_wanted):
        await context.request(loop, PauseAsked(), otherwise=f"Nothing to pause: the loop is {loop.state}.")
    if loop.state == "running":
        await context.reply("Pausing when this turn ends. /cancel ends it at once.")


async def resume(context: MessageContext, what: str) -> None:
    if what.lower() == "all":
        await _kill_switch(context).lift()
        await context.reply("Work goes on from where it was halted.")
        return
    if context.services.kill_switch.is_on:
        await context.reply(HALTED)
    loop = await context.loop_to_answer()
    await context.request(loop, Resumed(context.pause), otherwise=f"Nothing to resume: the loop is {loop.state}.")
    if loop.state == "running":
        await context.reply("It goes on without the pause.")


async def skip(context: MessageContext, _: str) -> None:
    await context.request(await context.loop(), Skipped(context.pause), otherwise="There is no step to skip.")


async def undo(context: MessageContext, _: str) -> None:
    await context.request(await context.loop(), Undone(context.pause), otherwise="There is no step to undo.")


async def choose(context: MessageContext, number: str) -> None:
    loop = await context.loop_to_answer()
    choices = dict(enumerate(loop.pause.choices if loop.pause else (), 1))
    if not number.isdecimal() or int(number) not in choices:
        raise UserError(STALE if context.incoming.target else "/choose takes the number of one of the choices shown.")
    await context.request(loop, UserMessage(choices[int(number)], pause=context.pause), otherwise=STALE)


def _kill_switch(context: MessageContext) -> KillSwitch:
    if not context.from_owner:
        raise UserError("Only the bot's owner can halt or release all work.")
    return context.services.kill_switch


async def approve(context: MessageContext, _: str = "") -> None:
    loop = await context.loop_to_answer()
    if loop.pause and loop.pause.reason in FOR_THE_OWNER and not context.from_owner:
        raise UserError("Only the bot's owner can approve that.")
    await context.request(loop, Approved(context.pause or loop.pause_number, _who(context)), otherwise=NOTHING_WAITS)


async def reject(context: MessageContext, instead: str = "") -> None:
    loop = await context.loop_to_answer()
    await context.request(loop, Rejected(context.pause, _who(context)), otherwise=NOTHING_WAITS)
    if instead:
        await context.services.engine.submit(loop.id, UserMessage(instead))


async def budget(context: MessageContext, amount: str) -> None:
    loop, usd = await context.loop(), with_flag(Flags(), "budget", amount).budget or 0
    await context.request(loop, LimitSet(budget_usd=usd), otherwise="That changes nothing.")
    await context.reply(f"The budget is now {dollars(usd)} in all.")


async def timeout(context: MessageContext, length: str) -> None:
    loop, seconds = await context.loop(), with_flag(Flags(), "timeout", length).timeout or 0
    await context.request(loop, LimitSet(work_seconds=seconds), otherwise="That changes nothing.")
    await context.reply(f"The working time is now {duration(seconds)} in all.")


def is_yes_or_no(text: str) -> bool:
    words = text.strip().lower()
    return bool(_YES.fullmatch(words) or _NO.fullmatch(words))


def is_no(text: str) -> bool:
    return bool(_NO.fullmatch(text.strip().lower()))


async def answered(context: MessageContext, loop: Loop) -> bool:
    """Whether the message was a bare yes, no or figure that settles the loop's pause."""
    words = context.incoming.text.strip().lower()
    if not loop.pause or loop.pause.reason not in YES_OR_NO or context.incoming.files:
        return False
    if _YES.fullmatch(words):
        await approve(context)
    elif is_no(words) and loop.pause.reason != "plan":
        await reject(context)
    else:
        with suppress(UserError):
            if raise_limit := {"budget": budget, "time": timeout}.get(loop.pause.reason):
                await raise_limit(context, words)
                return True
        return False
    return True


def _who(context: MessageContext) -> str:
    return f"{'the owner' if context.from_owner else 'a user'} ({context.incoming.user})"


async def show_checks(context: MessageContext, _: str) -> None:
    rows: list[Part] = [
        [f"{number}. ", code(check.command), " (must pass by the end)" if check.goal else ""]
        for number, check in enumerate((await context.loop()).checks, 1)
    ]
    how = "At a pause, /drop N removes one, and /replace N COMMAND changes it."
    await context.reply(lines(*rows, how) if rows else "This loop has no checks.")


async def drop_check(context: MessageContext, number: str) -> None:
    await _change(context, number, "")


async def replace_check(context: MessageContext, argument: str) -> None:
    words = argument.split(maxsplit=1)
    if len(words) < 2:
        raise UserError("Write it as: /replace N COMMAND. /checks shows the numbers.")
    await _change(context, *words)


async def _change(context: MessageContext, number: str, command: str) -> None:
    loop = await context.loop()
    check = {str(place): check for place, check in enumerate(loop.checks, 1)}.get(number)
    if check is None:
        raise UserError("Name a check by its number. /checks shows them.")
    await context.request(loop, CheckChanged(check, command), otherwise="A check can be changed only at a pause.")
    await context.reply("Replaced " if command else "Dropped ", code(check.command), ".")
