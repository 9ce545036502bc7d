"""The action that posts on Bluesky. There a link, a mention or a hashtag is plain text unless a facet marks it."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from core.actions.handler import ActionContext, ActionResult, Args, Arguments, Assessment
from core.actions.posts.api import PostingApi, ServiceRefused
from core.actions.posts.text import PostText, approval, links_in, require_fit, visible_length
from core.actions.topics import POSTS
from core.errors import UserError
from core.json_paths import JsonObject, text_at

MAX_CHARACTERS, MAX_BYTES, MAX_TAG_CHARACTERS = 300, 3000, 64
_POST = "app.bsky.feed.post"
_MENTION = re.compile(r"(?<![^\s(])@((?:[a-z0-9][a-z0-9-]*\.)+[a-z][a-z0-9-]*)(?<!-)(?![\w@])", re.I | re.ASCII)
_TAG = r"(?<!\S)[#＃](?![\ufe0f\u20e3])(\S*[^\s\p{P}])"
_LOGIN_CURE = "Check BLUESKY_HANDLE and BLUESKY_APP_PASSWORD: run `ralphbot setup bluesky`."


class BlueskyArguments(Arguments):
    """The arguments of `post_to_bluesky`."""

    text: PostText


@dataclass(frozen=True)
class _Session:
    """A login: the API with its token, and the account's permanent id and handle."""

    api: PostingApi
    did: str
    handle: str


@dataclass(frozen=True)
class PostToBluesky:
    """The action that posts a text on Bluesky. It always needs approval."""

    url: str
    handle: str
    password: str = field(repr=False)
    name = "post_to_bluesky"
    needs_approval = True
    topic = POSTS
    description = (
        "Post in public on the user's Bluesky account. "
        f'Args: {{"text": plain text of up to {MAX_CHARACTERS} characters, links included}}.'
    )

    async def check(self) -> str:
        """Logs in without posting, and says as whom."""
        return f"posts go to @{(await self._log_in()).handle}"

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        text = BlueskyArguments.of(args).text
        require_fit("Bluesky", await asyncio.to_thread(visible_length, text), MAX_CHARACTERS)
        require_fit("Bluesky", len(text.encode()), MAX_BYTES, "bytes")
        account = f"@{(await self._log_in()).handle}"
        return approval(f"Post this on Bluesky as {account}?", [f"account: {account}", "visibility: public"], text)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        text = BlueskyArguments.of(args).text
        session = await self._log_in()
        facets = [*await asyncio.to_thread(_links_and_tags, text), *await _mentions(text, session.api)]
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record = {"$type": _POST, "text": text, "facets": facets, "createdAt": now}
        request = {"repo": session.did, "collection": _POST, "record": record}
        posted = await session.api.call("POST", "/xrpc/com.atproto.repo.createRecord", posts=True, json=request)
        key = session.api.safe_to_show(text_at(posted, "uri").rpartition("/")[2])
        return ActionResult(f"Posted: https://bsky.app/profile/{session.handle}/post/{key}")

    async def _log_in(self) -> _Session:
        api = PostingApi("Bluesky", self.url, "BLUESKY_URL", _LOGIN_CURE, password=self.password)
        # A handle that is copied from a profile comes with an @, and with marks of direction around it.
        identifier = self.handle.strip("@\u202a\u202c")
        login = {"identifier": identifier, "password": self.password}
        answer = await api.call("POST", "/xrpc/com.atproto.server.createSession", json=login)
        token, did, handle = (text_at(answer, name) for name in ("accessJwt", "did", "handle"))
        if not (token and did and handle):
            raise UserError(f"{api.host} does not answer as Bluesky does: check BLUESKY_URL.")
        return _Session(replace(api, token=token), did, api.safe_to_show(handle))


def _links_and_tags(text: str) -> list[JsonObject]:
    import regex

    links = links_in(text, bare=True)
    tags = [
        tag
        for tag in regex.finditer(_TAG, text)
        if not tag[1].isdigit()
        and visible_length(tag[1]) <= MAX_TAG_CHARACTERS
        and not any(tag.start() <= link.start < tag.end() for link in links)
    ]
    return [
        *(_facet(text, link.start, link.end, "link", uri=link.url) for link in links),
        *(_facet(text, *tag.span(), "tag", tag=tag[1]) for tag in tags),
    ]


async def _mentions(text: str, api: PostingApi) -> list[JsonObject]:
    """The facets of the mentions. A handle that nobody has stays text."""
    facets = []
    for mention in _MENTION.finditer(text):
        try:
            found = await api.call("GET", "/xrpc/com.atproto.identity.resolveHandle", params={"handle": mention[1]})
        except ServiceRefused as refusal:
            if refusal.status != 400:
                raise
        else:
            facets.append(_facet(text, *mention.span(), "mention", did=text_at(found, "did")))
    return facets


def _facet(text: str, start: int, end: int, kind: str, **feature: str) -> JsonObject:
    """Marks a range of the text, which Bluesky measures in bytes of UTF-8."""
    index = {"byteStart": len(text[:start].encode()), "byteEnd": len(text[:end].encode())}
    return {"index": index, "features": [{"$type": f"app.bsky.richtext.facet#{kind}", **feature}]}
