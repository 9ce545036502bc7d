"""Starts loops: from a trigger, from an offer, and as a follow-up to the last one."""

import asyncio
import secrets
from dataclasses import replace
from functools import partial

from bot.chat.addressing import ASKS_FOR_TASK, STALE, with_follow_ups
from bot.chat.answers import is_yes, is_yes_or_no
from bot.chat.commands.schedules import schedule
from bot.chat.commands.secrets import drop_login
from bot.chat.context import MessageContext
from bot.chat.flags import Flags
from bot.chat.issues import addressed_issue, mentions, project_for_new_loop, read_issues
from bot.chat.new_loop import new_loop
from bot.chat.project_registry import (
    Origin,
    address_in,
    as_it_is_now,
    origin_after,
    project_for,
    require_right,
    task_in_goal,
)
from bot.chat.pull_requests import pull_of
from bot.chat.task_files import task_among, task_for
from bot.chat.texts.spans import Part, message, quoted
from bot.chat.triggers import Trigger, parse_task, suggested_mode
from bot.schedules.timing import begins_with_repeating_time
from bot.services import Services
from core.errors import UserError
from core.files import discard
from core.loop.modes import MODES
from core.loop.state import Loop
from core.loop.task import Project
from core.messages import Button, File
from core.text import one_line

KEPT_OFFERS = 5
TASK_IN_FILE = "Do what the attached file asks for."


async def start(
    context: MessageContext, trigger: Trigger, origin: Origin | None = None, *, written: str = "", kept_as: str = ""
) -> None:
    """Queue the trigger's loop, or ask for its task.

    `written` is the trigger's text, if not the message itself, and `kept_as` is its key in the chat's record.
    """
    incoming, record = context.incoming, context.record
    quotation = incoming.quotation or record.quotations.get(kept_as, "")
    record.unfinished.pop(incoming.user, None)
    record.unfinished_address.pop(incoming.user, None)
    if trigger.refers_back:
        earlier = incoming.quote.text if incoming.quote else record.previous.get(incoming.user, "")
        trigger = _with_task(trigger, earlier or await _task_in_files(context))
        offered_as = next((target for target, text in reversed(record.offers.items()) if text == earlier), "")
        quotation = record.quotations.get(offered_as, "")
        record.offers = {target: text for target, text in record.offers.items() if text != earlier}
    trigger = replace(trigger, goal=await drop_login(context, trigger.goal))
    if not _is_address_alone(context, trigger):
        origin = origin or Origin(await project_for_new_loop(context, trigger.goal))
        if await enqueue(context, trigger, origin, quotation):
            return
    record.unfinished[incoming.user] = written or incoming.text
    record.quotations[incoming.user] = quotation
    if trigger.goal:
        record.unfinished_address[incoming.user] = trigger.goal
    context.keep_files()
    how = "your next message" if incoming.private else "a reply to this message"
    await context.send(message(f"What is the task? Send it as {how}.", question=ASKS_FOR_TASK))


def _take_kept_files(context: MessageContext, loop: Loop) -> list[File]:
    """Take the kept files whose senders have the rights that the loop uses. The others go on waiting."""
    record = context.record
    senders = {file: record.senders.get(file.path, loop.user) for file in record.files}
    taken = [file for file, sender in senders.items() if not context.rights_of(sender).lacking_for(loop)]
    record.files = [file for file in record.files if file not in taken]
    record.senders = {file.path: senders[file] for file in record.files}
    return taken


def _is_address_alone(context: MessageContext, trigger: Trigger) -> bool:
    """Whether there is surely no task to clone for. In prd mode the repository may hold one."""
    address = address_in(context.services, trigger.goal)
    return bool(address and not (address.task or context.incoming.files or MODES[trigger.mode].stories))


async def carry_on(context: MessageContext, task: str) -> None:
    trigger = parse_task(task)
    if not task or (trigger.goal and not task_in_goal(context.services, trigger.goal)):
        raise UserError("Write it as: /continue and then the new task.")
    await start(context, trigger, await _follow_up_origin(context, trigger), written=task)


async def _follow_up_origin(context: MessageContext, trigger: Trigger) -> Origin:
    services = context.services
    if not address_in(services, trigger.goal) and (named := await _loop_to_follow(context)):
        context.rights.require_for(named)
        return await _origin_after(context, named, named.project and await as_it_is_now(services, named.project))
    if not address_in(services, trigger.goal) and (project := await last_addressed(services, context.incoming.chat)):
        require_right(context)
        return await after_last_loop(context, project)
    return await after_last_loop(context, await project_for(context, trigger.goal))


