"""Carries out a loop's job and says how it came out. It knows nothing of the database or of who hosts the machine."""

import asyncio
import time
from contextlib import nullcontext
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from core.agents.registry import AgentRegistry, Cooldown
from core.engine.answer_turns import AnswerTurns
from core.engine.job_run import JobRun
from core.engine.timers import Timers
from core.engine.turns import Reporter
from core.engine.workspace import LoopWorkspace, WorkspaceFactory
from core.errors import UserError
from core.loop import events as e
from core.loop import jobs as j
from core.loop.state import Loop
from core.ports import Actions
from core.sandbox.access import Refusals
from core.tasks import in_thread

log = structlog.get_logger()


class JobRunner:
    """Runs one job of a loop at a time, and keeps the loop's workspace open between jobs."""

    def __init__(self, workspaces: WorkspaceFactory, agents: AgentRegistry, executor: Actions, timers: Timers) -> None:
        self._workspaces, self._agents, self._executor, self._timers = workspaces, agents, executor, timers
        self._open: dict[str, LoopWorkspace] = {}
        self._untold: dict[str, e.HostsRefused] = {}
        """By loop, what an interrupted job was refused. The next job tells it, so that an interruption never waits."""
        self._child_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.disk_space = workspaces.disk_space
        self.answer_turns = AnswerTurns(workspaces, agents)

    async def perform(self, loop: Loop, observe: Reporter) -> e.JobEnded:
        job = loop.job
        assert job
        if untold := self._untold.pop(loop.id, None):
            await observe(untold)
        if isinstance(job, j.Wait):
            # A person may edit the files meanwhile, which a job looks for when it opens the workspace.
            self.forget(loop.id)
            await self._wait(job)
            return e.JobEnded(loop.job_number, e.Completed())
        if isinstance(job, j.PrepareChild | j.MergeChild):
            async with self._lock_of(job.child):
                self.forget(job.child)
                return await self._with_room(loop, job, observe)
        async with self._lock_of(loop.id) if loop.is_child else nullcontext():
            return await self._with_room(loop, job, observe)

    def _lock_of(self, child_id: str) -> asyncio.Lock:
        """Keeps a child's job apart from its parent's job on it, either of which may still be ending."""
        return self._child_locks.setdefault(child_id, asyncio.Lock())

    async def _with_room(self, loop: Loop, job: j.Job, observe: Reporter) -> e.JobEnded:
        """Runs the job, and again after a full disk or a deleted directory has made it fail."""
        if job in (j.SaveForPause(), j.Close("cancelled")):
            return await self._attempt(loop, job, observe)
        while True:
            await self.disk_space.wait()
            ended = await self._attempt(loop, job, observe)
            if isinstance(ended.outcome, e.Blocked) and loop.directory and not Path(loop.directory).exists():
                ended = await self._attempt(loop, job, observe)
            if not (_full_disk_could_cause(ended.outcome) and self.disk_space.shortage()):
                return ended

    async def _attempt(self, loop: Loop, job: j.Job, observe: Reporter) -> e.JobEnded:
        started = time.monotonic()
        cached = self._open.pop(loop.id, None)
        workspace = cached or LoopWorkspace(self._workspaces, loop)
        refusals = Refusals(masked=workspace.masked)
        run = JobRun(loop, workspace, self._agents, self._executor, observe, refusals, head=loop.head)
        try:
            outcome = await run.perform(job, is_open=cached is not None and await cached.is_intact())
        except asyncio.CancelledError:
            if refused := run.turns.network.news(None):
                self._untold[loop.id] = refused
            raise
        except Exception as error:
            expected = isinstance(error, UserError | OSError)
            log.error("job failed", loop=loop.id, job=job.job, error=str(error), exc_info=not expected)
            outcome = e.Blocked(str(error) if expected else f"A fault in ralphbot itself: {error!r}")
        network = run.turns.network
        question = network.question_after(job, outcome)
        if refused := network.news(question):
            await observe(refused)
        outcome = question or outcome
        if not isinstance(job, j.SaveForPause | j.Close) and not isinstance(outcome, e.Blocked | e.HostsHeld):
            self._open[loop.id] = workspace
        return e.JobEnded(
            loop.job_number,
            await in_thread(workspace.masked, outcome),
            seconds=time.monotonic() - started,
            head=run.head,
            guidance_read=len(loop.guidance),
            changed_since=run.changed_since,
            branch=workspace.branch,
        )

    def forget(self, loop_id: str) -> None:
        """Drops the cached workspace, after its directory was changed from outside."""
        self._open.pop(loop_id, None)

    async def _wait(self, job: j.Wait) -> None:
        cooldown = Cooldown(job.until, f"Another loop found {job.agent} unavailable.")
        self._agents.hold(job.agent, cooldown)
        try:
            await self._timers.sleep_until(job.until)
        finally:
            self._agents.release(job.agent, cooldown)


def _full_disk_could_cause(outcome: e.Outcome) -> bool:
    """Whether a full disk could be behind the outcome. The job then runs again, as after a restart."""
    return isinstance(outcome, e.Blocked | e.Crashed | e.Findings) or getattr(outcome, "status", "") == "failed"
