"""The bot's answers to its workers. One that is no longer a loop's home can change nothing but the money spent."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bot.cluster import cargo
from bot.cluster import questions as q
from bot.cluster.engine import ClusterEngine
from core.actions.desk import Desk
from core.checks.baseline import FILE_NAME as BASELINE
from core.engine.site import Sites, folder_of
from core.errors import UserError
from core.loop import events as e
from core.loop.jobs import Act, RunTurn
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
    def handlers(self) -> Mapping[type, Callable[[Any], Awaitable[object]]]:
        return {
            q.Claim: self.claim,
            q.Fetch: self.fetch,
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
        loop = await self.engine.catch_up(fetch.loop)
        if not loop or not loop.job or loop.job_number != fetch.job:
            return None
        if (home := await self.store.homes.get(folder_of(loop))).worker != fetch.worker:
            return None
        try:
            ended = await self.engine.over_daily_limit(loop)
            actions = await self.desk.offered(loop) if isinstance(loop.job, RunTurn) else {}
        except UserError as error:
            ended = e.JobEnded(fetch.job, e.Blocked(str(error)))
        if ended:
            await self.engine.post(loop.id, ended)
            return None
        baseline = self.sites.folder_for(loop.id) / BASELINE
        text = baseline.read_text() if home.holder != home.worker and baseline.exists() else ""
        files = await asyncio.to_thread(cargo.Crate.of, cargo.files_for(loop))
        return q.Order(loop, self.sites.secrets.of(loop.chat), home, files, actions, text)

    async def report(self, report: q.Report) -> None:
        event = cargo.unpack(report.event)
        if not isinstance(event, e.JobEnded):
            await self.engine.post(report.loop, event, report.key)
            return
        async with self.store.database.transaction():
            loop = await self.engine.catch_up(report.loop)
            if not loop or not loop.job or loop.job_number != event.number:
                return
            if (home := await self.store.homes.get(folder_of(loop))).worker != report.worker:
                return
            await asyncio.to_thread(self._keep, report)
            if not isinstance(event.outcome, e.Blocked):
                home = Home(report.worker, report.worker, event.head, report.saved)
                read = replace(loop, guidance=loop.guidance[: event.guidance_read])
                self.store.database.after_commit(partial(cargo.discard, cargo.files_for(read)))
            await self.store.homes.put(folder_of(loop), replace(home, stalled=False))
            await self.engine.post(loop.id, replace(event, outcome=cargo.outcome_at(event.outcome, self.sites.spool)))

    def _keep(self, report: q.Report) -> None:
        report.files.unload(self.sites.spool)
        if report.baseline:
            (folder := self.sites.folder_for(report.loop)).mkdir(parents=True, exist_ok=True)
            write_inside(folder, BASELINE, report.baseline.encode())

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