async def _loop_to_follow(context: MessageContext) -> Loop | None:
    """The loop that the message names by a handle or a reply. It must have worked in the chat's own queue."""
    loop = await replace(context.resolver, target="").named()
    if loop and not (loop.directory and _is_the_chats_own(context, loop)):
        raise UserError("I can continue only from a loop of this chat's own that has begun. /history lists them.")
    return loop


def _is_the_chats_own(context: MessageContext, loop: Loop) -> bool:
    return (loop.chat if loop.watched_pull else loop.queue) == context.incoming.chat


async def last_addressed(services: Services, chat: str) -> Project | None:
    """The project of the chat's latest loop, if an address chose it and the chat has chosen none since."""
    latest = await services.store.loops.recent_in(chat, 1)
    if latest and latest[0].project and (await services.store.chats.get(chat)).last_by_address:
        return await as_it_is_now(services, latest[0].project)
    return None


async def after_last_loop(context: MessageContext, project: Project | None) -> Origin:
    if last := await _last_loop_on(context, project):
        context.rights.require_for(last)
        return await _origin_after(context, last, project)
    if project:
        raise UserError(f"No loop has run on {project.name} here, so there is no branch to continue from.")
    return Origin()


async def _last_loop_on(context: MessageContext, project: Project | None) -> Loop | None:
    """The chat's last loop on the project. One that came to nothing counts only if there is no other."""
    loops = await context.store.loops.recent_in(context.incoming.chat, 50)
    path = project and project.path
    here = [loop for loop in loops if (loop.project and loop.project.path) == path]
    # On a project, a loop that has not begun has no branch to start from.
    usable = [loop for loop in here if loop.directory or not (project or loop.ended)]
    return min(usable, key=lambda loop: loop.came_to_nothing, default=None)


async def _origin_after(context: MessageContext, last: Loop, project: Project | None) -> Origin:
    """The origin of the user's follow-up. It takes in what a watch has pushed, or it could not be pushed itself."""
    origin = origin_after(last := await with_follow_ups(context.store, last), project)
    record = await pull_of(context.store, last)
    pushed = await context.store.loops.get(record.loop) if record and not record.is_merged else None
    if record and pushed and pushed.watched_pull and pushed.id not in origin.follows:
        return replace(origin, merge_from=record.branch)
    return origin


async def enqueue(context: MessageContext, trigger: Trigger, origin: Origin, quotation: str = "") -> Loop | None:
    """Queue a new loop and tell the chat. None if there is no task: no goal, and no task file."""
    task, files = await task_for(context.services, trigger, context.incoming.files, origin)
    if not task and not task_in_goal(context.services, trigger.goal):
        return None
    with context.keeping_files_if_refused():
        issues = await read_issues(context, trigger.goal, origin.project)
    loop = new_loop(context.services, context.incoming, trigger, task, files, origin, context.record.defaults, issues)
    await context.begin()
    with context.keeping_files_if_refused():
        await context.refuse_if_marked("withdrawn")
    ahead = await context.open_loops()
    loop = replace(loop, attachments=(*_take_kept_files(context, loop), *files), quotation=quotation)
    await context.services.engine.enqueue(loop)
    for warning in issues.warnings:
        await context.reply(quoted(warning))
    is_picked_by_issue = (
        origin.project and not context.record.project and addressed_issue(context.services, trigger.goal)
    )
    if is_picked_by_issue or address_in(context.services, trigger.goal):
        context.record.last_by_address = True
    elif not origin.branch:
        context.record.last_by_address = False
    context.store.database.after_commit(partial(discard, set(context.incoming.files) - set(files)))
    await context.warn_if_halted()
    if ahead:
        paused = ", which is paused" if ahead[0].state == "paused" else ""
        more = f" and {len(ahead) - 1} more" if len(ahead) > 1 else ""
        after: Part = [". It starts after ", quoted(ahead[0].title), paused, more, "."]
        text: Part = ["🕓 Queued: ", quoted(loop.title), after]
        await context.send(message(text, buttons=[Button("Cancel", "/cancel", loop.id)], loop=loop.id))
    else:
        await context.acknowledge()
    return loop


async def answered(context: MessageContext) -> bool:
    """Whether the message, which is no command, answered an offer or gave the task that a trigger lacked."""
    incoming = context.incoming
    words = incoming.bare_text
    if is_yes_or_no(words):
        if (target := await context.resolver.question()) not in context.record.offers:
            return False
        if is_yes(words):
            await _take_up(context, target, as_follow_up=target in context.record.follows)
        else:
            del context.record.offers[target]
            await context.reply("Nothing was started.")
        return True
    if not incoming.text or incoming.user not in context.record.unfinished or context.resolver.names_a_loop:
        return False
    await complete_trigger(context)
    return True


