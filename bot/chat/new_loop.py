"""Makes a new loop from a trigger or a schedule, with its files, its project and the settings."""

import re
import secrets
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import cast

from bot.access.rights import Rights
from bot.chat.context import Incoming, MessageContext
from bot.chat.flags import DEFAULT, Flags
from bot.chat.issues import GoalIssues, project_for_new_loop, read_issues
from bot.chat.project_registry import Origin, task_in_goal
from bot.chat.task_files import path_alone, task_for
from bot.chat.triggers import Trigger, is_trigger, parse_command, parse_task
from bot.services import Services
from bot.settings import Settings
from core.agents.registry import AgentRegistry, with_model
from core.errors import UserError
from core.loop.modes import MODES, Mode
from core.loop.plan import iterations_needed
from core.loop.state import Limits, Loop
from core.loop.task import TaskFile
from core.loop.verdict import Check, Grade, Quality
from core.messages import File
from core.text import one_line, printable
from storage.sqlite.chats import ChatDefaults, ChatRecord
from storage.sqlite.schedules import Schedule
from storage.sqlite.store import Store

TITLE_LENGTH = 60
BRANCH_WORDS = 5
# A long plan gets this many iterations for each one that it needs, to leave room for failed attempts.
HEADROOM = 2


def new_loop(
    services: Services,
    incoming: Incoming,
    trigger: Trigger,
    task: TaskFile | None,
    files: Sequence[File],
    origin: Origin,
    defaults: ChatDefaults | None = None,
    issues: GoalIssues | None = None,
) -> Loop:
    issues = issues or GoalIssues()
    flags = with_defaults(trigger.flags, defaults or ChatDefaults(), services.agents)
    trigger = replace(trigger, flags=flags)
    task = task or TaskFile(trigger.mode, "", "")
    mode = _mode(trigger, task, services.agents)
    task = _fitted(task, mode)
    for agent in filter(None, [_agent(flags), "codex" if mode.critic == "codex" else ""]):
        services.agents.require(agent)
    if objection := services.workspaces.secrets.objection_to(incoming.chat, task.feedback):
        raise UserError(objection)
    asked = task_in_goal(services, trigger.goal) if origin.project else trigger.goal
    # A title may become a commit's subject, where a forge would act on an outsider's references and mentions.
    title = one_line(printable(task.title or re.sub("[#@]", "", issues.title) or _goal(task, asked)), TITLE_LENGTH)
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
        follows=origin.follows,
        merge_from=origin.merge_from,
        source=task.source,
        source_is_markdown=bool(task.source) and task.mode != "prd",
        source_path=task.path,
        left_out=task.left_out,
        issues=issues.tasks,
        related_issues=issues.related,
        has_outside_text=origin.has_outside_text or bool(issues.tasks or issues.related),
        promise=flags.completion_promise or task.promise,
        agent=flags.agent or "",
        model=flags.model or "",
        agent_asks_permission=services.agents.asks_permission(_agent(flags)),
        may_act=not mode.supervised and "actions" in rights.held,
        preapproved=trigger.preapproved,
        iterations=task.iterations_done,
        steps=task.steps,
        checks=(*map(Check, task.feedback), *(Check(command, goal=True) for command in flags.checks)),
    )


def with_defaults(flags: Flags, defaults: ChatDefaults, agents: AgentRegistry) -> Flags:
    """The flags, with the chat's defaults for those that were not given. A default then counts as its flag would."""
    agent = flags.agent or defaults.agent
    pinned = agents.pinned(agent or "")
    model = None if flags.model == DEFAULT else flags.model or defaults.models.get(pinned)
    needs_reviewer = flags.proof == "proven" and defaults.critic == "none"
    return replace(
        flags,
        agent=pinned if model else agent,
        model=model,
        budget=flags.budget or defaults.budget,
        parallel=flags.parallel or defaults.parallel,
        critic=flags.critic or (None if needs_reviewer else defaults.critic),
    )


