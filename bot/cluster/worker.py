"""A worker's end of the cluster: it runs the jobs that the workflows send, and answers the bot's calls."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import structlog
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bot.cluster import calls, rpc, serialization
from bot.cluster.answer_turns import take_for_bot
from bot.cluster.proxies import RemoteExecutor
from bot.cluster.workflow import Dispatch
from bot.settings import Settings
from core.agents.protocol import Activity, Usage
from core.engine.engine import CANCELLING
from core.engine.job_runner import JobRunner
from core.engine.queries import SentFiles, WorkspaceQueries
from core.engine.workspace import LoopWorkspace, WorkspaceFactory
from core.errors import UserError
from core.files import discard
from core.git.commits import REPLACED
from core.loop import events as e
from core.loop.jobs import TakeBaseline
from core.loop.results import AnswerResult
from core.loop.state import Loop
from core.loop.task import Project
from core.projects import remote
from core.projects.outgoing import OriginState, Pushed
from core.tasks import end_task, in_background, in_thread
from storage.sqlite.placements import Placement

log = structlog.get_logger()

CANCEL_PUSH_TIMEOUT = 5
HEARTBEAT_INTERVAL = timedelta(seconds=1)
# Jobs wait for their slot inside the activity, where their heartbeats show that the worker is there.
MAX_JOBS = 10_000


@dataclass(frozen=True)
class Checkpoints:
    """Pushes a loop's checkpoints to a git remote, from where another worker can restore the loop.

    Each worker writes only its own branches, and a loop is restored to the commit that the bot has on record. So a
    worker that was given up for lost can push what it likes.
    """

    url: str
    login: remote.GitLogin

    async def save(self, workspace: LoopWorkspace, worker: str, head: str, *, is_cancelling: bool) -> str:
        """Pushes the checkpoint and returns the remote's branch, or nothing if it is not there."""
        if not (self.url and head):
            return ""
        branch = f"refs/heads/ralphbot/{worker}/{workspace.folder}"
        if workspace.is_child:
            # From there it comes along wherever its parent is restored.
            branch = f"{_replaced_of(workspace)}/{head}"
        try:
            async with asyncio.timeout(CANCEL_PUSH_TIMEOUT if is_cancelling else None):
                refs = (f"+{head}:{branch}", f"{REPLACED}/*:{_replaced_of(workspace)}/*")
                await self._git(workspace, "push", "--no-verify", "--no-follow-tags", self.url, *refs)
        except (UserError, TimeoutError) as error:
            log.error("the checkpoint stays on this worker alone", error=str(error) or "The remote is too slow.")
            return ""
        return branch

    async def restore(self, workspace: LoopWorkspace, home: Placement) -> None:
        if not self.url:
            raise UserError(
                f"The files are on the git remote: set RALPH_CHECKPOINT_REMOTE on the worker {home.worker}."
            )
        await workspace.repository.open()
        await self._git(
            workspace, "fetch", "--no-tags", self.url, home.saved, f"{_replaced_of(workspace)}/*:{REPLACED}/*"
        )
        # Another worker may have pushed the last commit.
        workspace.repository.commits.note(None)
        await workspace.repository.git("update-ref", "HEAD", home.head)
        await workspace.repository.restore("HEAD")
        await in_thread(workspace.clear)

    async def _git(self, workspace: LoopWorkspace, verb: str, *arguments: str) -> None:
        failure = f"Could not {verb} the checkpoint"
        await remote.git(workspace.repository.git_dir, [verb, "--quiet", *arguments], failure, self.login)


def _replaced_of(workspace: LoopWorkspace) -> str:
    """Where the remote keeps a loop's amended commits. Each is named by its id, so any worker may write there."""
    return f"refs/ralphbot/replaced/{workspace.folder}"


