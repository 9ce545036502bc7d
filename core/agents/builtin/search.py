"""Searching the web: with a configured service if there is one, else with the provider's own search."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlencode

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelRequestRejectedError, ToolFailed
from pydantic_ai.messages import ModelRequest, NativeToolReturnPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool

from core.agents.builtin.access import through
from core.agents.builtin.config import BuiltinConfig
from core.sandbox.shell import Shell
from core.text import one_line

Search = Callable[[str], Awaitable[str]]

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
MAX_HITS = 8


def choose_search(config: BuiltinConfig, shell: Shell, model: Model) -> Search | None:
    if config.searxng_url:
        return partial(searxng, shell, config.searxng_url)
    if config.brave_key:
        return partial(brave, shell, BRAVE_URL, config.brave_key)
    return None if config.endpoint().wire == "chat" else partial(by_provider, shell, model)


async def searxng(shell: Shell, address: str, query: str) -> str:
    url = f"{address.rstrip('/').removesuffix('/search')}/search?{urlencode({'q': query, 'format': 'json'})}"
    match await _get_json(shell, url, {}):
        case {"results": list(hits)}:
            return _listed(hits, "content")
    raise ToolFailed("The search service did not answer as SearXNG does. Check RALPH_SEARXNG_URL.")


async def brave(shell: Shell, address: str, key: str, query: str) -> str:
    match await _get_json(shell, f"{address}?{urlencode({'q': query})}", {"X-Subscription-Token": key}):
        case {"web": {"results": list(hits)}}:
            return _listed(hits, "description")
    return "Nothing found."


async def by_provider(shell: Shell, model: Model, query: str) -> str:
    """A request of its own, since some models cannot have their search and our tools at once."""
    # The provider would carry data out for a shell that cannot.
    if not shell.network:
        raise ToolFailed("The network is off.")
    question = ModelRequest.user_text_prompt(f"Search the web and report the findings, each with its URL: {query}")
    parameters = ModelRequestParameters(native_tools=[WebSearchTool()])
    try:
        response = await model_request(
            model, [question], model_settings={"cache": False}, model_request_parameters=parameters
        )
    except ModelRequestRejectedError:
        raise ToolFailed("This model cannot search. The user can set RALPH_SEARXNG_URL or BRAVE_API_KEY.") from None
    returned = [part.content for part in response.parts if isinstance(part, NativeToolReturnPart)]
    sources = [hit for hits in returned if isinstance(hits, list) for hit in hits]
    report = response.text or "Nothing found."
    return f"{report}\n\nSources:\n{_listed(sources, 'snippet')}" if sources else report


async def _get_json(shell: Shell, url: str, headers: dict[str, str]) -> object:
    answer = await through(shell, "fetch", url=url, headers={"Accept": "application/json", **headers})
    try:
        return json.loads(answer.partition(b"\n")[2])
    except ValueError:
        raise ToolFailed("The search service did not answer with JSON.") from None


def _listed(hits: list[object], excerpt: str) -> str:
    entries = [
        f"{hit.get('title', '')}\n{hit.get('url') or hit.get('uri', '')}\n{one_line(str(hit.get(excerpt, '')), 500)}"
        for hit in hits[:MAX_HITS]
        if isinstance(hit, dict)
    ]
    return "\n\n".join(entries) or "Nothing found."
