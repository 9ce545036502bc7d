"""The commands that set, list, snooze and remove reminders, and the words "remind me"."""

import asyncio
import secrets
import time
from dataclasses import replace

from bot.access.chats import TERMINAL, is_terminal
from bot.chat.context import MessageContext
from bot.chat.texts import reminders as texts
from bot.chat.timetable import Timetable
from bot.chat.triggers import reminder_request
from bot.schedules.time_words import Phrase, as_delay, pattern, split_inner, split_leading, time_in
from bot.schedules.timing import timing_of
from core.errors import UserError
from core.text import one_line
from storage.sqlite.reminders import Reminder

USAGE = (
    "Write /remind, when, and then the text. When is like “in 20 minutes”, “tomorrow at 3pm” or “every monday at 9am”."
)
NONE_HERE = f"There is no reminder here. {USAGE}"
MAX_LENGTH = 3000
USUAL_SNOOZE = "10m"

_ME = pattern(r"(?:me|us)\b[,:]?\s*+")
_OPENING = pattern(r"(?:to|that|about|of)\b[,:]?\s*+")
_THE_QUOTE = pattern(r"(?:this|that|it)?[.!?]*+")
_REPLY = pattern(r"(?:(?P<done>done)|snooze\b\s*+(?P<delay>.*?))[.!]*+")


async def remind(context: MessageContext, argument: str) -> None:
    request = argument[me.end() :] if (me := _ME.match(argument)) else argument
    if not request:
        raise UserError(USAGE)
    with context.keeping_files_if_refused():
        await _set(context, request, await asyncio.to_thread(_split, request))


async def asked(context: MessageContext) -> bool:
    """Whether the message, which is no command, asked for a reminder or answered one."""
    incoming = context.incoming
    if incoming.quote and incoming.quote.role == "reminder" and (reply := _REPLY.fullmatch(incoming.bare_text)):
        await (done(context, "") if reply["done"] else snooze(context, reply["delay"]))
        return True
    if incoming.forwarded or context.handle or (request := reminder_request(incoming.text)) is None:
        return False
    with context.keeping_files_if_refused():
        found = await asyncio.to_thread(_split, request)
        # With no time in it, "remind me of the plan?" is a question, and "remind me to test it" may be guidance.
        if not found and (request.endswith("?") or await context.open_loops()):
            return False
        await _set(context, request, found)
    return True


async def show(context: MessageContext, _: str) -> None:
    if not (reminders := await _all(context)):
        raise UserError(NONE_HERE)
    await context.send(texts.listed(reminders, context.timezone))


async def unremind(context: MessageContext, which: str) -> None:
    await context.begin()
    reminders = await _all(context)
    if reminders[1:] and not which:
        await context.reply("Which one? Write /unremind and its number, or /unremind all.")
        await show(context, "")
        return
    if which.lower() not in ("", "all"):
        reminders = [await _chosen(context, which)]
    if not reminders:
        raise UserError(NONE_HERE)
    for reminder in reminders:
        _require_rights(context, reminder)
    for reminder in reminders:
        await context.store.reminders.remove(reminder.key)
    await context.send(texts.removed(reminders))


async def done(context: MessageContext, which: str) -> None:
    await context.begin()
    reminder = await _chosen(context, which)
    if reminder.timing.is_single:
        await context.store.reminders.remove(reminder.key)
    else:
        await context.store.reminders.put(replace(reminder, question=""))
    await context.send(texts.done(reminder, context.timezone))


