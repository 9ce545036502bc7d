"""Every command: its names, what /help says of it, and what it does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.chat import starting, steering
from bot.chat.exchange import Exchange
from bot.chat.texts import progress
from bot.chat.texts.spans import code, lines


@dataclass(frozen=True)
class Command:
    """One with no `summary` is the typed form of a button, and stays out of the menu."""

    name: str
    run: Callable[[Exchange, str], Awaitable[None]]
    summary: str = ""
    aliases: tuple[str, ...] = ()


async def _status(exchange: Exchange, _: str) -> None:
    await exchange.send(progress.status(await exchange.loop(), (await exchange.open_loops())[1:]))


async def _plan(exchange: Exchange, _: str) -> None:
    await exchange.send(progress.plan(await exchange.loop()))


async def _help(exchange: Exchange, _: str) -> None:
    await exchange.reply(
        lines(
            [
                "Write ",
                code("Start Ralph Loop on"),
                " and your task. I plan it, work through it and tell you when it"
                " is done or I am stuck. What you send meanwhile guides the next turn.\n",
            ],
            *(f"/{name} — {summary}" for name, summary in MENU),
        )
    )


COMMANDS = (
    Command("status", _status, "where the loop stands"),
    Command("plan", _plan, "the whole plan"),
    Command("pause", steering.pause, "pause after this turn"),
    Command("resume", steering.resume, "go on after a pause or a stop", ("retry",)),
    Command("skip", steering.skip, "leave out the current step"),
    Command("cancel", steering.cancel, "end the loop at once", ("cancel_ralph", "stop")),
    Command("help", _help, "this list", ("start",)),
    Command("choose", steering.choose),
    Command("run", starting.accept_offer),
)
BY_NAME = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}
MENU = [(command.name, command.summary) for command in COMMANDS if command.summary]
