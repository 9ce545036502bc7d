"""The commands that make, list and remove schedules, and the time zone that they keep to."""

import asyncio
import secrets
import time
from dataclasses import replace

from bot.access.chats import TERMINAL, is_terminal
from bot.chat.addressing import ASKS_FOR_DETAIL
from bot.chat.answers import is_yes_or_no
from bot.chat.commands import reminders
from bot.chat.commands.secrets import drop_login
from bot.chat.context import MessageContext
from bot.chat.new_loop import new_run
from bot.chat.texts import schedules as texts
from bot.chat.texts.spans import message
from bot.chat.timetable import DatedEntry, Entry, Timetable, in_new_zone
from bot.schedules.timing import USAGE, split_timing
from bot.settings.zones import zone_named
from core.errors import UserError
from core.files import discard
from storage.sqlite.schedules import Schedule

NONE_HERE = f"Nothing is scheduled here. {USAGE}"
MAX_WORDS_IN_A_ZONE = 2


async def schedule(context: MessageContext, argument: str) -> None:
    incoming = context.incoming
    _refuse_what_cannot_run(context)
    if not argument:
        raise UserError(USAGE)
    timing, task = await asyncio.to_thread(split_timing, argument)
    task = await drop_login(context, task)
    number = max((other.number for other in await _all(context)), default=0) + 1
    project = context.record.project
    lane = secrets.token_hex(5)
    made = Schedule(lane, incoming.chat, incoming.user, number=number, timing=timing, task=task, project=project)
    # Whatever would refuse a run refuses the schedule, while someone is there to hear it.
    run = await new_run(context.services, made)
    made = replace(made, title=run.title, project=run.project.name if run.project else "")
    timetable = Timetable(context.store, context.services.settings)
    await _confirm(context, await timetable.dated(made, context.timezone))


async def show(context: MessageContext, _: str) -> None:
    if not (schedules := await _all(context)):
        raise UserError(NONE_HERE)
    await context.send(texts.listed(schedules, context.timezone))


async def unschedule(context: MessageContext, which: str) -> None:
    await context.begin()
    schedules = await _all(context)
    if schedules[1:] and not which:
        which_one = "Which one? Write /unschedule and its number, or /unschedule all."
        await context.send(message(which_one, question=ASKS_FOR_DETAIL))
        await show(context, "")
        return
    chosen = _chosen(schedules, which, context.incoming.target)
    _require_rights(context, chosen)
    for one in chosen:
        await context.store.schedules.remove(one.lane)
    going = [run for one in chosen for run in await context.store.loops.open_in(one.queue)]
    await context.send(texts.removed(chosen, going))


async def timezone(context: MessageContext, written: str) -> None:
    if written:
        await _set_zone(context, zone_named(written))
    elif name := context.timezone:
        await context.reply(texts.zone_is(name, time.time()), " /timezone and another one changes it.")
    else:
        await context.reply("No time zone is set here. Write one as in: /timezone Europe/Berlin")


async def answered(context: MessageContext) -> bool:
    """Whether the message, which is no command, was meant as the time zone that a schedule or a reminder waits for."""
    text = context.incoming.text
    if context.timezone or not text or context.incoming.files:
        return False
    if not (waiting := await Timetable(context.store, context.services.settings).waiting(context.incoming.chat)):
        return False
    if context.resolver.names_a_loop or is_yes_or_no(text):
        return False
    try:
        name = zone_named(text)
    except UserError as unknown:
        if text.split()[MAX_WORDS_IN_A_ZONE:] or await context.open_loops() or await context.asking():
            return False
        what, command = ("schedule", "/unschedule") if isinstance(waiting[0], Schedule) else ("reminder", "/unremind")
        raise UserError(f"{unknown} The {what} waits for one, unless you {command} it.") from None
    await _set_zone(context, name)
    return True


def _refuse_what_cannot_run(context: MessageContext) -> None:
    incoming = context.incoming
    if is_terminal(incoming.chat) and incoming.chat != TERMINAL:
        raise UserError("Schedules run in the chat that `ralphbot serve` opens. Make it there.")
    discard(incoming.files)
    if incoming.files:
        raise UserError("A schedule holds no files. Put what matters in the task, or the file in a project.")


def _require_rights(context: MessageContext, schedules: list[Schedule]) -> None:
    for one in schedules:
        context.rights.require_for_schedule(context.rights_of(one.user), on_project=bool(one.project))


async def _all(context: MessageContext) -> list[Schedule]:
    return await context.store.schedules.in_chat(context.incoming.chat)


def _chosen(schedules: list[Schedule], which: str, lane: str) -> list[Schedule]:
    """The schedules to remove. A button names its `lane`, since its number may have passed to a newer one."""
    if lane:
        chosen = [one for one in schedules if one.lane == lane]
        otherwise = "That schedule is gone already."
    elif which.lower() in ("", "all"):
        chosen, otherwise = schedules, NONE_HERE
    else:
        chosen = [one for one in schedules if str(one.number) == which.strip("#.")]
        otherwise = "No schedule here has that number. /schedules lists them."
    if not chosen:
        raise UserError(otherwise)
    return chosen


async def _set_zone(context: MessageContext, zone_name: str) -> None:
    """Set the chat's time zone, move what is due at a time of day, and start what waited for a zone."""
    chat, old = context.incoming.chat, context.timezone
    timetable = Timetable(context.store, context.services.settings)
    starting = [await timetable.dated_at_last(one, zone_name) for one in await timetable.waiting(chat)]
    await context.begin()
    schedules = await _all(context)
    _require_rights(context, schedules)
    context.record.timezone = zone_name
    now = time.time()
    await context.reply(texts.zone_is(zone_name, now))
    moved_schedules = [moved for one in schedules if (moved := in_new_zone(one, old, zone_name, now))]
    all_reminders = await context.store.reminders.in_chat(chat)
    moved_reminders = [later for one in all_reminders if (later := in_new_zone(one, old, zone_name, now))]
    entries: list[Entry] = [*moved_schedules, *moved_reminders]
    for entry in entries:
        await timetable.put(entry)
    if moved_schedules:
        await show(context, "")
    if moved_reminders:
        await reminders.show(context, "")
    for dated in starting:
        await _confirm(context, dated)


async def _confirm(context: MessageContext, dated: DatedEntry) -> None:
    await context.begin()
    await Timetable(context.store, context.services.settings).keep(dated)
    if isinstance(dated.entry, Schedule) and dated.entry.due_at:
        await context.warn_if_halted()
    await context.send(dated.reply)
