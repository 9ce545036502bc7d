"""/watch and /unwatch, and the answers to what a watch asks."""

import secrets
from contextlib import suppress
from dataclasses import replace

from bot.chat.addressing import STALE, handle_of
from bot.chat.answers import is_yes, is_yes_or_no
from bot.chat.context import MessageContext
from bot.chat.pull_requests import publish, pull_of
from bot.chat.texts import pulls, watching
from bot.chat.watches import WatchedPull, end_watch, subject_of
from core.errors import UserError
from core.loop.state import Loop
from core.messages import Message
from core.projects.forges.protocol import ForgeUnavailable
from storage.sqlite.pulls import PullRecord
from storage.sqlite.watches import Watch

NOT_WATCHING = "I am not watching a pull request here. /watch begins that."


async def watch(context: MessageContext, argument: str) -> None:
    context.rights.require("projects")
    await context.refuse_if_marked("withdrawn")
    if "on" in argument.lower().split():
        await _go_on(context)
        return
    loop = await context.loop()
    record = await pull_of(context.store, loop)
    if record and record.number:
        await _begin(context, loop, record)
        return
    published = await publish(context.services, await context.whole_loop())
    said = pulls.published(published, context.services.settings.forge_for(published.record.remote))
    if published.record.number:
        await _begin(context, loop, published.record, first=said)
    else:
        await context.send(said)
        await context.reply("There is no pull request that I can watch.")


async def _begin(context: MessageContext, loop: Loop, record: PullRecord, first: Message | None = None) -> None:
    incoming, watches = context.incoming, context.store.watches
    budget = _budget(context, loop)
    fresh = Watch(record.url, record.number, record.chat, incoming.user, f"pr{secrets.token_hex(4)}", record.key)
    subject = await subject_of(context.services, fresh)
    await (context.send(first) if first else _require_open(subject))
    await context.begin()
    known = await watches.get(record.url) or replace(fresh, is_on=False, budget_usd=budget, grant_usd=budget)
    if known.is_on:
        await context.send(watching.goes_on(known, record))
        return
    # What it asked and said before /unwatch is out of sight by now.
    begun = replace(known, is_on=True, user=incoming.user, pull=record.key, asking="", said=(), troubles=(), retry_at=0)
    await watches.put(begun, is_due=True)
    await context.send(watching.began(begun, subject.loop, holds_back=loop.id not in record.loops))
    await context.warn_if_halted()


async def _require_open(subject: WatchedPull) -> None:
    """Refuses a pull request that has ended. A forge that is down is no reason not to watch."""
    repository, number = subject.repository, subject.record.number
    with suppress(ForgeUnavailable):
        state = (await repository.forge.pull(repository.name, number)).state
        if state != "open":
            cure = "Reopen it, or /pr new opens another" if state == "closed" else "/pr new opens one for later work"
            raise UserError(f"Pull request #{number} is {state}, so there is nothing to watch. {cure}.")


def _budget(context: MessageContext, loop: Loop) -> float:
    """What all the follow-ups may spend together: as much as one loop may."""
    if loop.limits.budget_is_explicit:
        return loop.limits.budget_usd
    return context.record.defaults.budget or context.services.settings.budget


async def _go_on(context: MessageContext) -> None:
    await context.begin()
    asking = await _watch_meant(context)
    if not asking.asking or context.pause not in (None, asking.ask_number):
        raise UserError(STALE if context.incoming.target else "The watch has asked nothing, and goes on as it is.")
    await _grant(context, asking)


async def _grant(context: MessageContext, asking: Watch) -> None:
    await context.store.watches.put(asking.granted(), is_due=True)
    await context.reply(f"I go on with pull request #{asking.number}.")
    await context.warn_if_halted()


async def unwatch(context: MessageContext, argument: str) -> None:
    await context.begin()
    every = await context.store.watches.in_chat(context.incoming.chat) if "all" in argument.lower().split() else []
    for one in every or [await _watch_meant(context)]:
        await _end(context, one)


async def _end(context: MessageContext, ending: Watch) -> None:
    if ending.user != context.incoming.user:
        context.rights.require("projects")
    await context.reply(f"I stopped watching pull request #{ending.number}, and push nothing more there by myself.")
    await end_watch(context.services, ending)


async def _watch_meant(context: MessageContext) -> Watch:
    """The watch of the loop that the message names, else the chat's only one."""
    store = context.store
    here = await store.watches.in_chat(context.incoming.chat)
    if loop := await context.resolver.named():
        record = await pull_of(store, loop)
        if not (here := [one for one in here if record and one.pull == record.key]):
            raise UserError("I am not watching that pull request. /watch begins that.")
    if not here:
        raise UserError(NOT_WATCHING)
    if len(here) == 1:
        return here[0]
    rows = [
        f"{handle_of(last)} {one.url}"
        for one in here
        if (record := await store.pulls.get(one.pull)) and (last := await store.loops.get(record.loop))
    ]
    raise UserError("\n".join(["Which pull request is that for? Write it again with the handle at the end.", *rows]))


async def answered(context: MessageContext, command: str) -> bool:
    """Whether the message was a yes or a no to a watch's question. `command` is its name, if it is one."""
    words = {"approve": "yes", "reject": "no"}.get(command) or context.incoming.bare_text
    if context.incoming.target or not is_yes_or_no(words):
        return False
    question = await context.resolver.question()
    here = await context.store.watches.in_chat(context.incoming.chat)
    if not (url := next((one.url for one in here if question and one.question == question), "")):
        return False
    # With a loop that waits too, only a reply says which of the two is meant.
    if not context.incoming.quote and await context.resolver.waiting():
        return False
    await context.begin()
    asking = await context.store.watches.get(url)
    if not (asking and asking.question == question):
        raise UserError(STALE)
    context.rights.require("projects")
    if is_yes(words):
        await _grant(context, asking)
    elif asking.asking == "retry":
        await context.store.watches.put(replace(asking, asking=""))
        await context.reply(f"I leave that as it is, and go on watching pull request #{asking.number}.")
    else:
        await _end(context, asking)
    return True
