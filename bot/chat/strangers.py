"""All that a stranger can reach: a link lets them in, and anything else is refused."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from bot.chat.context import MessageContext
from bot.chat.texts.spans import Part, bold, code, message
from bot.chat.triggers import parse_command
from core.text import one_line, printable

log = structlog.get_logger()

VISIT_SECONDS = 3600
MAX_GUESSES = 5
PRIVATE = "This bot is private. Ask its owner for an invite link."
DEAD_LINK = "That link is used up or has expired. Get a new one where you got it."


@dataclass
class _Visit:
    """What one stranger has tried since their hour began."""

    began: float
    guesses: int = 0
    refused: bool = False


class StrangerHandler:
    """Answers users who are not allowed in. Each gets one refusal and a few tries at a link in an hour."""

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
    """Redeem a link's code, and say whether it let the user in or made them the owner."""
    members = context.services.members
    user = context.incoming.user
    name = one_line(printable(context.incoming.name), 100) or members.name_of(user)
    await context.begin()
    owner = members.owner
    role = await members.redeem(link_code, user, name)
    if role is None:
        return False
    log.info(f"Paired a new {role}", user=user, name=name)
    how: Part = [" Write ", code("Start Ralph Loop on"), " and your task, or see /help."]
    if role == "owner":
        await context.reply("You own this bot.", how, " /invite lets someone else in.")
        news = " now owns this bot in your place."
    else:
        await context.reply("You are in.", how)
        news = " opened your invite link. /users shows who is in."
    if owner and owner != user:
        await context.store.outbox.add(owner, message(bold(name), news))  # A private chat's key is its user's id.
    return True
