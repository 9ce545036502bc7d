"""Kills at exact places. They wrap the product's own functions from outside, so it needs no hooks for them."""

import functools
import inspect
import os
import pkgutil
import signal
from dataclasses import dataclass


@dataclass(frozen=True)
class Boundary:
    target: str
    after: bool
    job: str = ""


def before(target, job=""):
    return Boundary(target, False, job)


def after(target, job=""):
    return Boundary(target, True, job)


_PERFORM = "core.engine.job_runner:JobRunner.perform"
_JOBS = (
    "prepare",
    "baseline",
    "turn",
    "judge",
    "act",
    "park",
    "wait",
    "revert",
    "close",
    "prepare child",
    "merge child",
)

BOUNDARIES = {
    "update received, not stored": before("storage.sqlite.inbox:Inbox.add"),
    "update stored, not confirmed": after("storage.sqlite.inbox:Inbox.add"),
    "update queued, not acted on": before("bot.chat.conversation:Conversation.handle"),
    "update acted on, not committed": before("storage.sqlite.inbox:Inbox.close"),
    "update committed, nothing started": after("bot.chat.conversation:Conversation.handle"),
    **{f"{job} committed, not begun": before(_PERFORM, job) for job in _JOBS},
    **{f"{job} carried out, not committed": after(_PERFORM, job) for job in _JOBS},
    "snapshot written, not committed": after("storage.sqlite.loops:Loops.save"),
    "spend written, not committed": after("storage.sqlite.spending:Spending.add"),
    "turn ended, no checkpoint": after("core.engine.turns:Turns.take"),
    "step merged, not committed": after("core.git.merging:Merging.merge_files"),
    "merge committed, not judged": after("core.engine.child_work:ChildWork.merge"),
    "files staged, no git commit": before("core.git.commits:Commits._commit"),
    "branch moved, not recorded": after("core.projects.branch:Branch._change"),
    "action marked, not run": after("core.actions.executor:ActionMarker.begin"),
    "action run, not marked": before("core.actions.executor:ActionMarker.end"),
    "message committed, not sent": before("bot.telegram.sender:Sender.text"),
    "message sent, not recorded": after("bot.telegram.sender:Sender.text"),
    "file sent, not recorded": after("bot.telegram.sender:Sender.file"),
    "parts recorded, message not closed": before("storage.sqlite.outbox:Outbox.close"),
    "card edited, still marked stale": after("bot.telegram.sender:Sender.edit"),
    "file downloaded, not acted on": after("bot.telegram.files:Spool.download"),
    "secret's message deleted, secret not stored": before("storage.sqlite.secrets:Keyring.put"),
    "scheduled run queued, next time not stored": after("bot.background.scheduler:Scheduler._start"),
    "vault move recorded, not made": before("bot.vault.task_sync:move"),
    "vault move made, not recorded": after("bot.vault.task_sync:move"),
}


def arm(name, report):
    """This process writes the name to the descriptor `report` and dies, the first time that it gets there."""
    boundary = BOUNDARIES[name]
    owner, attribute = locate(boundary)
    real = getattr(owner, attribute)

    def passing(arguments, *, is_after):
        if is_after == boundary.after and (not boundary.job or arguments[1].job.job == boundary.job):
            os.write(report, f"{name}\n".encode())
            os.kill(os.getpid(), signal.SIGKILL)

    def plain(*arguments, **more):
        passing(arguments, is_after=False)
        result = real(*arguments, **more)
        passing(arguments, is_after=True)
        return result

    async def awaited(*arguments, **more):
        passing(arguments, is_after=False)
        result = await real(*arguments, **more)
        passing(arguments, is_after=True)
        return result

    setattr(owner, attribute, functools.wraps(real)(awaited if inspect.iscoroutinefunction(real) else plain))


def locate(boundary):
    module, _, path = boundary.target.partition(":")
    holder, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{holder}"), attribute
