"""The bot's answers to its workers. One that is no longer a loop's home can change nothing but the money spent."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cluster import cargo
from bot.cluster import questions as q
from bot.cluster.engine import ClusterEngine
from bot.cluster.line import Handlers
from bot.cluster.workshop import CANCELLING
from core.actions.desk import Desk
from core.engine.sites import Sites, folder_of
from core.errors import UserError
from core.loop import events as e
from core.loop.jobs import Act, Close, Prepare, RunTurn
from core.loop.state import Loop
from core.messages import File
from core.workspace.files import write_inside
from storage.sqlite.homes import Home
from storage.sqlite.store import Store


@dataclass(frozen=True)
class Office:
    store: Store
    engine: ClusterEngine
    sites: Sites
    desk: Desk

    @property
    def handlers(self) -> Handlers:
        return {
            q.Claim: self.claim,
            q.Fetch: self.fetch,
            q.StillDue: self.is_due,
            q.Report: self.report,
            q.Busy: self.busy,
            q.CarryOut: self.act,
        }

    async def claim(self, claim: q.Claim) -> bool:
        async with self.store.database.transaction():
            if (loop := await self.store.loops.get(claim.loop)) is None:
                return False
            home = await self.store.homes.get(folder_of(loop))
            if not home.worker:
                await self.store.homes.put(folder_of(loop), home := replace(home, worker=claim.worker, stalled=False))
                self.store.database.after_commit(partial(self.engine.signal, loop.id, "Claimed"))
            return home.worker == claim.worker

    async def fetch(self, fetch: q.Fetch) -> q.Order | None:
        if not (due := await self._due(fetch.loop, fetch.job, fetch.worker)):
            return None
        loop, home = due
        try:
            ended = await self.engine.over_daily_limit(loop)
            actions = await self.desk.offered(loop) if isinstance(loop.job, RunTurn) else {}
        except UserError as error:
            ended = e.JobEnded(fetch.job, e.Blocked(str(error)))
        if ended:
            await self.engine.post(loop.id, ended)
            return None
        changes_workers = home.holder != home.worker
        baseline = cargo.baseline_in(self.sites.folder_for(loop.id)) if changes_workers else ""
        needed = {*cargo.files_for(loop), *(cargo.uncommitted(loop) if changes_workers else ())}
        files = await asyncio.to_thread(cargo.Crate.of, needed)
        return q.Order(loop, self.sites.secrets.of(loop.chat), home, files, actions, baseline)

    async def is_due(self, asked: q.StillDue) -> bool:
        due = await self._due(asked.loop, asked.job, asked.worker)
        return due is not None and (due[0].job == CANCELLING or not self.engine.halted())

    async def _due(self, loop_id: str, job: int, worker: str) -> tuple[Loop, Home] | None:
        """Nothing once the job has ended or gone to another worker."""
        loop = await self.engine.catch_up(loop_id)
        if not loop or not loop.job or loop.job_number != job:
            return None
        home = await self.store.homes.get(folder_of(loop))
        return (loop, home) if home.worker == worker else None

    async def report(self, report: q.Report) -> None:
        event = cargo.unpack(report.event)
        if not isinstance(event, e.JobEnded):
            await self.engine.post(report.loop, event, report.key)
            return
        async with self.store.database.transaction():
            if not (due := await self._due(report.loop, event.number, report.worker)):
                return
            loop, home = due
            await asyncio.to_thread(self._keep, report)
            if not isinstance(event.outcome, e.Blocked):
                home = Home(report.worker, report.worker, event.head, report.saved)
                self.store.database.after_commit(partial(cargo.discard, _delivered(loop, event)))
            await self.store.homes.put(folder_of(loop), replace(home, stalled=False))
            await self.engine.post(loop.id, replace(event, outcome=cargo.outcome_at(event.outcome, self.sites.spool)))

    def _keep(self, report: q.Report) -> None:
        report.files.unload(self.sites.spool)
        cargo.unload_baseline(report.baseline, self.sites.folder_for(report.loop))

    async def busy(self, busy: q.Busy) -> None:
        if loop := await self.store.loops.get(busy.loop):
            for watcher in self.engine.watchers:
                watcher.busy_with(loop, busy.activity)

    async def act(self, asked: q.CarryOut) -> q.Acted:
        loop = await self.engine.catch_up(asked.loop)
        if not loop or not isinstance(loop.job, Act) or loop.job_number != asked.job or self.engine.halted():
            raise UserError("That action is no longer due.")
        with TemporaryDirectory(dir=self.sites.home) as name:
            folder = Path(name)
            for path, content in asked.files.items():
                write_inside(folder, path, cargo.to_bytes(content))
            outcome = await self.desk.act(loop, loop.job.action, folder)
            there = [path for path in folder.rglob("*") if path.is_file()]
            files = {str(path.relative_to(folder)): cargo.to_text(path.read_bytes()) for path in there}
        written = {path: content for path, content in files.items() if content != asked.files.get(path)}
        return q.Acted(cargo.pack(outcome), written)


def _delivered(loop: Loop, ended: e.JobEnded) -> tuple[File, ...]:
    """The spooled files that no worker will need again."""
    if isinstance(loop.job, Close):
        return loop.attachments
    if isinstance(loop.job, Prepare) and loop.project:
        return ()
    return cargo.files_for(replace(loop, guidance=loop.guidance[: ended.guidance_read]))