def _agent(flags: Flags) -> str:
    return with_model(flags.agent or "", flags.model or "")


def _fitted(task: TaskFile, mode: Mode) -> TaskFile:
    """The task as that mode takes it. A trigger may have chosen another mode than the file's own."""
    if not mode.plans and task.steps:
        raise UserError("That file is a plan, and repeat mode has none. Drop the flag, or send a prompt.")
    if mode.plans:
        task = replace(task, promise="", iterations_done=0, max_iterations=None)
    if not mode.stories:
        return task
    stories = (replace(step, story=step.story or f"US-{number:03}") for number, step in enumerate(task.steps, 1))
    return replace(task, steps=tuple(stories))


def _goal(task: TaskFile, written: str) -> str:
    """The task file's goal and the written one. A prd.json's goal gives way, since the agent can read that file."""
    written = "" if task.goal and path_alone(written) else written
    return "\n\n".join(filter(None, ["" if task.mode == "prd" and written else task.goal, written])) or task.title


def _mode(trigger: Trigger, task: TaskFile, agents: AgentRegistry) -> Mode:
    flags = trigger.flags
    is_files_choice = trigger.mode_name == "sprint" and not flags.mode
    mode = MODES[task.mode if is_files_choice else trigger.mode_name]
    if flags.completion_promise and mode.plans:
        raise UserError(f"--completion-promise belongs to repeat mode, and this is {mode.name} mode. Drop one.")
    wants_review = not flags.critic and mode.critic == "none" and (mode.plans or flags.proof == "proven")
    reviews = wants_review and agents.takes_all_turns(_agent(flags))
    return replace(
        mode,
        critic="architect" if reviews else flags.critic or mode.critic,
        critic_is_default=reviews,
        proof=cast(Grade, flags.proof) or mode.proof,
        cleans_up=mode.cleans_up and not flags.no_deslop,
        quality=cast(Quality, flags.quality) or task.quality or mode.quality,
    )


def _limits(settings: Settings, flags: Flags, task: TaskFile, mode: Mode) -> Limits:
    for_the_plan = 0 if mode.supervised else HEADROOM * iterations_needed(task.steps)
    iterations = (flags.max_iterations, task.max_iterations, max(mode.max_iterations, for_the_plan))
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
        parallel=(mode.plans and flags.parallel) or 1,
    )


async def new_run(services: Services, schedule: Schedule) -> Loop:
    """A schedule's next loop, with its user's rights and its chat's defaults of now. What forbids it is a UserError."""
    if parse_command(schedule.task) and not is_trigger(schedule.task):
        raise UserError("A schedule runs a task, and that is a command. Write what the agent should do.")
    trigger = parse_task(schedule.task)
    incoming = Incoming(schedule.chat, schedule.user)
    as_it_was = MessageContext(services, incoming, ChatRecord(project=schedule.project), AsyncExitStack())
    origin = Origin(await project_for_new_loop(as_it_was, trigger.goal))
    task, _ = await task_for(services, trigger, (), origin)
    if not (task or task_in_goal(services, trigger.goal)):
        raise UserError("There is no task. Write it after the time, as in: /schedule daily 09:00 sum up the news")
    defaults = (await services.store.chats.get(schedule.chat)).defaults
    issues = await read_issues(as_it_was, trigger.goal, origin.project)
    return replace(new_loop(services, incoming, trigger, task, (), origin, defaults, issues), lane=schedule.lane)


async def with_mail_so_far(store: Store, schedule: Schedule, run: Loop) -> Loop:
    """The run with the last good run's mail bookmark. Mail that any run read may still be in their directory."""
    good = await store.loops.last_done_in(schedule.queue)
    last = await store.loops.current_in(schedule.queue)
    return replace(
        run,
        bookmark=(good.next_bookmark or good.bookmark) if good else "",
        has_read_mail=schedule.has_read_mail or bool(last and last.has_read_mail),
    )
