"""Lengths of time as people write them."""

import re

from core.errors import UserError
from core.text import one_line

DAY = 24 * 3600
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), DAY),
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PART = rf"({_NUMBER}) ?({'|'.join(_SECONDS_IN)})(?![a-z]) ?"
_LONGEST = 365 * DAY


def parse_duration(text: str) -> float:
    """The seconds in `90s`, `30m` or `1h30m`. A bare number is seconds."""
    written = text.strip().lower()
    if re.fullmatch(_NUMBER, written):
        written += "s"
    parts = re.findall(_PART, written) if re.fullmatch(f"(?:{_PART}){{1,4}}", written) else []
    seconds = sum((float(number) * _SECONDS_IN[unit] for number, unit in parts), 0.0)
    if not 0 < seconds <= _LONGEST:
        raise UserError(f'"{one_line(text, 40)}" is no duration above zero and up to a year: write 90s, 30m or 1h30m.')
    return seconds
