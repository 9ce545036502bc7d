"""The loop that is one run of a schedule."""

from contextlib import AsyncExitStack
from dataclasses import replace

from bot.chat.exchange import Exchange, Services
from bot.chat.incoming import Incoming
from bot.chat.new_loop import Origin, new_loop, task_in_goal, task_in_project
from bot.chat.project_registry import project_for
from bot.chat.triggers import is_trigger, parse_command, parse_task
from core.errors import UserError
from core.loop.modes import MODES
from core.loop.state import Loop
from storage.sqlite.chats import ChatRecord
from storage.sqlite.schedules import Schedule
from storage.sqlite.store import Store


async def new_run(services: Services, schedule: Schedule) -> Loop:
    """As if its user had just sent the task, with the rights that they have now. What forbids it is a UserError."""
    if parse_command(schedule.task) and not is_trigger(schedule.task):
        raise UserError("A schedule runs a task, and that is a command. Write what the agent should do.")
    trigger, incoming = parse_task(schedule.task), Incoming(schedule.chat, schedule.user)
    as_it_was = Exchange(services, incoming, ChatRecord(project=schedule.project), AsyncExitStack())
    origin = Origin(await project_for(as_it_was, trigger.goal))
    task = await task_in_project(origin) if MODES[trigger.mode].stories else None
    if not (task or task_in_goal(services, trigger.goal)):
        raise UserError("There is no task. Write it after the time, as in: /schedule daily 09:00 sum up the news")
    return replace(new_loop(services, incoming, trigger, task, (), origin), lane=schedule.lane)


async def with_mail_so_far(store: Store, schedule: Schedule, run: Loop) -> Loop:
    """It reads on from the last good run. Mail that any run read may still lie in the directory that they share."""
    good = await store.loops.last_done_in(schedule.queue)
    last = await store.loops.current_in(schedule.queue)
    return replace(
        run,
        bookmark=(good.next_bookmark or good.bookmark) if good else "",
        has_read_mail=schedule.has_read_mail or bool(last and last.has_read_mail),
    )
