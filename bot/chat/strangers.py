"""All that a stranger can reach: a link lets them in, and anything else is refused."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from bot.chat.context import MessageContext
from bot.chat.texts.spans import bold, code, message
from bot.chat.triggers import parse_command
from core.compat import renamed
from core.text import one_line, printable

log = structlog.get_logger()

VISIT_SECONDS = 3600
MAX_GUESSES = 5
PRIVATE = "This bot is private. Ask its owner for an invite link."
DEAD_LINK = "That link is used up or has expired. Get a new one where you got it."


@dataclass
class _Visit:
    began: float
    guesses: int = 0
    refused: bool = False


@renamed(exchange="context")
class StrangerHandler:
    """In one visit a stranger gets one refusal and a few guesses. Counted for each, so nobody locks another out."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._visits: dict[str, _Visit] = {}

    async def answer(self, context: MessageContext) -> None:
        incoming = context.incoming
        visit = self._visit_of(incoming.user)
        command, argument = parse_command(incoming.text) or ("", "")
        guess = argument if command == "start" else ""
        if guess and visit.guesses < MAX_GUESSES:
            if await enter(context, guess):
                self._visits.pop(incoming.user, None)
                return
            visit.guesses += 1
        if not visit.refused:
            visit.refused = True
            log.info("Refused a user who is not allowed", user=incoming.user)
            await context.reply(DEAD_LINK if guess else PRIVATE)

    def _visit_of(self, user: str) -> _Visit:
        now = self._clock()
        self._visits = {who: visit for who, visit in self._visits.items() if now - visit.began < VISIT_SECONDS}
        return self._visits.setdefault(user, _Visit(now))


async def enter(context: MessageContext, link_code: str) -> bool:
    """Whether the code let the user in, or made them the owner."""
    members, user = context.services.members, context.incoming.user
    name = one_line(printable(context.incoming.name), 100) or members.name_of(user)
    await context.begin()
    owner = members.owner
    role = await members.redeem(link_code, user, name)
    if role is None:
        return False
    log.info(f"Paired a new {role}", user=user, name=name)
    if role == "owner":
        welcome, more, news = "You own this bot.", " /invite lets someone else in.", " now owns this bot in your place."
    else:
        welcome, more, news = "You are in.", "", " opened your invite link. /users shows who is in."
    await context.reply(welcome, " Write ", code("Start Ralph Loop on"), " and your task, or see /help.", more)
    if owner and owner != user:
        await context.store.outbox.add(owner, message(bold(name), news))  # A private chat's key is its user's id.
    return True
