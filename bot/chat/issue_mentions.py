"""Finds the issues that a goal names, and tells them from colours and from numbered things such as "step #2"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from core.text import lazy_pattern

_Role = Literal["task", "related", "no issue"]

_NAME = r"\w[\w.-]{0,99}/[\w.-]{1,100}"
_CODE = r"```(?s:.*?)(?:```|\Z)|`[^`\n]{1,1000}`"
_SHORT = rf"(?<![\w/&#=.-])(?P<repository>{_NAME})?#(?P<number>[1-9]\d{{0,8}})(?![\w#]|[.-]\d)"
_CONTEXT = 40
_TASK_WORDS = lazy_pattern(
    r"(?i)\b(?:fix(?:es|ing)?|(?:close|resolve|solve)s?|implement|address|handle|tackle|finish|investigate|repair|mend"
    r"|work on|look (?:at|into)|take care of|do what|(?:described|reported|requested) in|issues?|bugs?|tickets?):?\s*\Z"
)
_RELATED_WORDS = lazy_pattern(
    r"(?i)\b(?:see(?: also)?|cf\.?|(?:un)?like(?: in)?|as in|(?:related|similar) to|part of|about|after|since|compare"
    r"|explain|summari[sz]e|sum up|translate|read|review|(?:not|never|don['’]t)(?: \w+)?):?\s+(?:(?:issue|bug)s?\s+)?\Z"
)
_COUNTED_THINGS = lazy_pattern(
    r"(?i)\b(?:step|item|point|line|row|column|rule|option|choice|number|no\.?|test|case|story|phase|part|chapter"
    r"|section|page|slide|figure|table|question|example|attempt|round|order|invoice|room|build|priority|finding)s?\s*\Z"
)
_COLOUR_WORDS = lazy_pattern(r"(?i)\b(?:colou?r|background|border|gr[ae]y|css|hex|theme|palette)")
_COLOUR = lazy_pattern(r"(\d)\1\1|\d{6}|\d{8}")
_JOINING = lazy_pattern(r"(?i)\s*,?\s*(?:(?:and|or|&|\+)\s*)?")
_LIST_ITEM = lazy_pattern(r"(?m)^[ \t]*#\d+[ \t.:)]+\S")


@dataclass(frozen=True)
class Mention:
    """A goal's mention of an issue. `host` is empty unless it is an address, and `repository` is empty for `#N`."""

    typed: str
    host: str
    repository: str
    number: int
    is_task: bool
    """The goal asks for work on it. Any other mention is only related, or may be no issue at all."""


def mentions_in(goal: str, hosts: Sequence[str]) -> list[Mention]:
    """The mentions outside backticks, in order. `hosts` are the forges' addresses, each with its scheme."""
    return list(_mentions(goal, {host.partition("://")[2].lower(): host for host in hosts}))


def is_alone(mention: Mention, goal: str) -> bool:
    """Whether the goal says no more than "fix #12" does."""
    return len(re.findall(r"\w+", goal.replace(mention.typed, "", 1))) <= 2


def _mentions(goal: str, hosts: dict[str, str]) -> Iterator[Mention]:
    address = (
        rf"(?<![\w/.@-])(?:https?://)?(?:www\.)?(?P<host>{'|'.join(map(re.escape, hosts))})"
        rf"/(?P<path>{_NAME})/(?:issues|pulls?)/(?P<index>[1-9]\d{{0,8}})\b(?:[/?#][\w/?#=&%-]*)?"
    )
    has_list, has_colours = len(_LIST_ITEM.findall(goal)) > 1, bool(_COLOUR_WORDS.search(goal))
    role: _Role = "task"
    end = 0
    for found in re.finditer(f"{_CODE}|{address}|{_SHORT}", goal, re.IGNORECASE | re.ASCII):
        if not (number := found["number"] or found["index"]):
            continue
        repository = found["path"] or found["repository"] or ""
        before = goal[max(found.start() - _CONTEXT, 0) : found.start()]
        is_list_item = has_list and not repository and not before.rpartition("\n")[2].strip()
        # The goal's first word is its task, and "#1, #2 and #3" all have the role of the first.
        is_joined = found.start() - end < _CONTEXT and _JOINING.fullmatch(goal, end, found.start())
        if is_list_item:
            role = "no issue"
        elif not is_joined or (repository and role == "no issue"):
            role = _role(before, found, has_colours)
        elif not end and not repository and _is_colour(number, has_colours) and goal[found.end() :].strip():
            role = "no issue"
        end = found.end()
        if role != "no issue":
            host = hosts[found["host"].lower()] if found["host"] else ""
            yield Mention(found[0], host, repository, int(number), role == "task")


def _role(before: str, found: re.Match[str], has_colours: bool) -> _Role:
    if _RELATED_WORDS.search(before):
        return "related"
    if found["host"] or _TASK_WORDS.search(before):
        return "task"
    if not found["repository"] and (_COUNTED_THINGS.search(before) or _is_colour(found["number"], has_colours)):
        return "no issue"
    return "related"


def _is_colour(digits: str, has_colours: bool) -> bool:
    return bool(_COLOUR.fullmatch(digits)) or (has_colours and len(digits) in (3, 4))
