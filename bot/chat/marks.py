"""Taking formatting marks off the parts of a message that are not passed on as they were typed."""

import re

from core.text import lazy_pattern

_IN_BACKTICKS = lazy_pattern(r"(`++)(?:(?<=```)(?:sh|bash|shell|json)\n)?(?P<code>(?:(?!\1).)*)\1", re.DOTALL)
_OPENING = lazy_pattern(r"(`++|\*\*|__|\|\|)(?P<marked>.+?)\1", re.DOTALL)
_EMPHASIS = lazy_pattern(r"(?<!\S)(\*\*|__)(?P<marked>\S(?:(?!\1).){0,200})\1(?=[\s:,.!]|$)")
_MAX_NESTING = 3


def without_backticks(text: str) -> str:
    """The text less the backticks around the whole of it."""
    found = _IN_BACKTICKS.fullmatch(text)
    return found["code"].strip() if found else text


def without_one_emphasis(text: str) -> list[str]:
    """The text less the marks of its first emphasis, and less those of its last. A trigger stands at either end."""
    found = list(_EMPHASIS.finditer(text))
    return [text[: one.start()] + one["marked"] + text[one.end() :] for one in (*found[:1], *found[-1:])]


def without_opening_marks(text: str) -> str:
    """The text less the marks around its first words. Struck-out words stay struck out."""
    for _ in range(_MAX_NESTING):
        if not (found := _OPENING.match(text)):
            break
        if found[0].startswith("`"):
            return without_backticks(found[0]) + text[found.end() :]
        text = found["marked"] + text[found.end() :]
    return text