async def complete_trigger(context: MessageContext) -> None:
    """Start the user's last trigger, with the message as the task that it lacked."""
    user = context.incoming.user
    written = context.record.unfinished[user]
    trigger = _with_task(parse_task(written), context.incoming.text)
    address = context.record.unfinished_address.get(user)
    if address and not address_in(context.services, trigger.goal):
        trigger = replace(trigger, goal=f"{address} {trigger.goal}")
    await start(context, trigger, written=written, kept_as=user)


def _needs_no_offer(context: MessageContext) -> bool:
    """Whether the chat's plain text starts a loop at once. Someone else's words never do, nor what may follow up."""
    incoming = context.incoming
    # The reply that kept the files has opened the transaction, in which the network would hold up every chat.
    needs_network = address_in(context.services, incoming.text) or mentions(context.services, incoming.text)
    is_in_doubt = incoming.forwarded or context.resolver.names_a_loop or (incoming.files and needs_network)
    return context.record.defaults.skips_offer and not is_in_doubt


async def offer(context: MessageContext) -> None:
    if _needs_no_offer(context):
        without_kept_files = replace(context, incoming=replace(context.incoming, files=()))
        await start(without_kept_files, _offered(context.incoming.text))
        return
    target = secrets.token_hex(4)
    context.record.offers = dict([*context.record.offers.items(), (target, context.incoming.text)][-KEPT_OFFERS:])
    context.record.quotations[target] = context.incoming.quotation
    buttons, words = [Button("Run it", "/run", target)], "Shall I run that as a loop?"
    if not context.incoming.files and await asyncio.to_thread(begins_with_repeating_time, context.incoming.text):
        buttons.insert(0, Button("Schedule it", "/run_on_schedule", target))
        words = "Shall I run that once, now? Or press Schedule it."
    current = await context.store.loops.current_in(context.incoming.chat)
    replied_to = await context.resolver.quoted()
    if replied_to and replied_to.ended and _is_the_chats_own(context, replied_to) and not replied_to.came_to_nothing:
        context.record.follows[target] = replied_to.id
        buttons.append(_follow_up_button(replied_to, target))
        words += " A yes follows up on the one that you replied to."
    elif current and (last := await _last_loop_on(context, current.project)) and not last.came_to_nothing:
        buttons.append(_follow_up_button(last, target))
    await context.send(message(words, buttons=buttons, question=target))


def _follow_up_button(loop: Loop, target: str) -> Button:
    return Button(f"Follow up on {one_line(loop.title, 30)}", "/follow", target)


async def accept_offer(context: MessageContext, _: str) -> None:
    await _take_up(context, _offer_meant(context), as_follow_up=False)


async def schedule_offer(context: MessageContext, _: str) -> None:
    target = _offer_meant(context)
    await schedule(context, context.record.offers[target])
    del context.record.offers[target]


async def follow_up(context: MessageContext, _: str) -> None:
    await _take_up(context, _offer_meant(context), as_follow_up=True)


async def _take_up(context: MessageContext, target: str, *, as_follow_up: bool) -> None:
    record = context.record
    trigger = _offered(record.offers[target])
    naming_its_loop = replace(context, handle=context.handle or record.follows.get(target, ""))
    origin = await _follow_up_origin(naming_its_loop, trigger) if as_follow_up else None
    await start(context, trigger, origin, written=record.offers.pop(target), kept_as=target)


def _offer_meant(context: MessageContext) -> str:
    """The target of the offer whose button was pressed or that was replied to, else of the latest."""
    offers = context.record.offers
    quote = context.incoming.quote
    target = context.incoming.target or (quote and quote.question) or next(reversed(offers), "")
    if target not in offers:
        raise UserError(STALE)
    return target


def _offered(text: str) -> Trigger:
    trigger = parse_task(text)
    return replace(trigger, mode=trigger.flags.mode or suggested_mode(text))


async def _task_in_files(context: MessageContext) -> str:
    """The goal of "Run it in Ralph loop" where "it" is a file with no caption. A task file needs none."""
    task, files = await asyncio.to_thread(task_among, context.incoming.files)
    return TASK_IN_FILE if not task and (files or context.record.files) else ""


def _with_task(trigger: Trigger, text: str) -> Trigger:
    if not text.strip():
        return replace(trigger, refers_back=False)
    task = parse_task(text)
    given = {name: value for name, value in vars(task.flags).items() if value != getattr(Flags(), name)}
    return replace(trigger, goal=task.goal, flags=replace(trigger.flags, **given), refers_back=False)
