"""The bot's answers to its workers. One that is no longer a loop's home can change nothing but the money spent."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cluster import calls as q
from bot.cluster import serialization
from bot.cluster.engine import ClusterEngine
from bot.cluster.rpc import Handlers
from core.actions.executor import ActionExecutor
from core.compat import renamed
from core.engine.engine import CANCELLING
from core.engine.workspace import WorkspaceFactory, folder_of
from core.errors import UserError
from core.files import write_inside
from core.loop import events as e
from core.loop.jobs import Close, Prepare, RunAction, RunTurn
from core.loop.state import Loop
from core.messages import File
from storage.sqlite.placements import Placement
from storage.sqlite.store import Store


@renamed(desk="executor", sites="workspaces")
@dataclass(frozen=True)
class CoordinatorApi:
    store: Store
    engine: ClusterEngine
    workspaces: WorkspaceFactory
    executor: ActionExecutor

    @property
    def handlers(self) -> Handlers:
        return {
            q.ClaimLoop: self.claim,
            q.FetchJob: self.fetch,
            q.IsJobDue: self.is_due,
            q.ReportEvent: self.report,
            q.ReportActivity: self.busy,
            q.ExecuteAction: self.act,
        }

    async def claim(self, claim: q.ClaimLoop) -> bool:
        async with self.store.database.transaction():
            if (loop := await self.store.loops.get(claim.loop)) is None:
                return False
            home = await self.store.homes.get(folder_of(loop))
            if not home.worker:
                await self.store.homes.put(folder_of(loop), home := replace(home, worker=claim.worker, stalled=False))
                self.store.database.after_commit(partial(self.engine.signal, loop.id, "Claimed"))
            return home.worker == claim.worker

    async def fetch(self, fetch: q.FetchJob) -> q.JobOrder | None:
        if not (due := await self._due(fetch.loop, fetch.job, fetch.worker)):
            return None
        loop, home = due
        try:
            ended = await self.engine.over_daily_limit(loop)
            actions = await self.executor.offered(loop) if isinstance(loop.job, RunTurn) else {}
        except UserError as error:
            ended = e.JobEnded(fetch.job, e.Blocked(str(error)))
        if ended:
            await self.engine.post(loop.id, ended)
            return None
        changes_workers = home.holder != home.worker
        baseline = serialization.baseline_in(self.workspaces.folder_for(loop.id)) if changes_workers else ""
        needed = {*serialization.files_for(loop), *(serialization.uncommitted(loop) if changes_workers else ())}
        files = await asyncio.to_thread(serialization.FileBlobs.of, needed)
        return q.JobOrder(loop, self.workspaces.secrets.of(loop.chat), home, files, actions, baseline)

    async def is_due(self, asked: q.IsJobDue) -> bool:
        due = await self._due(asked.loop, asked.job, asked.worker)
        return due is not None and (due[0].job == CANCELLING or not self.engine.halted())

    async def _due(self, loop_id: str, job: int, worker: str) -> tuple[Loop, Placement] | None:
        """Nothing once the job has ended or gone to another worker."""
        loop = await self.engine.catch_up(loop_id)
        if not loop or not loop.job or loop.job_number != job:
            return None
        home = await self.store.homes.get(folder_of(loop))
        return (loop, home) if home.worker == worker else None

    async def report(self, report: q.ReportEvent) -> None:
        event = serialization.unpack(report.event)
        if not isinstance(event, e.JobEnded):
            await self.engine.post(report.loop, event, report.key)
            return
        async with self.store.database.transaction():
            if not (due := await self._due(report.loop, event.number, report.worker)):
                return
            loop, home = due
            await asyncio.to_thread(self._keep, report)
            if not isinstance(event.outcome, e.Blocked):
                home = Placement(report.worker, report.worker, event.head, report.saved)
                self.store.database.after_commit(partial(serialization.discard, _delivered(loop, event)))
            await self.store.homes.put(folder_of(loop), replace(home, stalled=False))
            await self.engine.post(
                loop.id, replace(event, outcome=serialization.outcome_at(event.outcome, self.workspaces.spool))
            )

    def _keep(self, report: q.ReportEvent) -> None:
        report.files.unload(self.workspaces.spool)
        serialization.unload_baseline(report.baseline, self.workspaces.folder_for(report.loop))

    async def busy(self, busy: q.ReportActivity) -> None:
        if loop := await self.store.loops.get(busy.loop):
            self.engine.show_activity(loop, busy.activity)

    async def act(self, asked: q.ExecuteAction) -> q.ActionReply:
        loop = await self.engine.catch_up(asked.loop)
        if not loop or not isinstance(loop.job, RunAction) or loop.job_number != asked.job or self.engine.halted():
            raise UserError("That action is no longer due.")
        with TemporaryDirectory(dir=self.workspaces.home) as name:
            folder = Path(name)
            for path, content in asked.files.items():
                write_inside(folder, path, serialization.to_bytes(content))
            outcome = await self.executor.act(loop, loop.job.action, folder)
            there = [path for path in folder.rglob("*") if path.is_file()]
            files = {str(path.relative_to(folder)): serialization.to_text(path.read_bytes()) for path in there}
        written = {path: content for path, content in files.items() if content != asked.files.get(path)}
        return q.ActionReply(serialization.pack(outcome), written)


def _delivered(loop: Loop, ended: e.JobEnded) -> tuple[File, ...]:
    """The spooled files that no worker will need again."""
    if isinstance(loop.job, Close):
        return loop.attachments
    if isinstance(loop.job, Prepare) and loop.project:
        return ()
    return serialization.files_for(replace(loop, guidance=loop.guidance[: ended.guidance_read]))
