"""The requests and answers that GitHub and Gitea have in common. An answer may lack any field."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from core.json_paths import at, count_at, first_text, object_at, text_at
from core.projects.forges.api import ForgeApi, ForgeRefused
from core.projects.forges.protocol import CheckRun, Comment, ForgeError, ForgeUnavailable, Issue, MergeMethod, Pull
from core.secrets import mask_credentials
from core.text import printable, tail

READ_ISSUES, READ_PULLS = "read access to its issues", "read access to its pull requests"
WRITE_PULLS, MERGE = "write access to its pull requests", "write access to its contents and pull requests"
READ_STATUSES, READ_LOGS = "read access to its commit statuses", "read access to its actions"
LOG_LENGTH = 12_000

REMOTE = re.compile(r"(?:(?P<scheme>[\w+]+)://)?(?:[^/@]+@)?(?P<host>[^/:]+)(?::(?P<port>\d+)/|:/?|/)(?P<path>.+)")
REPOSITORY = re.compile(r"(?P<name>\w[\w.-]*/(?!\.\.?(?:\.git)?/?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_LOG_BYTES = 200_000
_TIMESTAMP = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")
_VERDICTS: dict[str, Literal["approved", "changes requested"]] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes requested",
    "REQUEST_CHANGES": "changes requested",
}
_STATUSES: dict[str, Literal["passed", "failed", "skipped"]] = {
    "success": "passed",
    "skipped": "skipped",
    "failure": "failed",
    "error": "failed",
    "warning": "failed",
}


class RestForge(ABC):
    """The part of the `Forge` protocol that is the same on GitHub and Gitea."""

    @property
    @abstractmethod
    def api(self) -> ForgeApi: ...

    @property
    def name(self) -> str:
        return self.api.dialect.name

    @property
    def token_variable(self) -> str:
        return self.api.dialect.token_variable

    async def issue(self, repository: str, number: int) -> Issue:
        found = await self.api.get(f"/repos/{repository}/issues/{number}", READ_ISSUES)
        comments = [] if at(found, "comments") == 0 else await self._conversation(repository, number)
        return Issue(
            number=number,
            url=text_at(found, "html_url"),
            title=text_at(found, "title"),
            text=text_at(found, "body"),
            author=text_at(found, "user", "login"),
            is_open=at(found, "state") != "closed",
            is_pull=at(found, "pull_request") is not None,
            comments=tuple(comments),
        )

    async def default_branch(self, repository: str) -> str:
        if branch := text_at(await self.api.get(f"/repos/{repository}", WRITE_PULLS), "default_branch"):
            return branch
        raise ForgeError(f"{self.name} names no default branch for {repository}. Push a first commit there.")

    async def pull(self, repository: str, number: int) -> Pull:
        return self._read_pull(await self.api.get(f"/repos/{repository}/pulls/{number}", READ_PULLS))

    async def describe_pull(self, repository: str, number: int, body: str) -> None:
        await self.api.send("PATCH", f"/repos/{repository}/pulls/{number}", WRITE_PULLS, {"body": body})

    async def comments(self, repository: str, number: int) -> list[Comment]:
        listed = await or_empty(self.api.items(f"/repos/{repository}/pulls/{number}/reviews", READ_PULLS))
        pending = [review for review in listed if at(review, "state") == "PENDING"]
        submitted = [review for review in listed if review not in pending]
        hidden = {count_at(review, "id") for review in pending}
        on_lines = await self._line_comments(repository, number, submitted)
        found = [
            *await self._conversation(repository, number),
            *(_read_comment("review", review) for review in submitted),
            *(_read_comment("line", each) for each in on_lines if at(each, "pull_request_review_id") not in hidden),
        ]
        return sorted((each for each in found if each.text.strip() or each.verdict), key=lambda each: each.created_at)

    async def may_write(self, repository: str, user: str) -> bool:
        if not user:
            return False
        path = f"/repos/{repository}/collaborators/{quote(user, safe='')}/permission"
        try:
            answer = await self.api.get(path, "write access to the repository, to see who else has it")
        except ForgeRefused as refusal:
            if refusal.status == 404:
                return False
            raise
        return at(answer, "permission") in ("write", "maintain", "admin", "owner")

    async def log_of(self, repository: str, check: CheckRun) -> str:
        try:
            job = await self._job_of(repository, check)
            path = f"/repos/{repository}/actions/jobs/{job}/logs"
            end = await self.api.end_of(path, READ_LOGS, _LOG_BYTES) if job else b""
        except ForgeError as error:
            # A failed check can be mended without its log, which may have expired or be out of reach for good.
            if isinstance(error, ForgeUnavailable) and error.retry_at:
                raise
            return ""
        log = mask_credentials(printable(_TIMESTAMP.sub("", end.decode(errors="replace"))), [self.api.token])
        # What follows the last error is the runner's cleaning up.
        before, marker, after = log.rpartition("##[error]")
        return tail((before + marker + after.partition("\n")[0] if marker else log).strip(), LOG_LENGTH)

    async def merge(self, repository: str, pull: Pull, commit: str, method: MergeMethod) -> None:
        found = await self.api.get(f"/repos/{repository}/pulls/{pull.number}", READ_PULLS)
        now = self._read_pull(found)
        moved = ForgeError("The pull request's head has moved, so nothing was merged. Look at its new commits first.")
        if now.state == "merged":
            raise ForgeError("The pull request is merged already.")
        if now.state == "closed":
            raise ForgeError(f"The pull request is closed. Reopen it on {self.name}, or open another with /pr new.")
        if now.head not in ("", commit):
            raise moved
        if now.is_draft:
            await self._take_out_of_draft(repository, found)
        try:
            await self._merge(f"/repos/{repository}/pulls/{pull.number}/merge", commit, method)
        except ForgeRefused as refusal:
            # Neither forge says of a draft whether its rules allow the merge, so that shows only now.
            if now.is_draft:
                with suppress(ForgeError):
                    await self._put_back_in_draft(repository, found)
            if refusal.status not in (405, 409, 422):
                raise
            if refusal.status == 409 and re.search(r"(?i)head (branch was modified|out of date)", refusal.said):
                raise moved from None
            raise ForgeError(
                f"{refusal.said} Nothing was merged. If {now.base_branch or 'the base branch'} is protected, meet its "
                "rules, such as an approval. Otherwise resolve any conflict, or try the other of /merge and "
                "/merge squash."
            ) from None

    async def _conversation(self, repository: str, number: int) -> list[Comment]:
        listed = await or_empty(self.api.items(f"/repos/{repository}/issues/{number}/comments", READ_ISSUES))
        return [_read_comment("comment", each) for each in listed]

    async def _statuses(self, repository: str, commit: str) -> list[CheckRun]:
        listed = await or_empty(
            self.api.items(f"/repos/{repository}/commits/{commit}/status", READ_STATUSES, "statuses")
        )
        return [
            CheckRun(
                # Gitea numbers each commit's statuses from 1.
                key=f"status:{commit}:{text_at(status, 'context')}:{count_at(status, 'id')}",
                name=text_at(status, "context") or "default",
                state=_STATUSES.get(first_text(status, "state", "status"), "running"),
                summary=text_at(status, "description"),
                url=text_at(status, "target_url"),
            )
            for status in latest(listed, "context")
        ]

    def _read_pull(self, found: object) -> Pull:
        if not count_at(found, "number") and not text_at(found, "html_url"):
            raise ForgeError(f"{self.name} did not answer with a pull request. Check {self.api.dialect.url_variable}.")
        is_merged = at(found, "merged") or at(found, "merged_at")
        return Pull(
            number=count_at(found, "number"),
            url=text_at(found, "html_url"),
            title=text_at(found, "title"),
            body=text_at(found, "body"),
            state="merged" if is_merged else "closed" if at(found, "state") == "closed" else "open",
            is_draft=self._is_draft(found),
            branch=text_at(found, "head", "ref"),
            head=text_at(found, "head", "sha"),
            base_branch=text_at(found, "base", "ref"),
            conflicts=self._conflicts(found),
        )

    def _is_draft(self, pull: object) -> bool:
        return bool(at(pull, "draft"))

    @abstractmethod
    def _conflicts(self, pull: object) -> bool | None: ...

    @abstractmethod
    async def _line_comments(self, repository: str, number: int, reviews: list[object]) -> list[object]: ...

    @abstractmethod
    async def _job_of(self, repository: str, check: CheckRun) -> int:
        """The id of the job that ran the check in the forge's own CI, or 0."""

    @abstractmethod
    async def _take_out_of_draft(self, repository: str, pull: object) -> None: ...

    @abstractmethod
    async def _put_back_in_draft(self, repository: str, pull: object) -> None: ...

    @abstractmethod
    async def _merge(self, path: str, commit: str, method: MergeMethod) -> None: ...


