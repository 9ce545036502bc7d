"""Requests to a forge's API: the token, redirects, ETags, pages, rate limits and the wording of a refusal."""

import json
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urljoin, urlsplit

from core.json_paths import count_at, list_at, parse_object, text_at
from core.projects.forges.protocol import ForgeError, ForgeUnavailable
from core.secrets import mask_credentials
from core.text import duration, one_line, printable

if TYPE_CHECKING:
    from aiohttp import ClientResponse

REQUEST_TIMEOUT = 30
MAX_CACHE_BYTES = 8_000_000
MAX_PAGES = 100
_MAX_REDIRECTS = 5
_USUAL_WAIT, _MAX_WAIT = 60, 24 * 3600


class ForgeRefused(ForgeError):
    """A forge answered with an error. `said` is that answer as a sentence, for a caller that knows a better cure."""

    def __init__(self, status: int, said: str, cure: str) -> None:
        super().__init__(f"{said} {cure}")
        self.status, self.said = status, said


@dataclass(frozen=True)
class Dialect:
    """What differs between forges' APIs, and what messages call them and their settings."""

    name: str
    url_variable: str
    token_variable: str
    media_type: str
    page_size_parameter: str
    page_size: int


@dataclass(frozen=True)
class _Answer:
    body: bytes
    etag: str
    has_next_page: bool