@dataclass
class WorkerApi:
    """Runs a job from its order, and answers the bot's calls about a loop's files."""

    name: str
    settings: Settings
    workspaces: WorkspaceFactory
    runner: JobRunner
    executor: RemoteExecutor
    checkpoints: Checkpoints
    _activity_reports: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    @property
    def handlers(self) -> rpc.Handlers:
        return {
            calls.Ping: lambda _: asyncio.sleep(0),
            calls.GetName: lambda _: asyncio.sleep(0, self.name),
            calls.TakeAnswerTurn: self._answer,
            calls.GetDiff: self._diff,
            calls.GetFiles: self._files,
            calls.PushBranch: self._push,
            calls.GetOrigin: self._origin,
            calls.GetWholeDiff: self._whole_diff,
            calls.FindConflicts: self._conflicts,
            calls.PushTo: self._push_to,
        }

    async def run_job(self, order: calls.JobOrder) -> None:
        loop = order.loop
        folder = self.workspaces.folder_for(loop.id)
        old_baseline = serialization.baseline_in(folder)
        saved = ""
        self.executor.offers[loop.id] = order.actions
        try:
            loop = await self._prepare(order)
            ended = await self.runner.perform(loop, lambda seen: self._observe(loop.id, seen))
            saved = await self._save(loop, order.home, ended.head)
        except (UserError, OSError) as error:
            ended = e.JobEnded(loop.job_number, e.Blocked(str(error)))
        finally:
            del self.executor.offers[loop.id]
        files = serialization.files_from(ended.outcome)
        blobs = await in_thread(serialization.FileBlobs.of, files)
        baseline = serialization.baseline_in(folder)
        if baseline == old_baseline and loop.job != TakeBaseline():
            baseline = ""
        event = serialization.pack(ended)
        report = calls.ReportEvent(loop.id, self.name, key="", event=event, files=blobs, baseline=baseline, saved=saved)
        await self.executor.ask(report)
        discard(files)

    async def _save(self, loop: Loop, home: Placement, head: str) -> str:
        if home.saved and (home.holder, home.head) == (self.name, head):
            return home.saved
        workspace = LoopWorkspace(self.workspaces, loop)
        return await self.checkpoints.save(workspace, self.name, head, is_cancelling=loop.job == CANCELLING)

    async def _prepare(self, order: calls.JobOrder) -> Loop:
        loop = self._localized(order)
        await in_thread(order.files.unload, self.workspaces.spool)
        if order.home.saved and order.home.holder != self.name:
            log.info("taking over", loop=loop.id, worker=order.home.holder)
            self.runner.forget(loop.id)
            if loop.project:
                await remote.refresh(loop.project, self.workspaces.git_login)
            await self.checkpoints.restore(LoopWorkspace(self.workspaces, loop), order.home)
        serialization.unload_baseline(order.baseline, self.workspaces.folder_for(loop.id))
        return loop

    def _localized(self, order: calls.JobOrder) -> Loop:
        """The loop with this machine's paths, and its secrets in place."""
        loop = order.loop
        self._put_secrets(loop.chat, order.secrets)
        project = loop.project and self._own_copy(loop.project)
        return replace(serialization.loop_at(loop, self.workspaces.spool), project=project)

    def _put_secrets(self, chat: str, current: Mapping[str, str]) -> None:
        secrets = self.workspaces.secrets
        for name in secrets.of(chat).keys() - current.keys():
            secrets.remove(chat, name)
        for name, value in current.items():
            secrets.put(chat, name, value)

    def _own_copy(self, project: Project) -> Project:
        if project.url:
            return replace(project, path=str(self.workspaces.workspace / "projects" / Path(project.path).name))
        path = self.settings.projects.get(project.name, Path(project.path))
        if not path.exists():
            raise UserError(f"The worker {self.name} has no copy of {project.name}: name one in its RALPH_PROJECTS.")
        return replace(project, path=str(path))

    async def _observe(self, loop_id: str, seen: Activity | Usage | e.JobNews) -> None:
        if not isinstance(seen, Activity):
            event = seen.spent if isinstance(seen, Usage) else seen
            report = calls.ReportEvent(loop_id, self.name, uuid4().hex, serialization.pack(event))
            await asyncio.shield(self.executor.ask(report))
            return
        log.info(seen.text, loop=loop_id)
        # The card can miss a line, and the turn must not wait for it.
        if loop_id not in self._activity_reports:
            sending = asyncio.ensure_future(self.executor.ask(calls.ReportActivity(loop_id, seen.text)))
            self._activity_reports[loop_id] = sending
            sending.add_done_callback(lambda _: self._activity_reports.pop(loop_id))

    async def _answer(self, asked: calls.TakeAnswerTurn) -> AnswerResult:
        inquiry, spool = asked.inquiry, self.workspaces.spool
        self._put_secrets(inquiry.chat, asked.secrets)
        project = inquiry.project and self._own_copy(inquiry.project)
        if project and not Path(project.path).exists():
            await remote.refresh(project, self.workspaces.git_login)
        await in_thread(asked.files.unload, spool)
        loop = inquiry.loop and replace(inquiry.loop, project=project)
        inquiry = replace(inquiry, loop=loop, project=project, files=serialization.in_spool(inquiry.files, spool))
        try:
            return await take_for_bot(self.runner.answer_turns, replace(asked, inquiry=inquiry), self.executor.ask)
        finally:
            discard(inquiry.files)

    async def _diff(self, asked: calls.GetDiff) -> str:
        return await WorkspaceQueries(self.workspaces).diff(self._localized(asked.order), asked.limit)

    async def _files(self, asked: calls.GetFiles) -> tuple[SentFiles, serialization.FileBlobs]:
        sent = await WorkspaceQueries(self.workspaces).files(self._localized(asked.order), asked.name)
        blobs = await in_thread(serialization.FileBlobs.of, sent.files)
        discard(sent.files)
        return sent, blobs

    async def _push(self, asked: calls.PushBranch) -> str:
        return await WorkspaceQueries(self.workspaces).push(self._localized(asked.order))

    async def _origin(self, asked: calls.GetOrigin) -> OriginState:
        return await WorkspaceQueries(self.workspaces).origin(self._localized(asked.order))

    async def _whole_diff(self, asked: calls.GetWholeDiff) -> str:
        loop = self._localized(asked.order)
        return await WorkspaceQueries(self.workspaces).whole_diff(loop, asked.origin, asked.base_branch, asked.limit)

    async def _conflicts(self, asked: calls.FindConflicts) -> bool:
        loop = self._localized(asked.order)
        return await WorkspaceQueries(self.workspaces).conflicts(loop, asked.commit, asked.base_branch)

    async def _push_to(self, asked: calls.PushTo) -> Pushed | None:
        return await WorkspaceQueries(self.workspaces).push_to(self._localized(asked.order), asked.to)


