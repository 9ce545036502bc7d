"""Yes and no: approvals, and limits that a person raises."""

import re
from contextlib import suppress

from bot.chat.exchange import Exchange
from bot.chat.flags import Flags, with_flag
from core.errors import UserError
from core.loop.events import Approved, LimitSet, Rejected, Told
from core.loop.state import Loop, PauseReason
from core.text import dollars, duration

NOTHING_WAITS = "Nothing waits for approval."
YES_OR_NO: tuple[PauseReason, ...] = ("start", "plan", "command", "action", "budget", "time", "daily")
FOR_THE_OWNER: tuple[PauseReason, ...] = ("daily", "action")

_YES = re.compile(
    r"(?:(?:y|yes|yep|yeah|ok|okay|sure|go|go ahead|go on|do it|approved?|proceed|lgtm|please|👍)[\s,.!]*+)+"
)
_NO = re.compile(r"(?:n|no|nope|cancel|stop|reject)[.!]*")


async def approve(exchange: Exchange, _: str = "") -> None:
    loop = await exchange.loop_to_answer()
    if loop.pause and loop.pause.reason in FOR_THE_OWNER and not exchange.from_owner:
        raise UserError("Only the bot's owner can approve that.")
    await exchange.request(loop, Approved(exchange.pause or loop.pause_number, _who(exchange)), otherwise=NOTHING_WAITS)


async def reject(exchange: Exchange, instead: str = "") -> None:
    loop = await exchange.loop_to_answer()
    await exchange.request(loop, Rejected(exchange.pause, _who(exchange)), otherwise=NOTHING_WAITS)
    if instead:
        await exchange.services.engine.submit(loop.id, Told(instead))


async def budget(exchange: Exchange, amount: str) -> None:
    loop, usd = await exchange.loop(), with_flag(Flags(), "budget", amount).budget or 0
    await exchange.request(loop, LimitSet(budget_usd=usd), otherwise="That changes nothing.")
    await exchange.reply(f"The budget is now {dollars(usd)} in all.")


async def timeout(exchange: Exchange, length: str) -> None:
    loop, seconds = await exchange.loop(), with_flag(Flags(), "timeout", length).timeout or 0
    await exchange.request(loop, LimitSet(work_seconds=seconds), otherwise="That changes nothing.")
    await exchange.reply(f"The working time is now {duration(seconds)} in all.")


def is_yes_or_no(text: str) -> bool:
    words = text.strip().lower()
    return bool(_YES.fullmatch(words) or _NO.fullmatch(words))


def is_no(text: str) -> bool:
    return bool(_NO.fullmatch(text.strip().lower()))


async def answered(exchange: Exchange, loop: Loop) -> bool:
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


def _who(exchange: Exchange) -> str:
    return f"{'the owner' if exchange.from_owner else 'a user'} ({exchange.incoming.user})"
