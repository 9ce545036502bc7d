"""GitHub and GitHub Enterprise Server."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from core.json_paths import at, count_at, list_at, text_at
from core.projects.forges.api import Dialect, ForgeApi, ForgeRefused
from core.projects.forges.protocol import CheckRun, ForgeError, MergeMethod, Pull
from core.projects.forges.rest import MERGE, READ_PULLS, REMOTE, REPOSITORY, WRITE_PULLS, RestForge, latest, or_empty
from core.text import head, one_line, printable

API_URL, HOST = "https://api.github.com", "https://github.com"
TITLE_LENGTH, ACCOUNT_LENGTH = 200, 50_000
OPENING = "The receipt from ralphbot:\n\n"
_DIALECT = Dialect("GitHub", "GITHUB_API_URL", "GITHUB_TOKEN", "application/vnd.github+json", "per_page", 100)
_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"
_DRAFT = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"
_WORD_JOINER = "\u2060"
_SUMMARY_LENGTH = 4000
# No change to the code mends a run that is stale or waits for a person.
_CONCLUSIONS: dict[str, Literal["running", "passed", "cancelled", "skipped"]] = {
    "": "running",
    "success": "passed",
    "neutral": "skipped",
    "skipped": "skipped",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "action_required": "cancelled",
}


@dataclass(frozen=True)
class PullRequest:
    """A pull request that was opened or found. `new` says which."""

    url: str
    draft: bool
    new: bool


@dataclass(frozen=True)
class GitHub(RestForge):
    """A client for GitHub or a GitHub Enterprise Server."""

    api_url: str = API_URL
    token: str | None = field(default=None, repr=False)

    @cached_property
    def api(self) -> ForgeApi:
        return ForgeApi(_DIALECT, self.api_url, self.token)

    @property
    def host(self) -> str:
        """Where the repositories are: api.github.com serves github.com, and an Enterprise Server serves itself."""
        parts = urlsplit(self.api_url)
        return f"{parts.scheme}://{parts.netloc.removeprefix('api.') if not parts.path else parts.netloc}"

    def repository_at(self, url: str) -> str | None:
        """`owner/name`, if the remote is on this GitHub."""
        remote, ours = REMOTE.fullmatch(url), urlsplit(self.host).hostname
        if not remote or remote["host"].lower() not in (ours, f"www.{ours}", f"ssh.{ours}"):
            return None
        return found["name"] if (found := REPOSITORY.fullmatch(remote["path"])) else None

    async def open_pull_from(self, repository: str, branch: str) -> Pull | None:
        source = f"{repository.partition('/')[0]}:{branch}"
        found = list_at(await self.api.get(f"/repos/{repository}/pulls", WRITE_PULLS, head=source, state="open"))
        return self._read_pull(found[0]) if found else None

    async def create_pull(self, repository: str, branch: str, base_branch: str, title: str, body: str) -> Pull:
        path, wanted = f"/repos/{repository}/pulls", {"title": title, "head": branch, "base": base_branch, "body": body}
        try:
            return self._read_pull(await self.api.send("POST", path, WRITE_PULLS, {**wanted, "draft": True}))
        except ForgeRefused as refusal:
            if "draft pull requests are not supported" not in refusal.said.lower():
                raise
        return self._read_pull(await self.api.send("POST", path, WRITE_PULLS, wanted))

    async def checks(self, repository: str, commit: str) -> list[CheckRun]:
        """Workflows may share a job's name, so a later run replaces only its own suite's, or a cancelled one."""
        path = f"/repos/{repository}/commits/{commit}/check-runs"
        listed = await or_empty(self.api.items(path, "read access to its checks", "check_runs"))
        newest = latest(listed, "name")
        runs = [
            _read_run(run)
            for run in latest(listed, "name", "check_suite")
            if at(run, "conclusion") != "cancelled" or run in newest
        ]
        return runs + await self._statuses(repository, commit)

    async def pull_request(self, repository: str, branch: str, title: str, account: str) -> PullRequest:
        """Opens a draft, or renews the receipt in the branch's open pull request. It is for released callers."""
        body = _body(account)
        if found := await self.open_pull_from(repository, branch):
            if found.body != body and found.body.startswith(f"{OPENING}```") and found.body.endswith("```"):
                await self.describe_pull(repository, found.number, body)
            return PullRequest(found.url, found.is_draft, new=False)
        made = await self.create_pull(repository, branch, await self.default_branch(repository), _title(title), body)
        return PullRequest(made.url, made.is_draft, new=True)

    def _conflicts(self, pull: object) -> bool | None:
        if at(pull, "mergeable_state") == "dirty":
            return True
        return None if at(pull, "mergeable") is None else not at(pull, "mergeable")

    async def _line_comments(self, repository: str, number: int, reviews: list[object]) -> list[object]:
        return await or_empty(self.api.items(f"/repos/{repository}/pulls/{number}/comments", READ_PULLS))

    async def _job_of(self, repository: str, check: CheckRun) -> int:
        """The id of a check's job in GitHub Actions, which is that of its check run."""
        return int(found[1]) if (found := re.fullmatch(r"run:(\d+):.*", check.key, re.DOTALL)) else 0

    async def _take_out_of_draft(self, repository: str, pull: object) -> None:
        answer = await self._mutate(_READY, pull)
        if errors := list_at(answer, "errors"):
            raise ForgeError(
                f"GitHub keeps the pull request a draft: {self.api.safe(text_at(errors[0], 'message'))}. "
                f"GITHUB_TOKEN needs {MERGE}. Or mark it as ready on GitHub, and try again."
            )

    async def _put_back_in_draft(self, repository: str, pull: object) -> None:
        await self._mutate(_DRAFT, pull)

    async def _mutate(self, query: str, pull: object) -> object:
        """Runs a GraphQL mutation on a pull request.

        Only the GraphQL API changes a draft. On an Enterprise Server it is at /api/graphql, beside /api/v3.
        """
        request = {"query": query, "variables": {"id": text_at(pull, "node_id")}}
        return await self.api.send("POST", f"{self.api_url.removesuffix('/v3')}/graphql", MERGE, request)

    async def _merge(self, path: str, commit: str, method: MergeMethod) -> None:
        await self.api.send("PUT", path, MERGE, {"sha": commit, "merge_method": method})


def _read_run(run: object) -> CheckRun:
    output = (text_at(run, "output", part) for part in ("title", "summary", "text"))
    is_over = at(run, "status") in ("completed", None)
    return CheckRun(
        # An app that runs a check again may keep its id.
        key=f"run:{count_at(run, 'id')}:{text_at(run, 'started_at') or text_at(run, 'name')}",
        name=text_at(run, "name"),
        state=_CONCLUSIONS.get(text_at(run, "conclusion"), "failed") if is_over else "running",
        summary=head("\n".join(filter(None, output)), _SUMMARY_LENGTH),
        url=text_at(run, "html_url") or text_at(run, "details_url"),
    )


def _body(account: str) -> str:
    """The text in a code block that it cannot close, where GitHub sees no mention, closing keyword, image or link."""
    text = re.sub(r"``(?=`)", f"``{_WORD_JOINER}", head(printable(account), ACCOUNT_LENGTH))
    return f"{OPENING}```text\n{text}\n```"


def _title(title: str) -> str:
    """The title with an invisible character in each mention and reference, since it cannot hold a code block."""
    line = one_line(printable(title), TITLE_LENGTH)
    return re.sub(r"(?i)@(?=\w)|(#|gh-|/issues/|/pull/)(?=\d)", rf"\g<0>{_WORD_JOINER}", line)
