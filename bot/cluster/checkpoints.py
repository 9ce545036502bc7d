"""Checkpoints on a git remote, from where another worker can pick a loop up.

Each worker writes only its own branches, and a loop is restored to the commit that the bot has on record. So a worker
that was given up for lost can push what it likes.
"""

import asyncio
from dataclasses import dataclass

import structlog

from core.compat import renamed
from core.engine.workspace import LoopWorkspace
from core.errors import UserError
from core.projects import remote
from storage.sqlite.placements import Placement

log = structlog.get_logger()

HURRIED_SECONDS = 5


@renamed(site="workspace")
@dataclass(frozen=True)
class Checkpoints:
    url: str
    login: remote.GitLogin

    async def save(self, workspace: LoopWorkspace, worker: str, head: str, *, hurried: bool) -> str:
        """Returns the remote's branch, or nothing if the checkpoint is not there."""
        if not (self.url and head):
            return ""
        branch = f"refs/heads/ralphbot/{worker}/{workspace.repository.git_dir.name}"
        try:
            async with asyncio.timeout(HURRIED_SECONDS if hurried else None):
                await self._git(workspace, "push", "--no-verify", "--no-follow-tags", self.url, f"+{head}:{branch}")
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
        await self._git(workspace, "fetch", "--no-tags", self.url, home.saved)
        await workspace.repository.git("update-ref", "HEAD", home.head)
        await workspace.repository.restore("HEAD")
        await asyncio.to_thread(workspace.clear)

    async def _git(self, workspace: LoopWorkspace, verb: str, *arguments: str) -> None:
        failure = f"Could not {verb} the checkpoint"
        await remote.git(workspace.repository.git_dir, [verb, "--quiet", *arguments], failure, self.login)