def worker_name(workspace: Path) -> str:
    """The worker's name. It is kept in the workspace, since it stands for the directories there."""
    file = workspace / "worker-name"
    if not file.exists() or not file.read_text().strip():
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower()).strip("-")[:30]
        file.write_text(f"{host}-{uuid4().hex[:6]}\n")
    return file.read_text().strip()


@dataclass
class _Job:
    """A running job. `monitor` ends it if its activity is gone and the bot no longer wants it."""

    number: int
    task: asyncio.Task[None]
    monitor: asyncio.Task[None] | None = None

    def stop_monitor(self) -> None:
        if self.monitor:
            self.monitor.cancel()


class WorkerActivities:
    """The Temporal activities of a worker: holding a seat for a loop, and running a job."""

    def __init__(self, api: WorkerApi) -> None:
        self._api = api
        self._ask = api.executor.ask
        self._slots = asyncio.Semaphore(api.settings.max_parallel)
        self._latest: dict[str, _Job] = {}

    @activity.defn(name="seat")
    async def seat(self, loop_id: str) -> None:
        async def hold_seat() -> None:
            if await self._ask(calls.ClaimLoop(loop_id, self._api.name)):
                await asyncio.Event().wait()

        async with in_background(hold_seat()) as holding:
            await _wait_with_heartbeats(holding)

    @activity.defn(name="perform")
    async def perform(self, dispatch: Dispatch) -> None:
        """Runs a job, or joins it on a retry. Only the bot ends a job, since an outage ends the activity too."""
        job = self._latest.get(dispatch.loop)
        if not job or job.number != dispatch.job or job.task.cancelling():
            job = self._start(dispatch, job.task if job else None)
        job.stop_monitor()
        try:
            await _wait_with_heartbeats(job.task)
        except asyncio.CancelledError:
            if not job.task.done():
                job.stop_monitor()
                job.monitor = asyncio.create_task(self._end_unless_due(dispatch, job.task))
            raise

    async def end_jobs(self) -> None:
        await asyncio.gather(*(end_task(job.task) for job in self._latest.values()))

    def _start(self, dispatch: Dispatch, replaced: asyncio.Task[None] | None) -> _Job:
        job = self._latest[dispatch.loop] = _Job(dispatch.job, asyncio.create_task(self._perform(dispatch, replaced)))
        job.task.add_done_callback(lambda _: self._forget(dispatch.loop, job))
        return job

    def _forget(self, loop_id: str, job: _Job) -> None:
        job.stop_monitor()
        if self._latest.get(loop_id) is job:
            del self._latest[loop_id]

    async def _perform(self, dispatch: Dispatch, replaced: asyncio.Task[None] | None) -> None:
        if replaced:
            await end_task(replaced)
        async with self._slots if dispatch.needs_slot else nullcontext():
            if order := await self._ask(calls.FetchJob(dispatch.loop, self._api.name, dispatch.job)):
                await self._api.run_job(order)

    async def _end_unless_due(self, dispatch: Dispatch, task: asyncio.Task[None]) -> None:
        while await self._ask(calls.IsJobDue(dispatch.loop, self._api.name, dispatch.job)):
            await asyncio.sleep(HEARTBEAT_INTERVAL.total_seconds())
        await end_task(task)


