"""When a limit ends, from the ways in which services say so."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

FARTHEST = 35 * 24 * 3600
# A time that has only just passed is not meant to be tomorrow's.
_JUST_NOW = timedelta(minutes=10)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"ms": 0.001, "d": 86400, "h": 3600, "m": 60, "s": 1}

_EPOCH = re.compile(r"""(?:\||resets?_?at[\\"':= ]{1,6})(\d{10})(?:\d{3})?\b""")
_PART = r"(\d{1,7}(?:\.\d+)?) ?(ms|d|h|m|s)[a-z]*"
_DELAY = re.compile(rf"""(?:(?:again|retry|resets?) (?:in|after) |retry_?delay[\\"': ]+)((?:{_PART}(?:,| |and)*)+)""")
_SECONDS = re.compile(r"""(?:retry[-_ ]after|resets_in_seconds)[\\"':= ]{1,6}(\d{1,7})\b""")
_CLOCK = re.compile(
    rf"(?:resets?|again)(?: at| on)? (?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?"
    r"(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)


def reset_time(message: str, now: float) -> float | None:
    """A Unix time, if the message names a believable one."""
    lower, when = message.lower(), None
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
    return when if when and now < when < now + FARTHEST else None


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
