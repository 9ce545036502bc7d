"""Pull requests, through GitHub's REST API."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from core.errors import UserError
from core.secrets import mask_credentials
from core.text import head, one_line, printable

API_URL, HOST = "https://api.github.com", "https://github.com"
REQUEST_TIMEOUT = 30
TITLE_LENGTH, ACCOUNT_LENGTH = 200, 50_000
OPENING = "The receipt from ralphbot:\n\n"
_REPOSITORY = re.compile(
    r"(?:\w+://)?(?:[^/@]+@)?(?P<host>[^/:]+)(?::\d+/|[:/])(?P<name>\w[\w.-]*/[\w.-]+?)(?:\.git)?/?"
)
_WORD_JOINER = "\u2060"
_CURES = {
    401: "Put a valid token in GITHUB_TOKEN.",
    403: "GITHUB_TOKEN needs write access to its pull requests.",
    404: "GITHUB_TOKEN needs access to that repository.",
}


@dataclass(frozen=True)
class PullRequest:
    """A pull request that was opened or found. `new` says which."""

    url: str
    draft: bool
    new: bool


@dataclass(frozen=True)
class GitHub:
    """A client for GitHub or a GitHub Enterprise Server."""

    api_url: str = API_URL
    token: str | None = field(default=None, repr=False)

    @property
    def host(self) -> str:
        """Where the repositories are: api.github.com serves github.com, and an Enterprise Server serves itself."""
        parts = urlsplit(self.api_url)
        return f"{parts.scheme}://{parts.netloc.removeprefix('api.') if not parts.path else parts.netloc}"

    def repository_at(self, url: str) -> str | None:
        """`owner/name`, if the remote is on this GitHub."""
        found, ours = _REPOSITORY.fullmatch(url), urlsplit(self.host).hostname
        return found["name"] if found and found["host"].lower() in (ours, f"www.{ours}", f"ssh.{ours}") else None

    async def pull_request(self, repository: str, branch: str, title: str, account: str) -> PullRequest:
        """Opens a draft, or renews the receipt in the branch's open pull request unless someone has edited it."""
        pulls, body = f"/repos/{repository}/pulls", _body(account)
        query = {"head": f"{repository.partition('/')[0]}:{branch}", "state": "open"}
        for found in await self._call("GET", pulls, params=query):
            written = found.get("body") or ""
            if written != body and written.startswith(f"{OPENING}```") and written.endswith("```"):
                await self._call("PATCH", f"{pulls}/{found['number']}", json={"body": body})
            return PullRequest(found["html_url"], bool(found.get("draft")), new=False)
        base = (await self._call("GET", f"/repos/{repository}"))["default_branch"]
        wanted = {"title": _title(title), "head": branch, "base": base, "body": body}
        try:
            made = await self._call("POST", pulls, json=wanted | {"draft": True})
        except UserError as refusal:
            if "draft pull requests are not supported" not in str(refusal).lower():
                raise
            made = await self._call("POST", pulls, json=wanted)
        return PullRequest(made["html_url"], bool(made.get("draft")), new=True)

    async def _call(self, method: str, path: str, **request: Any) -> Any:
        from urllib.request import getproxies, proxy_bypass

        import aiohttp

        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        parts = urlsplit(self.api_url)
        # aiohttp's own `trust_env` also reads ~/.netrc, and then refuses our header.
        proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT)) as session,
                session.request(method, self.api_url + path, headers=headers, proxy=proxy, **request) as response,
            ):
                answer = await response.json() if response.content_type == "application/json" else None
        except (aiohttp.ClientError, TimeoutError, ValueError):
            raise UserError(f"{parts.hostname} gave no usable answer. Try /pr again later.") from None
        if response.ok and answer is not None:
            return answer
        said = mask_credentials(_complaint(answer), [self.token])
        cure = _CURES.get(response.status, "Check GITHUB_API_URL." if response.ok else "/pr tries again.")
        raise UserError(f"GitHub answered {response.status}: {one_line(printable(said), 300)}. {cure}")


def _complaint(answer: Any) -> str:
    if not isinstance(answer, dict):
        return "not in JSON"
    reasons = [answer, *(answer.get("errors") or ())]
    texts = [reason.get("message") if isinstance(reason, dict) else reason for reason in reasons]
    return ": ".join(str(text).rstrip(".") for text in texts if text)


def _body(account: str) -> str:
    """The text in a code block that it cannot close, where GitHub sees no mention, closing keyword, image or link."""
    text = re.sub(r"``(?=`)", f"``{_WORD_JOINER}", head(printable(account), ACCOUNT_LENGTH))
    return f"{OPENING}```text\n{text}\n```"


def _title(title: str) -> str:
    """The title with an invisible character in each mention and reference, since it cannot hold a code block."""
    line = one_line(printable(title), TITLE_LENGTH)
    return re.sub(r"(?i)@(?=\w)|(#|gh-|/issues/|/pull/)(?=\d)", rf"\g<0>{_WORD_JOINER}", line)