async def _wait_with_heartbeats(task: asyncio.Task[None]) -> None:
    """Waits for the task. A cancellation reaches an activity only in the answer to a heartbeat."""
    try:
        while not (await asyncio.wait([task], timeout=HEARTBEAT_INTERVAL.total_seconds()))[0]:
            activity.heartbeat()
        task.result()
    except Exception:
        log.exception("an activity failed")
        raise


@asynccontextmanager
async def run_worker(client: Client, api: WorkerApi) -> AsyncIterator[None]:
    activities = WorkerActivities(api)
    queue = rpc.queue_of(api.name)
    # It prints a traceback for every seat that outlives its workflow, which is how most of them end.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    rpc.RpcServer(queue, api.handlers)
    own = Worker(
        client,
        task_queue=queue,
        activities=[activities.perform],
        workflows=[rpc.RpcWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=rpc.STICKY_TIMEOUT,
        max_concurrent_activities=MAX_JOBS,
        max_heartbeat_throttle_interval=HEARTBEAT_INTERVAL,
    )
    free = Worker(
        client,
        task_queue=rpc.FREE_WORKERS,
        activities=[activities.seat],
        max_concurrent_activities=api.settings.max_parallel,
        max_concurrent_activity_task_polls=1,
        max_heartbeat_throttle_interval=HEARTBEAT_INTERVAL,
    )
    rpc.RpcServer(rpc.ALL_WORKERS, {calls.GetName: api.handlers[calls.GetName]})
    shared = Worker(
        client,
        task_queue=rpc.ALL_WORKERS,
        workflows=[rpc.RpcWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=rpc.STICKY_TIMEOUT,
    )
    try:
        async with rpc.run_temporal_worker(own), rpc.run_temporal_worker(free), rpc.run_temporal_worker(shared):
            yield
    finally:
        await activities.end_jobs()