async def snooze(context: MessageContext, argument: str) -> None:
    first, _, rest = argument.partition(" ")
    is_numbered = first.strip("#.").isdecimal() and not await asyncio.to_thread(time_in, argument)
    which, when = (first, rest.strip()) if is_numbered else ("", argument)
    reminder = await _chosen(context, which)
    phrase = await asyncio.to_thread(time_in, when.removeprefix("until ") or USUAL_SNOOZE)
    if not (phrase and (timing := await asyncio.to_thread(timing_of, phrase, time.time())).is_single):
        raise UserError(f"I cannot snooze until “{one_line(when, 40)}”. Write one time, such as 10m or tomorrow at 9.")
    later = replace(reminder, timing=timing, due_at=None, sent_at=0, question="")
    if not reminder.timing.is_single:
        # A copy, so that the one which repeats keeps its times. A second snooze replaces the first.
        copy = await context.store.reminders.get(key := f"{reminder.key}+")
        later = replace(later, key=key, number=copy.number if copy else 0)
    timetable = Timetable(context.store, context.services.settings)
    dated = await timetable.dated(later, context.timezone)
    await context.begin()
    dated = await timetable.keep(dated)
    if later.key != reminder.key and (repeating := await context.store.reminders.get(reminder.key)):
        await context.store.reminders.put(replace(repeating, question=""))
    await context.send(dated.reply)


def _split(request: str) -> tuple[Phrase, str] | None:
    """The time and the text of "WHEN to X", or of "to X WHEN"."""
    if len(request) > MAX_LENGTH:
        raise UserError(f"A reminder holds at most {MAX_LENGTH:,} characters.")
    if not (found := split_leading(as_delay(request)) or split_inner(request)):
        return None
    phrase, text = found
    follows_a_colon = request.removesuffix(text).rstrip().endswith(":")
    return phrase, text[opening.end() :] if not follows_a_colon and (opening := _OPENING.match(text)) else text


async def _set(context: MessageContext, request: str, found: tuple[Phrase, str] | None) -> None:
    incoming = context.incoming
    if is_terminal(incoming.chat) and incoming.chat != TERMINAL:
        raise UserError("Reminders come in the chat that `ralphbot serve` opens. Set it there.")
    if incoming.files:
        raise UserError("A reminder holds no files, so I set none. Send it again as text alone.")
    if not found:
        raise UserError(f"I cannot tell when in “{one_line(request, 80)}”, so I set no reminder. {USAGE}")
    phrase, text = found
    if incoming.quote and _THE_QUOTE.fullmatch(text):
        text = incoming.quote.text.removeprefix(texts.BELL).strip()
    if not text:
        raise UserError(f"What shall I remind you of? Write it after the time: /remind {phrase.words} call the bank")
    timing = await asyncio.to_thread(timing_of, phrase, time.time())
    timetable = Timetable(context.store, context.services.settings)
    reminder = Reminder(secrets.token_hex(5), incoming.chat, incoming.user, timing, text)
    dated = await timetable.dated(reminder, context.timezone)
    await context.begin()
    await context.send((await timetable.keep(dated)).reply)


async def _all(context: MessageContext) -> list[Reminder]:
    return await context.store.reminders.in_chat(context.incoming.chat)


async def _chosen(context: MessageContext, which: str) -> Reminder:
    """The reminder of the button, of the number or of the message replied to, or else the one that came last."""
    incoming, reminders = context.incoming, await _all(context)
    replied_to = incoming.quote.question if incoming.quote and incoming.quote.role == "reminder" else ""
    if key := incoming.target or ("" if which else replied_to.partition("@")[0]):
        chosen, otherwise = [one for one in reminders if one.key == key], "That reminder is gone already."
    elif which:
        chosen = [one for one in reminders if str(one.number) == which.strip("#.")]
        otherwise = "No reminder here has that number. /reminders lists them."
    else:
        chosen = sorted((one for one in reminders if one.question), key=lambda one: -one.sent_at)
        otherwise = "No reminder waits for an answer. /reminders lists them, each with its number."
    if not chosen:
        raise UserError(otherwise)
    _require_rights(context, chosen[0])
    return chosen[0]


def _require_rights(context: MessageContext, reminder: Reminder) -> None:
    if reminder.user != context.incoming.user:
        context.rights.require_owner(f"Only whoever set reminder {reminder.number}, or the bot's owner, can change it.")
