"""What a worker does with an order: the same jobs and errands as on one machine."""

import asyncio
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

import structlog

from bot.cluster import calls as q
from bot.cluster import serialization
from bot.cluster.checkpoints import Checkpoints
from bot.cluster.proxies import RemoteExecutor
from bot.cluster.rpc import Handlers
from bot.settings import Settings
from core.agents.protocol import Activity, Usage
from core.compat import renamed
from core.engine.engine import CANCELLING
from core.engine.job_runner import JobRunner
from core.engine.queries import SentFiles, WorkspaceQueries
from core.engine.workspace import LoopWorkspace, WorkspaceFactory
from core.errors import UserError
from core.loop import events as e
from core.loop.jobs import TakeBaseline
from core.loop.state import Loop
from core.loop.task import Project
from core.projects.remote import refresh
from storage.sqlite.placements import Placement

log = structlog.get_logger()


@renamed(desk="executor", performer="runner", sites="workspaces")
@dataclass
class WorkerApi:
    name: str
    settings: Settings
    workspaces: WorkspaceFactory
    runner: JobRunner
    executor: RemoteExecutor
    checkpoints: Checkpoints
    _showing: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    @property
    def handlers(self) -> Handlers:
        return {
            q.Ping: lambda _: asyncio.sleep(0),
            q.GetDiff: self._diff,
            q.GetFiles: self._files,
            q.PushBranch: self._push,
        }

    async def fill(self, order: q.JobOrder) -> None:
        loop, folder = order.loop, self.workspaces.folder_for(order.loop.id)
        before, saved = serialization.baseline_in(folder), ""
        self.executor.offers[loop.id] = order.actions
        try:
            loop = await self._set_out(order)
            ended = await self.runner.perform(loop, lambda seen: self._observe(loop.id, seen))
            saved = await self._save(loop, order.home, ended.head)
        except (UserError, OSError) as error:
            ended = e.JobEnded(loop.job_number, e.Blocked(str(error)))
        finally:
            del self.executor.offers[loop.id]
        files, after = serialization.files_from(ended.outcome), serialization.baseline_in(folder)
        blobs = await asyncio.to_thread(serialization.FileBlobs.of, files)
        changed = after if after != before or loop.job == TakeBaseline() else ""
        await self.executor.ask(q.ReportEvent(loop.id, self.name, "", serialization.pack(ended), blobs, changed, saved))
        serialization.discard(files)

    async def _save(self, loop: Loop, home: Placement, head: str) -> str:
        if home.saved and (home.holder, home.head) == (self.name, head):
            return home.saved
        return await self.checkpoints.save(
            LoopWorkspace(self.workspaces, loop), self.name, head, hurried=loop.job == CANCELLING
        )

    async def _set_out(self, order: q.JobOrder) -> Loop:
        loop = self._here(order)
        await asyncio.to_thread(order.files.unload, self.workspaces.spool)
        if order.home.saved and order.home.holder != self.name:
            log.info("taking over", loop=loop.id, worker=order.home.holder)
            self.runner.forget(loop.id)
            if loop.project:
                await refresh(loop.project, self.workspaces.git_login)
            await self.checkpoints.restore(LoopWorkspace(self.workspaces, loop), order.home)
        serialization.unload_baseline(order.baseline, self.workspaces.folder_for(loop.id))
        return loop

    def _here(self, order: q.JobOrder) -> Loop:
        """The loop with this machine's paths, and its secrets in place."""
        loop, secrets = order.loop, self.workspaces.secrets
        for name in secrets.of(loop.chat).keys() - order.secrets.keys():
            secrets.remove(loop.chat, name)
        for name, value in order.secrets.items():
            secrets.put(loop.chat, name, value)
        return replace(
            serialization.loop_at(loop, self.workspaces.spool), project=loop.project and self._own_copy(loop.project)
        )

    def _own_copy(self, project: Project) -> Project:
        if project.url:
            return replace(project, path=str(self.workspaces.workspace / "projects" / Path(project.path).name))
        path = self.settings.projects.get(project.name, Path(project.path))
        if not path.exists():
            raise UserError(f"The worker {self.name} has no copy of {project.name}: name one in its RALPH_PROJECTS.")
        return replace(project, path=str(path))

    async def _observe(self, loop_id: str, seen: Activity | Usage | e.ApprovalUsed) -> None:
        if not isinstance(seen, Activity):
            event = seen.spent if isinstance(seen, Usage) else seen
            await asyncio.shield(
                self.executor.ask(q.ReportEvent(loop_id, self.name, uuid4().hex, serialization.pack(event)))
            )
            return
        log.info(seen.text, loop=loop_id)
        # The card can miss a line, and the turn must not wait for it.
        if loop_id not in self._showing:
            self._showing[loop_id] = asyncio.ensure_future(self.executor.ask(q.ReportActivity(loop_id, seen.text)))
            self._showing[loop_id].add_done_callback(lambda _: self._showing.pop(loop_id))

    async def _diff(self, asked: q.GetDiff) -> str:
        return await WorkspaceQueries(self.workspaces).diff(self._here(asked.order), asked.limit)

    async def _files(self, asked: q.GetFiles) -> tuple[SentFiles, serialization.FileBlobs]:
        sent = await WorkspaceQueries(self.workspaces).files(self._here(asked.order), asked.name)
        blobs = await asyncio.to_thread(serialization.FileBlobs.of, sent.files)
        serialization.discard(sent.files)
        return sent, blobs

    async def _push(self, asked: q.PushBranch) -> str:
        return await WorkspaceQueries(self.workspaces).push(self._here(asked.order))
