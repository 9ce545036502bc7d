"""Calls to a service's JSON API, with each failure sorted into "nothing was posted" and "in doubt"."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from core.actions.handler import InDoubt
from core.errors import UserError
from core.json_paths import JsonObject, first_text, parse_object
from core.secrets import mask_credentials
from core.text import one_line, printable

CONNECT_TIMEOUT, REQUEST_TIMEOUT = 15, 60


class ServiceRefused(UserError):
    """The service answered, and did not do what was asked."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


@dataclass(frozen=True)
class PostingApi:
    """One service's address. `setting` names that address, and `login_cure` says how to mend a refused login."""

    service: str
    url: str
    setting: str
    login_cure: str
    token: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    async def call(
        self, method: str, path: str, *, posts: bool = False, headers: Mapping[str, str] = {}, **request: Any
    ) -> JsonObject:
        """The service's answer. If the call `posts`, a failure that may have come after the post is InDoubt."""
        import aiohttp

        try:
            status, answer = await self._exchange(method, path, headers, request)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError):
            raise UserError(f"{self.host} cannot be reached: check the network and {self.setting}.") from None
        except (aiohttp.ClientError, TimeoutError):
            if posts:
                raise InDoubt(f"The connection to {self.host} broke off, and it may have the post.") from None
            raise UserError(f"The connection to {self.host} broke off: try again later.") from None
        except ValueError:
            raise UserError(f"The login to {self.service} cannot be sent as it is. {self.login_cure}") from None
        if status == 200 and answer:
            return answer
        if posts and not 300 <= status < 500:
            raise InDoubt(f"{self.host} gave no clear answer (HTTP {status}), and it may have the post.")
        raise ServiceRefused(self._refusal(status, answer), status)

    async def _exchange(
        self, method: str, path: str, headers: Mapping[str, str], request: Mapping[str, Any]
    ) -> tuple[int, JsonObject]:
        from urllib.request import getproxies, proxy_bypass

        import aiohttp

        parts = urlsplit(self.url)
        # aiohttp's own `trust_env` also reads ~/.netrc, and then refuses our header.
        proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
        headers = {**headers, "Authorization": f"Bearer {self.token}"} if self.token else headers
        timeout = aiohttp.ClientTimeout(REQUEST_TIMEOUT, connect=CONNECT_TIMEOUT)
        async with (
            aiohttp.ClientSession(timeout=timeout, headers=headers) as session,
            session.request(method, self.url + path, proxy=proxy, allow_redirects=False, **request) as response,
        ):
            return response.status, parse_object(await response.read())

    def _refusal(self, status: int, answer: JsonObject) -> str:
        if status in (401, 403):
            cure = self.login_cure
        elif status == 429 or status >= 500:
            cure = "Try again later."
        elif status not in (400, 422):
            cure = f"Check that {self.setting} is the address of the server itself."
        else:
            cure = ""
        cause = self.safe_to_show(first_text(answer, "message", "error")).rstrip(".") or "no reason given"
        return f"{self.service} refused ({status}: {cause}). {cure}".strip()

    def safe_to_show(self, words: str) -> str:
        """The service's words on one line. Credentials are masked, since a server may repeat what it was sent."""
        return one_line(printable(mask_credentials(words, [self.token, self.password])), 200)
