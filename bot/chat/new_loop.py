"""Makes a new loop from a trigger or a schedule, with its files, its project and the settings."""

import asyncio
import re
import secrets
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from bot.access.rights import Rights
from bot.chat.context import Incoming, MessageContext
from bot.chat.flags import Flags
from bot.chat.project_registry import address_in, project_for
from bot.chat.triggers import Trigger, is_trigger, parse_command, parse_task
from bot.services import Services
from bot.settings import Settings
from core.agents.registry import AgentRegistry
from core.errors import UserError
from core.loop.modes import MODES, Mode
from core.loop.state import Limits, Loop
from core.loop.task import Project, TaskFile
from core.loop.verdict import Check, Grade, Quality
from core.messages import File
from core.projects.checkout import read_project_file
from core.text import one_line, printable
from storage.files import prd
from storage.files.tasks import MAX_BYTES, read_task_file
from storage.sqlite.chats import ChatRecord
from storage.sqlite.schedules import Schedule
from storage.sqlite.store import Store

TITLE_LENGTH = 60
BRANCH_WORDS = 5
# Past the limit on task files, so that one that is too big is refused and not cut.
MAX_READ_BYTES = MAX_BYTES + 1


@dataclass(frozen=True)
class Origin:
    """Where a loop starts: in its chat's directory, or on a project, perhaps from an earlier loop's branch."""

    project: Project | None = None
    branch: str = ""
    notes: tuple[str, ...] = ()


def task_among(files: Sequence[File]) -> tuple[TaskFile | None, tuple[File, ...]]:
    """The first file that is a task in itself, and the others."""
    for file in files:
        with Path(file.path).open("rb") as opened:
            if task := read_task_file(file.name, opened.read(MAX_READ_BYTES)):
                return task, tuple(other for other in files if other is not file)
    return None, tuple(files)


async def is_new_task(context: MessageContext) -> bool:
    """Whether the message brings a task file that is to be queued. Such a file answers only a question."""
    if not context.incoming.files or await context.resolver.awaits_free_answer():
        return False
    task, _ = await asyncio.to_thread(task_among, context.incoming.files)
    return task is not None


async def task_in_project(origin: Origin) -> TaskFile | None:
    """The task in the project's own prd.json, unless that is finished."""
    if not origin.project:
        return None
    data = await read_project_file(origin.project, prd.PATH, ref=origin.branch, limit=MAX_READ_BYTES)
    task = await asyncio.to_thread(read_task_file, prd.PATH, data) if data else None
    return task if task and not all(step.passed for step in task.steps) else None


def new_loop(
    services: Services,
    incoming: Incoming,
    trigger: Trigger,
    task: TaskFile | None,
    files: Sequence[File],
    origin: Origin,
) -> Loop:
    flags = trigger.flags
    task = task or TaskFile(trigger.mode, "", "")
    mode = _mode(trigger, task, services.agents)
    for agent in filter(None, [flags.agent, "codex" if mode.critic == "codex" else ""]):
        services.agents.require(agent)
    if objection := services.workspaces.secrets.objection_to(incoming.chat, task.feedback):
        raise UserError(objection)
    asked = task_in_goal(services, trigger.goal) if origin.project else trigger.goal
    title = one_line(printable(task.title or _goal(task, asked)), TITLE_LENGTH)
    slug = "-".join(re.findall(r"[a-z0-9]+", title.lower())[:BRANCH_WORDS])[:40] or "loop"
    rights = Rights.of(incoming.user, services.members.owner, services.settings)
    return Loop(
        id=secrets.token_hex(5),
        chat=incoming.chat,
        user=incoming.user,
        mode=mode,
        limits=_limits(services.settings, flags, task, mode),
        goal=_goal(task, trigger.goal if asked else ""),
        title=title,
        created_at=time.time(),
        attachments=tuple(files),
        plan_only=flags.dry_run,
        project=origin.project,
        start_from=origin.branch,
        branch=(task.branch or f"ralph/{slug}") if origin.project else "",
        notes=origin.notes,
        source=task.source,
        promise=flags.completion_promise or task.promise,
        agent=flags.agent or "",
        agent_asks_permission=services.agents.asks_permission(flags.agent or ""),
        may_act=not mode.supervised and "actions" in rights.held,
        preapproved=trigger.preapproved,
        iterations=task.iterations_done,
        steps=task.steps,
        checks=(*map(Check, task.feedback), *(Check(command, goal=True) for command in flags.checks)),
    )


