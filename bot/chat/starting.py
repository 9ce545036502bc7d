"""From a trigger to a queued loop."""

import secrets
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.brake import HALTED
from bot.chat.exchange import STALE, Exchange
from bot.chat.flags import Flags
from bot.chat.new_loop import Origin, new_loop, task_among, task_in_project
from bot.chat.projects import chosen_project
from bot.chat.texts.spans import Part, message, quoted
from bot.chat.triggers import Trigger, parse_task, parse_trigger, suggested_mode
from core.errors import UserError
from core.loop.modes import MODES
from core.loop.state import Loop
from core.loop.task import Project
from core.messages import Button
from core.text import head, one_line

KEPT_OFFERS = 5
RECALLED = 1000
TASK_IN_FILE = "Do what the attached file asks for."


async def start(exchange: Exchange, trigger: Trigger, origin: Origin | None = None) -> None:
    incoming, record = exchange.incoming, exchange.record
    record.unfinished.pop(incoming.user, None)
    if trigger.refers_back:
        earlier = incoming.quote.text if incoming.quote else record.previous.get(incoming.user, "")
        trigger = _with_task(trigger, earlier or _task_in_files(exchange))
        record.offers = {target: text for target, text in record.offers.items() if text != earlier}
    if not await enqueue(exchange, trigger, origin or Origin(await chosen_project(exchange))):
        record.unfinished[incoming.user] = incoming.text
        record.files += incoming.files
        how = "your next message" if incoming.private else "a reply to this message"
        await exchange.reply(f"What is the task? Send it as {how}.")


async def carry_on(exchange: Exchange, task: str) -> None:
    if not task:
        raise UserError("Write it as: /continue and then the new task.")
    await start(exchange, parse_task(task), await after_last_loop(exchange, await chosen_project(exchange)))


async def after_last_loop(exchange: Exchange, project: Project | None) -> Origin:
    loops = await exchange.store.loops.recent_in(exchange.incoming.chat, 50)
    path = project and project.path
    last = next((loop for loop in loops if loop.directory and (loop.project and loop.project.path) == path), None)
    if last:
        note = f"This follows up on the task “{head(last.goal, RECALLED)}”, whose work is here. {last.last_summary}"
        return Origin(project, last.branch, (head(note, 2 * RECALLED),))
    if project:
        raise UserError(f"No loop has run on {project.name} here, so there is no branch to continue from.")
    return Origin()


async def enqueue(exchange: Exchange, trigger: Trigger, origin: Origin) -> Loop | None:
    """None if there is no task: no goal, and no file that is one."""
    task, files = task_among(exchange.incoming.files)
    if not task and (mode := MODES.get(trigger.mode)) and mode.stories:
        task = await task_in_project(origin)
    if not task and not trigger.goal:
        return None
    files = (*exchange.record.files, *files)
    loop = new_loop(exchange.services, exchange.incoming, trigger, task, files, origin)
    await exchange.begin()
    ahead = await exchange.open_loops()
    await exchange.services.engine.enqueue(loop)
    exchange.record.files = []
    for task_file in set(exchange.incoming.files) - set(files):
        exchange.store.database.after_commit(partial(Path(task_file.path).unlink, missing_ok=True))
    if exchange.services.brake.is_on:
        await exchange.reply(HALTED)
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
    else:
        await exchange.acknowledge()
    return loop


async def complete_trigger(exchange: Exchange) -> None:
    """The message is the task that the user's last trigger lacked."""
    trigger = parse_trigger(exchange.record.unfinished[exchange.incoming.user])
    assert trigger
    await start(exchange, _with_task(trigger, exchange.incoming.text))


async def offer(exchange: Exchange) -> None:
    target, offers = secrets.token_hex(4), exchange.record.offers
    exchange.record.offers = dict([*offers.items(), (target, exchange.incoming.text)][-KEPT_OFFERS:])
    buttons = [Button("Run it", "/run", target)]
    if (last := await exchange.store.loops.current_in(exchange.incoming.chat)) and last.directory:
        buttons.append(Button(f"Follow up on {one_line(last.title, 30)}", "/follow", target))
    await exchange.send(message("Shall I run that as a loop?", buttons=buttons))


async def accept_offer(exchange: Exchange, _: str) -> None:
    await start(exchange, _offered(exchange))


async def follow_up(exchange: Exchange, _: str) -> None:
    origin = await after_last_loop(exchange, await chosen_project(exchange))
    await start(exchange, _offered(exchange), origin)


def _offered(exchange: Exchange) -> Trigger:
    offers = exchange.record.offers
    text = offers.pop(exchange.incoming.target or next(reversed(offers), ""), None)
    if text is None:
        raise UserError(STALE)
    trigger = parse_task(text)
    return replace(trigger, mode=trigger.flags.mode or suggested_mode(text))


def _task_in_files(exchange: Exchange) -> str:
    """For "Run it in Ralph loop" where "it" is a file with no caption. A task file needs no goal."""
    task, files = task_among(exchange.incoming.files)
    return TASK_IN_FILE if not task and (files or exchange.record.files) else ""


def _with_task(trigger: Trigger, text: str) -> Trigger:
    if not text.strip():
        return replace(trigger, refers_back=False)
    task = parse_task(text)
    given = {name: value for name, value in vars(task.flags).items() if value != getattr(Flags(), name)}
    return replace(trigger, goal=task.goal, flags=replace(trigger.flags, **given), refers_back=False)
