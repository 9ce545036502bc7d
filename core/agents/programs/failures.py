"""Classifies a program's errors by what mends them. Only its error events belong here, never the model's words."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from core.agents.accounts import account_problem
from core.agents.programs.stream import EventStream
from core.agents.protocol import AgentCrashed, AgentMisconfigured, AgentUnavailable
from core.secrets import credentials_among, mask_credentials
from core.text import any_of, lazy_pattern, one_line, printable, tail

Failure = AgentCrashed | AgentMisconfigured | AgentUnavailable

QUOTED_ERROR = 400
QUOTED_STDERR = 2000


_STATUS = lazy_pattern(r"""\b(?:status(?:[ _]?code)?|HTTP|API Error|code)[\\"':= ]{1,6}([45]\d\d)\b""", re.IGNORECASE)

MAX_RESET_DELAY = 35 * 24 * 3600
# A time that has only just passed is not meant to be tomorrow's.
_JUST_NOW = timedelta(minutes=10)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"ms": 0.001, "d": 86400, "h": 3600, "m": 60, "s": 1}

_EPOCH = lazy_pattern(r"""(?:\||resets?_?at[\\"':= ]{1,6})(\d{10})(?:\d{3})?\b""")
_PART = r"(\d{1,7}(?:\.\d+)?) ?(ms|d|h|m|s)[a-z]*"
_DELAY = lazy_pattern(rf"""(?:(?:again|retry|resets?) (?:in|after) |retry_?delay[\\"': ]+)((?:{_PART}(?:,| |and)*)+)""")
_SECONDS = lazy_pattern(r"""(?:retry[-_ ]after|resets_in_seconds)[\\"':= ]{1,6}(\d{1,7})\b""")
_CLOCK = lazy_pattern(
    rf"(?:resets?|again)(?: at| on)? (?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?"
    r"(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)


_NOT_RENEWED = any_of(r"could not be refreshed|(token refresh failed|failed to refresh token)(: | status=)40[0-4]")
_REFUSED = any_of(
    r"(invalid|incorrect|missing)[ _-](x-)?api[ _-]?key",
    r"api[ _]key (is )?(not valid|invalid|missing|expired)",
    r"not logged in|please (run /login|log ?in|sign in)|(log|sign) ?in again|unauthori[sz]ed|invalid_grant",
    r"authentication[ _](error|failed|required)|token (has |is |was )?(expired|revoked)",
    _NOT_RENEWED.pattern,
    r"disabled organization|no longer supported for Gemini Code Assist",
)
_NO_CREDIT = any_of(r"credit balance|insufficient[_ ](quota|credits|balance|funds)|billing_error")
# Google's quotas refill by themselves, and it says which one: "Quota exceeded for metric".
_PLAN_FALLS_SHORT = any_of(
    r"quota exceeded(?! for)|exceeded your current quota.{0,200}openai\.com|out of credits|spend cap",
    r"upgrade to plus|model\b.{0,80}not supported.{0,80}account",
)
_NO_MODEL = any_of(r"model[_ ]?not[_ ]?found|unknown model|model\b.{0,80}(does not|may not) exist")
_LIMITED = any_of(
    r"(rate|usage|session|weekly)[ _-]?limit|hit your .{0,30}limit|limit reached",
    r"too many requests|resource[_ ]exhausted|quota|exhausted your",
)
_DOWN = any_of(
    r"at capacity|capacity is unavailable",
    r"overloaded|high demand|service unavailable|bad gateway|internal server error|server_error",
    r"connection (error|refused|reset|failed)|(unable to|cannot) connect|request timed out|fetch failed",
    r"stream disconnected|error sending request|\bE(CONNREFUSED|CONNRESET|NOTFOUND|TIMEDOUT|AI_AGAIN)\b",
)


@dataclass(frozen=True)
class FailureClassifier:
    """Turns one program's error messages into a crash, an outage or a misconfiguration, with keys masked."""

    title: str
    log_in: str
    variables: Mapping[str, str] = field(repr=False)
    tokens: Callable[[], Iterable[str]] = tuple
    login_may_be_stale: Callable[[], bool] = bool

    def classify(self, message: str, status: int = 0, retry_at: float | None = None) -> Failure:
        """Classifies a message. Without a `status` or `retry_at`, they are looked for in it."""
        message = self.masked(message)
        status = status or status_in(message)
        said = one_line(message, QUOTED_ERROR).rstrip(".") or (f"HTTP {status}" if status else "no details")
        retry_at = retry_at or reset_time(message, time.time())
        if problem := _what_the_account_lacks(message, status, retry_at):
            return AgentMisconfigured(f"{self.title} was refused ({said}). {problem}")
        if status in (401, 403) or (status in (0, 400) and _REFUSED.search(message)):
            if self.login_may_be_stale():
                return AgentUnavailable(f"{self.title}'s login is being renewed elsewhere ({said}).")
            return AgentMisconfigured(f"{self.title} has no key or login that is accepted ({said}). {self.log_in}")
        if status == 404 or _NO_MODEL.search(message):
            return AgentMisconfigured(f"{self.title} cannot find its model ({said}). Check its name and address.")
        if status == 429 or (not status and _LIMITED.search(message)):
            return AgentUnavailable(f"{self.title} has reached a rate or usage limit ({said}).", retry_at)
        if status == 408 or status >= 500 or (not status and _DOWN.search(message)):
            return AgentUnavailable(f"{self.title}'s service is busy or out of reach ({said}).", retry_at)
        return AgentCrashed(f"{self.title}'s turn broke off ({said}).")

    def classify_retried(self, message: str) -> Failure:
        """Classifies an error that the program kept retrying, which is an outage unless it says otherwise."""
        failure = self.classify(message)
        return self.classify(message, 503) if isinstance(failure, AgentCrashed) else failure

    def without_result(self, stream: EventStream) -> Failure:
        """The error for a program that exited before its final event."""
        said = tail(self.masked(stream.stderr).strip(), QUOTED_STDERR)
        if stream.exit_code in (126, 127):
            return AgentMisconfigured(f"{self.title} cannot start ({one_line(said, QUOTED_ERROR)}). Install it again.")
        if refusal := next(filter(_NOT_RENEWED.search, reversed(said.splitlines())), ""):
            return self.classify(refusal, 401)
        ended = f"{self.title} exited with code {stream.exit_code} and no result"
        return AgentCrashed(f"{ended}:\n{said}" if said else f"{ended}.")

    def masked(self, text: str) -> str:
        return mask_credentials(printable(text), [*credentials_among(self.variables), *self.tokens()], guess_keys=True)


def _what_the_account_lacks(message: str, status: int, retry_at: float | None) -> str:
    """The problem and its cure, for a refusal that no wait mends."""
    if found := account_problem(message):
        return f"{found[0]}. {found[1]}, or use another agent."
    if status == 402 or _NO_CREDIT.search(message):
        return "The account has no credit left. Add some, or change the key."
    # A limit that names its end may advertise a better plan too.
    if _PLAN_FALLS_SHORT.search(message) and not retry_at:
        return "The account's plan or credit does not cover this. Change that or the model, or use another agent."
    return ""


def status_in(message: str) -> int:
    return int(found[1]) if (found := _STATUS.search(message)) else 0


def reset_time(message: str, now: float) -> float | None:
    """The Unix time at which a limit ends, if the message names a plausible one."""
    lower = message.lower()
    when = None
    if found := _EPOCH.search(lower):
        when = float(found[1])
    elif found := _DELAY.search(lower):
        when = now + sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, found[1]))
    elif found := _SECONDS.search(lower):
        when = now + int(found[1])
    elif found := _CLOCK.search(message):
        when = _next_time(found, now)
    return believable(when, now)


def believable(when: float | None, now: float) -> float | None:
    return when if when and now < when < now + MAX_RESET_DELAY else None


def _next_time(found: re.Match[str], now: float) -> float | None:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    try:
        today = datetime.fromtimestamp(now, ZoneInfo(found["zone"]) if found["zone"] else None)
        when = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
        if found["month"]:
            when = when.replace(month=_MONTHS.index(found["month"].lower()) + 1, day=int(found["day"]))
        if when < today - _JUST_NOW:
            when = when.replace(year=when.year + 1) if found["month"] else when + timedelta(days=1)
    except (ValueError, KeyError, OSError):
        return None
    return when.timestamp()
