"""Gitea and Forgejo, which share an API."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlsplit

from core.json_paths import at, count_at, list_at, text_at
from core.projects.forges.api import Dialect, ForgeApi, ForgeRefused
from core.projects.forges.protocol import CheckRun, ForgeError, MergeMethod, Pull
from core.projects.forges.rest import (
    MERGE,
    READ_LOGS,
    READ_PULLS,
    REMOTE,
    REPOSITORY,
    WRITE_PULLS,
    RestForge,
)

_DIALECT = Dialect("Gitea", "GITEA_URL", "GITEA_TOKEN", "application/json", "limit", 50)
_DRAFT_PREFIX = re.compile(r"(?i)\A(?:(?:WIP:|\[WIP\])\s*)+")
_JOB_PAGE = re.compile(r"(?P<run>/actions/runs/\d+)/jobs/\d+$")
_MERGE_DELAYS = (0.2, 0.5, 1, 2, 4, 8)


@dataclass(frozen=True)
class Gitea(RestForge):
    """A client for the server at `host`, which may end in a path."""

    host: str
    token: str | None = field(default=None, repr=False)

    @cached_property
    def api(self) -> ForgeApi:
        return ForgeApi(_DIALECT, f"{self.host}/api/v1", self.token)

    def repository_at(self, url: str) -> str | None:
        """`owner/name`, if the remote is on this server. An SSH address has a port of its own, and no sub-path."""
        remote, ours = REMOTE.fullmatch(url), urlsplit(self.host)
        if not remote or remote["host"].lower() != ours.hostname:
            return None
        path = f"/{remote['path']}"
        if (remote["scheme"] or "").lower() in ("http", "https"):
            ports = {int(remote["port"] or 80), ours.port or 80}
            if (len(ports) > 1 and ports != {80, 443}) or not path.startswith(f"{ours.path}/"):
                return None
            path = path.removeprefix(ours.path)
        return found["name"] if (found := REPOSITORY.fullmatch(path[1:])) else None

    async def open_pull_from(self, repository: str, branch: str) -> Pull | None:
        for found in await self.api.items(f"/repos/{repository}/pulls", WRITE_PULLS, state="open"):
            if at(found, "head", "ref") == branch and at(found, "head", "repo_id") == at(found, "base", "repo_id"):
                return self._read_pull(found)
        return None

    async def create_pull(self, repository: str, branch: str, base_branch: str, title: str, body: str) -> Pull:
        wanted = {"title": f"WIP: {title}", "head": branch, "base": base_branch, "body": body}
        return self._read_pull(await self.api.send("POST", f"/repos/{repository}/pulls", WRITE_PULLS, wanted))

    async def may_write(self, repository: str, user: str) -> bool:
        try:
            return await super().may_write(repository, user)
        except ForgeRefused as refusal:
            if refusal.status != 403:
                raise
            # Only an administrator may ask. But without teams, those who can be assigned are those who can write.
            if await self._may_have_teams(repository):
                cure = f"GITEA_TOKEN's user must be an administrator of {repository}, to see who has write access."
                raise ForgeError(f"{refusal.said} {cure}") from None
        assignees = list_at(await self.api.get(f"/repos/{repository}/assignees", READ_PULLS))
        return user.lower() in (text_at(each, "login").lower() for each in assignees)

    async def checks(self, repository: str, commit: str) -> list[CheckRun]:
        """A commit's checks. Gitea Actions reports each job as a status, and a cancelled one as a failure."""
        return [
            replace(check, state="cancelled") if check.summary == "Has been cancelled" else check
            for check in await self._statuses(repository, commit)
        ]

    async def _may_have_teams(self, repository: str) -> bool:
        try:
            await self.api.get(f"/repos/{repository}/teams", READ_PULLS)
        except ForgeRefused as refusal:
            return refusal.status != 405
        return True

    def _is_draft(self, pull: object) -> bool:
        return super()._is_draft(pull) or bool(_DRAFT_PREFIX.match(text_at(pull, "title")))

    def _conflicts(self, pull: object) -> bool | None:
        """Whether a pull request conflicts with its base, or None if that is unknown.

        Gitea calls no draft mergeable, so it says nothing of a draft whose base branch has moved on.
        """
        if at(pull, "mergeable") or at(pull, "merge_base") == at(pull, "base", "sha"):
            return False
        return None if self._is_draft(pull) else True

    async def _line_comments(self, repository: str, number: int, reviews: list[object]) -> list[object]:
        found: list[object] = []
        for review in reviews:
            if count_at(review, "comments_count"):
                path = f"/repos/{repository}/pulls/{number}/reviews/{count_at(review, 'id')}/comments"
                found += list_at(await self.api.get(path, READ_PULLS))
        return found

    async def _job_of(self, repository: str, check: CheckRun) -> int:
        if not (page := _JOB_PAGE.search(check.url)):
            return 0
        # The page's address counts runs and jobs within the repository, and the API wants their ids.
        path, commit = f"/repos/{repository}/actions/runs", check.key.split(":")[1]
        for run in await self.api.items(path, READ_LOGS, "workflow_runs", head_sha=commit):
            if text_at(run, "html_url").endswith(page["run"]):
                jobs = await self.api.items(f"{path}/{count_at(run, 'id')}/jobs", READ_LOGS, "jobs")
                return next((count_at(job, "id") for job in jobs if text_at(job, "html_url").endswith(page[0])), 0)
        return 0

    async def _take_out_of_draft(self, repository: str, pull: object) -> None:
        title = _DRAFT_PREFIX.sub("", text_at(pull, "title"))
        path = f"/repos/{repository}/pulls/{count_at(pull, 'number')}"
        await self.api.send("PATCH", path, WRITE_PULLS, {"title": title})

    async def _put_back_in_draft(self, repository: str, pull: object) -> None:
        path = f"/repos/{repository}/pulls/{count_at(pull, 'number')}"
        await self.api.send("PATCH", path, WRITE_PULLS, {"title": text_at(pull, "title")})

    async def _merge(self, path: str, commit: str, method: MergeMethod) -> None:
        """Merges, with retries: after a push, Gitea refuses to merge until it has looked for conflicts."""
        for delay in (*_MERGE_DELAYS, None):
            try:
                await self.api.send("POST", path, MERGE, {"Do": method, "head_commit_id": commit})
                return
            except ForgeRefused as refusal:
                if delay is None or "try again later" not in refusal.said.lower():
                    raise
                await asyncio.sleep(delay)
