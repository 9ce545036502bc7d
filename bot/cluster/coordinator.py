"""The bot's end of the cluster: it hosts the workflows, runs their local activities, and answers the workers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bot.chat.texts.spans import Part, code, message, quoted
from bot.cluster import calls, serialization
from bot.cluster.answer_turns import RemoteAnswerTurns
from bot.cluster.engine import ClusterEngine
from bot.cluster.rpc import BOT_QUEUE, STICKY_TIMEOUT, Handlers, RpcServer, RpcWorkflow, run_temporal_worker
from bot.cluster.workflow import Dispatch, LoopWorkflow
from core.actions.executor import ActionExecutor
from core.engine.engine import CANCELLING, NEED_A_SLOT
from core.engine.workspace import WorkspaceFactory, folder_of
from core.errors import UserError
from core.files import discard
from core.loop import events as e
from core.loop.jobs import AwaitChildren, Close, Prepare, PrepareChild, RunAction, RunTurn, SaveForPause, Wait
from core.loop.state import Loop
from core.messages import File
from core.tasks import in_background, in_thread
from storage.sqlite.placements import Placement
from storage.sqlite.store import Store


@dataclass(frozen=True)
class CoordinatorApi:
    """Answers the workers' calls. It accepts a job's result only from the worker that the loop is assigned to."""

    store: Store
    engine: ClusterEngine
    workspaces: WorkspaceFactory
    executor: ActionExecutor
    answer_turns: RemoteAnswerTurns | None = None

    @property
    def handlers(self) -> Handlers:
        return {
            calls.ClaimLoop: self.claim,
            calls.FetchJob: self.fetch,
            calls.IsJobDue: self.is_due,
            calls.ReportEvent: self.report,
            calls.ReportActivity: self.busy,
            calls.ReportAnswerTurn: self.answering,
            calls.ExecuteAction: self.act,
        }

    async def claim(self, claim: calls.ClaimLoop) -> bool:
        async with self.store.database.transaction():
            if (loop := await self.store.loops.get(claim.loop)) is None:
                return False
            placement = await self.store.placements.get(folder_of(loop))
            if not placement.worker:
                placement = replace(placement, worker=claim.worker, stalled=False)
                await self.store.placements.put(folder_of(loop), placement)
                self.store.database.after_commit(partial(self.engine.signal, loop.id, "Claimed"))
            return placement.worker == claim.worker

    async def fetch(self, fetch: calls.FetchJob) -> calls.JobOrder | None:
        if not (due := await self._due(fetch.loop, fetch.job, fetch.worker)):
            return None
        loop, placement = due
        if isinstance(loop.job, NEED_A_SLOT | RunAction) and await self.engine.cancel_if_unadmitted(loop):
            return None
        loop = await self.engine.briefed(loop)
        try:
            ended = await self.engine.over_daily_limit(loop)
            actions = await self.executor.offered(loop) if isinstance(loop.job, RunTurn) else {}
        except UserError as error:
            ended = e.JobEnded(fetch.job, e.Blocked(str(error)))
        if ended:
            await self.engine.post(loop.id, ended)
            return None
        changes_workers = placement.holder != placement.worker and not loop.is_child
        if loop.is_child:
            # It runs on its parent's worker, and has checkpoints of its own.
            placement = replace(await self.store.placements.get(loop.id), worker=placement.worker, head=loop.head)
        baseline = serialization.baseline_in(self.workspaces.folder_for(loop.id)) if changes_workers else ""
        needed = {*serialization.files_for(loop), *(serialization.uncommitted(loop) if changes_workers else ())}
        files = await in_thread(serialization.FileBlobs.of, needed)
        return calls.JobOrder(loop, self.workspaces.secrets.of(loop.chat), placement, files, actions, baseline)

    async def is_due(self, asked: calls.IsJobDue) -> bool:
        due = await self._due(asked.loop, asked.job, asked.worker)
        return due is not None and (due[0].job == CANCELLING or not self.engine.halted())

    async def _due(self, loop_id: str, job: int, worker: str) -> tuple[Loop, Placement] | None:
        """The loop and its placement, or None once the job has ended or gone to another worker."""
        loop = await self.engine.catch_up(loop_id)
        if not loop or not loop.job or loop.job_number != job:
            return None
        placement = await self.store.placements.get(folder_of(loop))
        return (loop, placement) if placement.worker == worker else None

    async def report(self, report: calls.ReportEvent) -> None:
        event = serialization.unpack(report.event)
        if not isinstance(event, e.JobEnded):
            await self.engine.post(report.loop, event, report.key)
            return
        # Before the transaction, which would hold up every chat. The files of a stale report are cleared by age.
        await in_thread(report.files.unload, self.workspaces.spool)
        async with self.store.database.transaction():
            if not (due := await self._due(report.loop, event.number, report.worker)):
                return
            loop, placement = due
            await in_thread(serialization.unload_baseline, report.baseline, self.workspaces.folder_for(loop.id))
            await self.store.placements.put(folder_of(loop), replace(placement, stalled=False))
            if not isinstance(event.outcome, e.Blocked):
                for folder in _checkpointed_by(loop):
                    await self.store.placements.put(
                        folder, Placement(report.worker, report.worker, event.head, report.saved)
                    )
                self.store.database.after_commit(partial(discard, _delivered(loop, event)))
            outcome = serialization.outcome_at(event.outcome, self.workspaces.spool)
            if isinstance(outcome, e.ActionEnded) and isinstance(loop.job, RunAction):
                # A worker has no say in which of this machine's files is sent.
                outcome = replace(outcome, file=self.executor.file_of(loop, loop.job.action))
            await self.engine.post(loop.id, replace(event, outcome=outcome))

    async def busy(self, busy: calls.ReportActivity) -> None:
        if loop := await self.store.loops.get(busy.loop):
            self.engine.show_activity(loop, busy.activity)

    async def answering(self, report: calls.ReportAnswerTurn) -> bool:
        return self.answer_turns is not None and await self.answer_turns.report(report)

    async def act(self, asked: calls.ExecuteAction) -> calls.ActionReply:
        loop = await self.engine.catch_up(asked.loop)
        if not loop or not isinstance(loop.job, RunAction) or loop.job_number != asked.job or self.engine.halted():
            raise UserError("That action is no longer due.")
        with TemporaryDirectory(dir=self.workspaces.home) as name:
            folder = Path(name)
            await in_thread(serialization.write_files, folder, asked.files)
            outcome = await self.executor.act(await self.engine.briefed(loop), loop.job.action, folder)
            present = (str(path.relative_to(folder)) for path in folder.rglob("*"))
            files = await in_thread(serialization.read_files, folder, present)
        written = {path: content for path, content in files.items() if content != asked.files.get(path)}
        return calls.ActionReply(serialization.pack(outcome), written)


def _checkpointed_by(loop: Loop) -> list[str]:
    """The names of the directories that the loop's job leaves on its worker."""
    if loop.is_child:
        return [loop.id]
    return [folder_of(loop), loop.job.child] if isinstance(loop.job, PrepareChild) else [folder_of(loop)]