@dataclass
class ForgeApi:
    """One forge's API. It remembers answers and the rate limit, so keep it for as long as the process runs.

    A request's `right` ends the sentence "The token needs ...".
    """

    dialect: Dialect
    url: str
    token: str | None = field(repr=False)
    _cache: dict[str, _Answer] = field(default_factory=dict, repr=False)
    _limited_until: float = 0

    async def get(self, path: str, right: str, **query: str | int) -> object:
        return self._parse((await self._get(path, right, query)).body)

    async def items(self, path: str, right: str, key: str = "", **query: str | int) -> list[object]:
        """A list from all of its pages. `key` names the list, where each page is an object."""
        found: list[object] = []
        previous, size = None, self.dialect.page_size
        for number in range(1, MAX_PAGES + 1):
            answer = await self._get(path, right, {**query, self.dialect.page_size_parameter: size, "page": number})
            data = self._parse(answer.body)
            page = list_at(data, key) if key else list_at(data)
            # Some lists ignore the page's number.
            if not page or page == previous:
                return found
            found += (previous := page)
            # A full last page keeps its ETag when the list grows, so its links may be out of date.
            if not (answer.has_next_page or len(page) == size or len(found) < count_at(data, "total_count")):
                return found
        raise ForgeError(f"{self.dialect.name} lists more than {len(found):,} entries there, too many to read.")

    async def send(self, method: str, path: str, right: str, body: Mapping[str, object]) -> object:
        """Sends a JSON body, and returns the answer. `path` may also be a whole address."""
        async with self._request(method, path, right, json=body) as response:
            answer = await response.read()
        return self._parse(answer) if answer else None

    async def end_of(self, path: str, right: str, size: int) -> bytes:
        """The last bytes of a download. No more than those are held in memory."""
        end = b""
        async with self._request("GET", path, right) as response:
            async for chunk in response.content.iter_chunked(size):
                end = (end + chunk)[-size:]
        return end

    def safe(self, text: str) -> str:
        """A forge's own words, fit for a message."""
        return one_line(printable(mask_credentials(text, [self.token])), 300).rstrip(".")

    async def _get(self, path: str, right: str, query: Mapping[str, str | int]) -> _Answer:
        path = f"{path}?{urlencode(query)}" if query else path
        known = self._cache.get(path)
        async with self._request("GET", path, right, known.etag if known else "") as response:
            if known and response.status == 304:
                answer = known
            else:
                answer = _Answer(await response.read(), response.headers.get("ETag", ""), "next" in response.links)
        self._cache.pop(path, None)
        if answer.etag:
            self._cache[path] = answer
        while sum(len(key) + len(kept.body) for key, kept in self._cache.items()) > MAX_CACHE_BYTES:
            del self._cache[next(iter(self._cache))]
        return answer

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, right: str, etag: str = "", **options: Any
    ) -> AsyncIterator["ClientResponse"]:
        """Follows redirects itself, so that each host gets its own proxy and only the forge gets the token."""
        import aiohttp
        from yarl import URL

        if time.time() < self._limited_until:
            raise self._limit_error()
        url = self.url + path if path.startswith("/") else path
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT)) as session:
                for _ in range(_MAX_REDIRECTS):
                    headers = self._headers(url, etag)
                    # An address that was signed must be sent as it came.
                    async with session.request(
                        method,
                        URL(url, encoded=True),
                        headers=headers,
                        proxy=_proxy_for(url),
                        allow_redirects=False,
                        **options,
                    ) as response:
                        if response.status // 100 != 3 or "Location" not in response.headers:
                            await self._check(response, right)
                            yield response
                            return
                        url = urljoin(url, response.headers["Location"])
        except (aiohttp.ClientError, TimeoutError, ValueError):
            pass
        raise ForgeUnavailable(
            f"{urlsplit(self.url).hostname} gave no usable answer. "
            f"Try again later, or check the connection and {self.dialect.url_variable}."
        )

    def _is_ours(self, url: str) -> bool:
        from yarl import URL

        there, ours = URL(url), URL(self.url)
        return (there.scheme, there.host, there.port) == (ours.scheme, ours.host, ours.port)

    def _headers(self, url: str, etag: str) -> dict[str, str]:
        if not self._is_ours(url):
            return {}
        login = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return {"Accept": self.dialect.media_type} | login | ({"If-None-Match": etag} if etag else {})

    async def _check(self, response: "ClientResponse", right: str) -> None:
        """Notes the rate limit, and raises the error that the answer stands for."""
        status, variable = response.status, self.dialect.token_variable
        complaint = "" if response.ok else self.safe(_complaint(await response.read()) or response.reason or "")
        wait = _named_wait(response.headers)
        is_limit = status == 429 or (status == 403 and (wait is not None or "rate limit" in complaint.lower()))
        if is_limit or wait is not None:
            wait = _USUAL_WAIT if wait is None else min(max(wait, 1), _MAX_WAIT)
            self._limited_until = max(self._limited_until, time.time() + wait)
        if response.ok:
            return
        if is_limit or (status >= 500 and wait):
            raise self._limit_error()
        said = f"{self.dialect.name} answered {status}: {complaint}."
        if status >= 500:
            raise ForgeUnavailable(f"{said} It seems to be down, so try again later.")
        if not self._is_ours(str(response.url)):
            cure = f"It redirects to {response.url.origin()}, which gets no token. Check {self.dialect.url_variable}."
            raise ForgeRefused(status, said, cure)
        if status in (401, 403, 404) and not self.token:
            raise ForgeRefused(status, said, f"Set {variable} to a token with {right}.")
        cures = {
            401: f"Put a valid token in {variable}.",
            403: f"{variable} needs {right}.",
            404: f"{variable} needs access to that repository.",
        }
        raise ForgeRefused(status, said, cures.get(status, f"Mend that on {self.dialect.name}, and try again."))

    def _limit_error(self) -> ForgeUnavailable:
        wait = duration(max(1, math.ceil(self._limited_until - time.time())))
        higher = "" if self.token else f" With {self.dialect.token_variable} set, the limit is higher."
        text = f"{self.dialect.name} limits the rate of requests. Try again in {wait}.{higher}"
        return ForgeUnavailable(text, self._limited_until)

    def _parse(self, body: bytes) -> object:
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise ForgeError(
                f"{self.dialect.name} did not answer in JSON. Check {self.dialect.url_variable}."
            ) from None


def _proxy_for(url: str) -> str | None:
    """The environment's proxy for an address.

    aiohttp's own `trust_env` also reads ~/.netrc, and then refuses our header.
    """
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


def _named_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds for which an answer asks that no request be sent."""
    from email.utils import parsedate_to_datetime

    after = headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        return float(int(after) if after.isdecimal() else parsedate_to_datetime(after).timestamp() - time.time())
    if headers.get("X-RateLimit-Remaining") != "0":
        return None
    with suppress(ValueError, OverflowError):
        return int(headers.get("X-RateLimit-Reset", "")) - time.time()
    return _USUAL_WAIT


def _complaint(body: bytes) -> str:
    answer = parse_object(body)
    texts = (text_at(reason, "message") or text_at(reason) for reason in (answer, *list_at(answer, "errors")))
    return ": ".join(text.rstrip(".") for text in texts if text)