async def or_empty(listing: Awaitable[list[object]]) -> list[object]:
    """The list, or an empty one from a forge that does not have it, as when a feature is switched off."""
    try:
        return await listing
    except ForgeRefused as refusal:
        if refusal.status == 404:
            return []
        raise


def latest(runs: Iterable[object], *fields: str) -> list[object]:
    """Of the runs that agree in those fields, the one with the highest id."""
    oldest_first = sorted(runs, key=lambda run: count_at(run, "id"))
    return list({repr([at(run, name) for name in fields]): run for run in oldest_first}.values())


def _read_comment(kind: str, found: object) -> Comment:
    written = first_text(found, "submitted_at", "created_at")
    created_at = 0.0
    with suppress(ValueError):
        created_at = datetime.fromisoformat(written).timestamp()
    # On GitHub `position` counts the diff's lines. On Gitea, which has no `line`, it counts the file's.
    names = ("line", "original_line") if "line" in object_at(found) else ("position", "original_position")
    path, line = text_at(found, "path"), next(filter(None, (count_at(found, name) for name in names)), 0)
    return Comment(
        key=f"{kind}:{count_at(found, 'id') or written}",
        author=text_at(found, "user", "login"),
        text=text_at(found, "body"),
        created_at=created_at,
        place=f"{path}:{line}" if path and line else path,
        verdict="" if at(found, "dismissed") else _VERDICTS.get(text_at(found, "state"), ""),
    )
