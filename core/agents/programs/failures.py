"""Sorting a program's errors by what mends them. Only its error events belong here, never what the model wrote."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from core.agents.programs.resets import reset_time
from core.agents.programs.stream import Stream
from core.agents.protocol import AgentCrashed, AgentMisconfigured, AgentUnavailable
from core.text import one_line, printable, tail

Failure = AgentCrashed | AgentMisconfigured | AgentUnavailable

QUOTED_ERROR = 400
QUOTED_STDERR = 2000
SHORTEST_SECRET = 8


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_STATUS = re.compile(r"""\b(?:status(?:[ _]?code)?|HTTP|API Error|code)[\\"':= ]{1,6}([45]\d\d)\b""", re.IGNORECASE)
_SECRET_NAME = _any_of("KEY", "TOKEN", "SECRET", "PASSWORD", "HEADERS")
_KEY = re.compile(r"\b(?:sk-|AIza)[\w*.-]{8,}")
_REFUSED = _any_of(
    r"(invalid|incorrect|missing)[ _-](x-)?api[ _-]?key",
    r"api[ _]key (is )?(not valid|invalid|missing|expired)",
    r"not logged in|please (run /login|log ?in|sign in)|(log|sign) ?in again|unauthori[sz]ed|invalid_grant",
    r"authentication[ _](error|failed|required)|token (has |is |was )?(expired|revoked)",
)
_NO_CREDIT = _any_of(r"credit balance|insufficient[_ ](quota|credits|balance|funds)|billing_error")
_NO_MODEL = _any_of(r"model[_ ]?not[_ ]?found|unknown model|model\b.{0,80}(does not|may not) exist")
_LIMITED = _any_of(
    r"(rate|usage|session|weekly)[ _-]?limit|hit your .{0,30}limit|limit reached",
    r"too many requests|resource[_ ]exhausted|quota|exhausted your",
)
_DOWN = _any_of(
    r"overloaded|high demand|service unavailable|bad gateway|internal server error|server_error",
    r"connection (error|refused|reset|failed)|(unable to|cannot) connect|request timed out|fetch failed",
    r"stream disconnected|error sending request|\bE(CONNREFUSED|CONNRESET|NOTFOUND|TIMEDOUT|AI_AGAIN)\b",
)


@dataclass(frozen=True)
class Failures:
    title: str
    log_in: str
    variables: Mapping[str, str] = field(repr=False)
    tokens: Callable[[], Iterable[str]] = tuple

    def by_remedy(self, message: str, status: int = 0, retry_at: float | None = None) -> Failure:
        """Without a `status` or `retry_at`, they are looked for in the message."""
        message = self.masked(message)
        status = status or status_in(message)
        said = one_line(message, QUOTED_ERROR).rstrip(".") or (f"HTTP {status}" if status else "no details")
        if status == 402 or _NO_CREDIT.search(message):
            return AgentMisconfigured(
                f"{self.title}'s account has no credit left ({said}). Add some, or change the key."
            )
        if status in (401, 403) or (status in (0, 400) and _REFUSED.search(message)):
            return AgentMisconfigured(f"{self.title} has no key or login that is accepted ({said}). {self.log_in}")
        if status == 404 or _NO_MODEL.search(message):
            return AgentMisconfigured(f"{self.title} cannot find its model ({said}). Check its name and address.")
        retry_at = retry_at or reset_time(message, time.time())
        if status == 429 or (not status and _LIMITED.search(message)):
            return AgentUnavailable(f"{self.title} has reached a rate or usage limit ({said}).", retry_at)
        if status == 408 or status >= 500 or (not status and _DOWN.search(message)):
            return AgentUnavailable(f"{self.title}'s service is busy or out of reach ({said}).", retry_at)
        return AgentCrashed(f"{self.title}'s turn broke off ({said}).")

    def without_result(self, stream: Stream) -> AgentCrashed | AgentMisconfigured:
        """For a program that ended before its final event."""
        said = tail(self.masked(stream.stderr).strip(), QUOTED_STDERR)
        if stream.exit_code in (126, 127):
            return AgentMisconfigured(f"{self.title} cannot start ({one_line(said, QUOTED_ERROR)}). Install it again.")
        ended = f"{self.title} exited with code {stream.exit_code} and no result"
        return AgentCrashed(f"{ended}:\n{said}" if said else f"{ended}.")

    def masked(self, text: str) -> str:
        keys = [value for name, value in self.variables.items() if _SECRET_NAME.search(name)]
        for secret in sorted([*keys, *self.tokens()], key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, "[key]")
        return _KEY.sub("[key]", printable(text))


def status_in(message: str) -> int:
    return int(found[1]) if (found := _STATUS.search(message)) else 0
