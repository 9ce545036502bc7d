"""The action that posts on Mastodon."""

import asyncio
import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Literal

from core.actions.handler import ActionContext, ActionResult, Args, Arguments, Assessment
from core.actions.posts.api import PostingApi, ServiceRefused
from core.actions.posts.text import PostText, approval, links_in, require_fit, visible_length
from core.actions.topics import POSTS
from core.errors import UserError
from core.json_paths import JsonObject, count_at, first_text, object_at, text_at

USUAL_LIMIT, USUAL_LINK_LENGTH = 500, 23
_MENTIONS_SERVER = re.compile(r"(?<![=/\w])(@[A-Za-z0-9_](?:[\w.-]{0,99}\w)?)@[\w.-]{0,252}\w")
_AUDIENCES = {"public": "public", "unlisted": "unlisted (public, but in no feed)", "private": "followers only"}
_LOGIN_CURE = "MASTODON_TOKEN needs the scopes profile and write:statuses: run `ralphbot setup mastodon`."


class MastodonArguments(Arguments):
    """The arguments of `post_to_mastodon`."""

    text: PostText
    visibility: Literal["public", "unlisted", "private"] = "public"
    content_warning: str = ""


@dataclass(frozen=True)
class PostToMastodon:
    """The action that posts a text on Mastodon. It always needs approval."""

    url: str
    token: str = field(repr=False)
    name = "post_to_mastodon"
    needs_approval = True
    topic = POSTS
    description = (
        'Post on the user\'s Mastodon account. Args: {"text": plain text, usually of up to 500 characters}; '
        'optional: "visibility" (public, unlisted or private), "content_warning".'
    )

    @property
    def _api(self) -> PostingApi:
        return PostingApi("Mastodon", self.url, "MASTODON_URL", _LOGIN_CURE, self.token)

    async def check(self) -> str:
        """Tries the token without posting, and says whose it is."""
        return f"posts go to {await self._account()}"

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        post = MastodonArguments.of(args)
        account, limits = await self._account(), await self._limits()
        link_length = count_at(limits, "characters_reserved_per_url") or USUAL_LINK_LENGTH
        length = await asyncio.to_thread(_length, post, link_length)
        require_fit("Mastodon", length, count_at(limits, "max_characters") or USUAL_LIMIT)
        facts = [f"account: {account}", f"visibility: {_AUDIENCES[post.visibility]}"]
        return approval(f"Post this on Mastodon as {account}?", facts, post.text)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        post = MastodonArguments.of(args)
        status = {"status": post.text, "visibility": post.visibility, "spoiler_text": post.content_warning}
        # The same post has the same key, so a second try within Mastodon's hour finds the first.
        key = {"Idempotency-Key": hashlib.sha256(json.dumps(status).encode()).hexdigest()}
        posted = await self._api.call("POST", "/api/v1/statuses", posts=True, headers=key, json=status)
        return ActionResult(f"Posted: {self._api.safe_to_show(first_text(posted, 'url', 'uri', 'id'))}")

    async def _account(self) -> str:
        account = await self._api.call("GET", "/api/v1/accounts/verify_credentials")
        if not (user := self._api.safe_to_show(text_at(account, "username"))):
            raise UserError(f"{self._api.host} does not answer as Mastodon does: check MASTODON_URL.")
        return f"@{user}@{self._api.host}"

    async def _limits(self) -> JsonObject:
        try:
            return object_at(await self._api.call("GET", "/api/v2/instance"), "configuration", "statuses")
        except ServiceRefused:  # Servers before 4.0 do not have it.
            return {}


def _length(post: MastodonArguments, link_length: int) -> int:
    """Counts as Mastodon does: every link has one length, a mention's server is free, and the warning counts."""
    text = post.text
    links = links_in(text, bare=False)
    for link in reversed(links):
        text = f"{text[: link.start]} {text[link.end :]}"
    return visible_length(post.content_warning + _MENTIONS_SERVER.sub(r"\1", text)) + len(links) * (link_length - 1)