def _goal(task: TaskFile, written: str) -> str:
    """The task file's goal and the written one. A prd.json's goal gives way, since the agent can read that file."""
    return "\n\n".join(filter(None, ["" if task.source and written else task.goal, written])) or task.title


def task_in_goal(services: Services, goal: str) -> str:
    """The goal, less the repository's address that it may begin with."""
    address = address_in(services, goal)
    return address.task if address else goal


def _mode(trigger: Trigger, task: TaskFile, agents: AgentRegistry) -> Mode:
    flags = trigger.flags
    mode = MODES[flags.mode or ("repeat" if flags.completion_promise else task.mode)]
    if flags.completion_promise and mode.plans:
        raise UserError(f"--completion-promise belongs to repeat mode, and this is {mode.name} mode. Drop one.")
    if task.steps and not mode.plans:
        raise UserError("That file is a plan, and repeat mode has none. Drop the flag, or send a prompt.")
    wants_review = not flags.critic and mode.critic == "none" and (mode.plans or flags.proof == "proven")
    reviews = wants_review and agents.takes_all_turns(flags.agent or "")
    return replace(
        mode,
        critic="architect" if reviews else flags.critic or mode.critic,
        critic_is_default=reviews,
        proof=cast(Grade, flags.proof) or mode.proof,
        cleans_up=mode.cleans_up and not flags.no_deslop,
        quality=cast(Quality, flags.quality) or task.quality or mode.quality,
    )


def _limits(settings: Settings, flags: Flags, task: TaskFile, mode: Mode) -> Limits:
    iterations = (flags.max_iterations, task.max_iterations, mode.max_iterations)
    return Limits(
        iterations=next(number for number in iterations if number is not None),
        idle_iterations=settings.max_idle,
        turn_seconds=settings.turn_timeout,
        work_seconds=flags.timeout or settings.work_timeout,
        budget_usd=flags.budget or settings.budget,
        budget_is_explicit=bool(flags.budget),
        daily_usd=settings.daily_budget,
        remind_seconds=settings.remind_after,
        approval_seconds=settings.approval_timeout,
    )


async def new_run(services: Services, schedule: Schedule) -> Loop:
    """A schedule's next loop, with the rights that its user has now. What forbids it is a UserError."""
    if parse_command(schedule.task) and not is_trigger(schedule.task):
        raise UserError("A schedule runs a task, and that is a command. Write what the agent should do.")
    trigger = parse_task(schedule.task)
    incoming = Incoming(schedule.chat, schedule.user)
    as_it_was = MessageContext(services, incoming, ChatRecord(project=schedule.project), AsyncExitStack())
    origin = Origin(await project_for(as_it_was, trigger.goal))
    task = await task_in_project(origin) if MODES[trigger.mode].stories else None
    if not (task or task_in_goal(services, trigger.goal)):
        raise UserError("There is no task. Write it after the time, as in: /schedule daily 09:00 sum up the news")
    return replace(new_loop(services, incoming, trigger, task, (), origin), lane=schedule.lane)


async def with_mail_so_far(store: Store, schedule: Schedule, run: Loop) -> Loop:
    """The run with the last good run's mail bookmark. Mail that any run read may still be in their directory."""
    good = await store.loops.last_done_in(schedule.queue)
    last = await store.loops.current_in(schedule.queue)
    return replace(
        run,
        bookmark=(good.next_bookmark or good.bookmark) if good else "",
        has_read_mail=schedule.has_read_mail or bool(last and last.has_read_mail),
    )
