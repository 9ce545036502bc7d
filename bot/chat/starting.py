"""From a trigger to a queued loop."""

import secrets
import time
from dataclasses import replace

from bot.chat.exchange import STALE, Exchange
from bot.chat.flags import Flags
from bot.chat.texts.spans import Part, message, quoted
from bot.chat.triggers import Trigger, parse_task, parse_trigger, suggested_mode
from core.errors import UserError
from core.loop.modes import MODES
from core.loop.state import Limits, Loop
from core.messages import Button
from core.text import one_line, printable

TITLE_LENGTH = 60
KEPT_OFFERS = 5


async def start(exchange: Exchange, trigger: Trigger) -> None:
    incoming, record = exchange.incoming, exchange.record
    record.unfinished.pop(incoming.user, None)
    if trigger.refers_back:
        earlier = incoming.quote.text if incoming.quote else record.previous.get(incoming.user, "")
        trigger = _with_task(trigger, earlier)
    if not trigger.goal:
        record.unfinished[incoming.user] = incoming.text
        record.files += incoming.files
        await exchange.reply("What is the task? Send it as your next message.")
        return
    await enqueue(exchange, trigger)


async def enqueue(exchange: Exchange, trigger: Trigger) -> Loop:
    loop = _new_loop(exchange, trigger)
    await exchange.begin()
    ahead = await exchange.open_loops()
    await exchange.services.engine.enqueue(loop)
    exchange.record.files = []
    if ahead:
        held = ", which is paused" if ahead[0].state == "paused" else ""
        behind: Part = [quoted(ahead[0].title), held, f" and {len(ahead) - 1} more" if ahead[1:] else ""]
        await exchange.send(
            message(
                ["🕓 Queued: ", quoted(loop.title), ". It starts after ", behind, "."],
                buttons=[Button("Cancel", "/cancel", loop.id)],
                loop=loop.id,
            )
        )
    return loop


async def complete_trigger(exchange: Exchange) -> None:
    """The message is the task that the user's last trigger lacked."""
    trigger = parse_trigger(exchange.record.unfinished[exchange.incoming.user])
    assert trigger
    await start(exchange, _with_task(trigger, exchange.incoming.text))


async def offer(exchange: Exchange) -> None:
    target, offers = secrets.token_hex(4), exchange.record.offers
    exchange.record.offers = dict([*offers.items(), (target, exchange.incoming.text)][-KEPT_OFFERS:])
    await exchange.send(message("Shall I run that as a loop?", buttons=[Button("Run it", "/run", target)]))


async def accept_offer(exchange: Exchange, _: str) -> None:
    offers = exchange.record.offers
    text = offers.pop(exchange.incoming.target or next(reversed(offers), ""), None)
    if text is None:
        raise UserError(STALE)
    trigger = parse_task(text)
    await start(exchange, replace(trigger, mode=trigger.flags.mode or suggested_mode(text)))


def _with_task(trigger: Trigger, text: str) -> Trigger:
    if not text.strip():
        return replace(trigger, refers_back=False)
    task = parse_task(text)
    given = {name: value for name, value in vars(task.flags).items() if value != getattr(Flags(), name)}
    return replace(trigger, goal=task.goal, flags=replace(trigger.flags, **given), refers_back=False)


def _new_loop(exchange: Exchange, trigger: Trigger) -> Loop:
    incoming, settings, flags = exchange.incoming, exchange.services.settings, trigger.flags
    if (mode := MODES.get(trigger.mode)) is None:
        raise UserError(f"There is no {trigger.mode} mode. The modes are: {', '.join(MODES)}.")
    return Loop(
        id=secrets.token_hex(5),
        chat=incoming.chat,
        user=incoming.user,
        mode=mode,
        limits=Limits(
            iterations=mode.max_iterations if flags.max_iterations is None else flags.max_iterations,
            turn_seconds=settings.turn_timeout,
        ),
        goal=trigger.goal,
        title=one_line(printable(trigger.goal), TITLE_LENGTH),
        created_at=time.time(),
        attachments=(*exchange.record.files, *incoming.files),
        plan_only=flags.dry_run,
    )