def _delivered(loop: Loop, ended: e.JobEnded) -> tuple[File, ...]:
    """The spooled files that no worker will need again."""
    if loop.children or (isinstance(loop.job, Prepare) and loop.project):
        return ()
    taken_in = serialization.files_for(replace(loop, guidance=loop.guidance[: ended.guidance_read]))
    return (*loop.attachments, *taken_in) if isinstance(loop.job, Close) else taken_in


class LocalActivities:
    """The Temporal activities that run in the bot: they pick the next job, end a wait, or report a stall."""

    def __init__(self, store: Store, engine: ClusterEngine) -> None:
        self._store = store
        self._engine = engine

    @activity.defn(name="decide")
    async def decide(self, loop_id: str) -> Dispatch:
        async with self._store.database.transaction():
            self._engine.at_work.add(loop_id)
            loop = await self._engine.catch_up(loop_id)
            if loop and isinstance(loop.job, SaveForPause | Close) and not loop.directory:
                await self._engine.post(loop_id, e.JobEnded(loop.job_number, e.Closed()))
                loop = await self._engine.catch_up(loop_id)
            has_job = loop and loop.job and not isinstance(loop.job, AwaitChildren)
            if not (loop and has_job) or (loop.job != CANCELLING and self._engine.halted()):
                self._engine.at_work.discard(loop_id)
                # A child's workflow starts again with its next job.
                return Dispatch(loop_id, over=not loop or loop.ended or loop.is_child)
            if isinstance(loop.job, Wait):
                return Dispatch(loop_id, loop.job_number, until=loop.job.until)
            placement = await self._placement_of(loop)
            stalled = placement.stalled and loop.job != CANCELLING
            needs_slot = isinstance(loop.job, NEED_A_SLOT)
            return Dispatch(loop_id, loop.job_number, needs_slot=needs_slot, worker=placement.worker, stalled=stalled)

    @activity.defn(name="woke")
    async def woke(self, dispatch: Dispatch) -> None:
        await self._engine.post(dispatch.loop, e.JobEnded(dispatch.job, e.Completed()))

    @activity.defn(name="stalled")
    async def stalled(self, dispatch: Dispatch) -> None:
        """Handles a job that no worker takes: frees the loop for another worker, or tells the chat."""
        async with self._store.database.transaction():
            loop = await self._engine.catch_up(dispatch.loop)
            if not loop or not loop.job or loop.job_number != dispatch.job:
                return
            if (placement := await self._placement_of(loop)).worker != dispatch.worker:
                return
            if loop.job == CANCELLING:
                await self._engine.post(loop.id, e.JobEnded(dispatch.job, e.Blocked("Its worker is missing.")))
                placement = replace(placement, worker="", stalled=False) if placement.saved else Placement()
            elif placement.worker and (placement.saved or not placement.holder):
                placement = replace(placement, worker="", stalled=False)
            elif not placement.stalled:
                placement = replace(placement, stalled=True)
                notice = message(_stall_notice(loop, placement), role="progress", loop=loop.root_id)
                await self._store.outbox.add(loop.chat, notice)
            await self._store.placements.put(folder_of(loop), placement)

    async def _placement_of(self, loop: Loop) -> Placement:
        """The loop's placement. A loop that continues from a branch inherits that of the loop which made the branch."""
        placements = self._store.placements
        if (placement := await placements.get(folder_of(loop))) == Placement() and loop.start_from and loop.project:
            # A watch's follow-up is in another queue than the loop that it follows.
            followed = [found for each in loop.follows[-1:] if (found := await self._store.loops.get(each))]
            for earlier in [*followed, *await self._store.loops.recent_in(loop.queue, 50)]:
                if earlier.branch == loop.start_from and earlier.directory:
                    placement = replace(await placements.get(folder_of(earlier)), stalled=False)
                    await placements.put(folder_of(loop), placement)
                    break
        return placement


def _stall_notice(loop: Loop, placement: Placement) -> Part:
    if not placement.worker:
        return ["⏳ ", quoted(loop.title), " waits for a free worker."]
    return [
        ["⏳ The worker ", code(placement.worker), " is missing, and it holds the files of ", quoted(loop.title), ". "],
        "The loop goes on when it is back. After /cancel, the next loop starts afresh on another.",
    ]


@asynccontextmanager
async def run_coordinator(client: Client, api: CoordinatorApi) -> AsyncIterator[None]:
    RpcServer(BOT_QUEUE, api.handlers)
    activities = LocalActivities(api.store, api.engine)
    worker = Worker(
        client,
        task_queue=BOT_QUEUE,
        workflows=[LoopWorkflow, RpcWorkflow],
        activities=[activities.decide, activities.woke, activities.stalled],
        no_remote_activities=True,
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=STICKY_TIMEOUT,
    )
    async with in_background(api.engine.send_signals(client)), run_temporal_worker(worker):
        yield
