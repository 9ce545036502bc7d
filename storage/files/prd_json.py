"""JSON values that know their place in the source, so that a fault has a line and an edit changes nothing else."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from core.errors import UserError
from core.text import lazy_pattern, printable

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = lazy_pattern(r"[ \t\r\n,:]*")
_LINE_END = lazy_pattern(r"\r\n?|\n")
_CURLY_QUOTES = ("“", "”", "„", "‘", "’")


@dataclass(frozen=True)
class Node:
    """A JSON value and its position in the source."""

    source: str = field(repr=False)
    value: object
    start: int
    end: int

    @property
    def text(self) -> str:
        """The text of a string or a number; empty for anything else."""
        return printable(str(self.value)).strip() if type(self.value) in (str, int, float) else ""

    @property
    def is_empty(self) -> bool:
        return self.value in (None, "", [], {})

    @property
    def items(self) -> list["Node"]:
        """The items of a list. A lone value counts as a list of one."""
        return list(self._children()) if isinstance(self.value, list) else [self]

    def first(self, count: int) -> list["Node"]:
        return list(islice(self._children(), count))

    @cached_property
    def members(self) -> list[tuple["Node", "Node"]]:
        children = list(self._children()) if isinstance(self.value, dict) else []
        return list(zip(children[::2], children[1::2], strict=True))

    def member(self, *names: str) -> tuple["Node", "Node"] | None:
        """Key and value for the first of `names` that is there, in camelCase, snake_case or any other."""
        return next((self._by_name[name] for name in map(_bare, names) if name in self._by_name), None)

    def get(self, *names: str) -> "Node | None":
        """The first of these members that is not empty."""
        found = (member[1] for name in names if (member := self.member(name)))
        return next((node for node in found if not node.is_empty), None)

    def text_of(self, *names: str) -> str:
        return next((node.text for name in names if (node := self.get(name)) and node.text), "")

    def items_of(self, *names: str) -> list["Node"]:
        return node.items if (node := self.get(*names)) else []

    def fault(self, cause: str) -> UserError:
        return _fault(self.source, self.start, cause)

    @cached_property
    def _by_name(self) -> dict[str, tuple["Node", "Node"]]:
        return {_bare(str(key.value)): (key, value) for key, value in self.members}

    def _children(self) -> Iterator["Node"]:
        end = self.start + 1
        while (start := _next_value(self.source, end)) < self.end - 1:
            value, end = _DECODER.raw_decode(self.source, start)
            yield Node(self.source, value, start, end)


def parse(source: str) -> Node:
    try:
        value = json.loads(source)
    except json.JSONDecodeError as error:
        raise _fault(source, error.pos, f"not valid JSON: {_cause(error)}") from None
    except (RecursionError, ValueError):
        raise UserError("it is nested too deeply, or holds a number too long to read. Simplify it.") from None
    return Node(source, value, _next_value(source, 0), len(source.rstrip()))


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not rest:
        return "it ends too early. Check that the whole file was saved."
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        return "a comma comes just before a closing bracket. Remove the comma."
    if rest.startswith(("//", "/*", "#")):
        return "comments are not allowed. Remove this one."
    if rest.startswith(("'", *_CURLY_QUOTES)):
        return 'only straight double quotes (") are allowed. Replace these.'
    if error.msg.startswith("Invalid control character"):
        return "a text holds a line break or a tab. Close its quotes, or write \\n or \\t."
    problem = re.sub(r"( starting)? at$", "", error.msg)
    return f"{problem[0].lower()}{problem[1:]} at “{printable(rest[:30].splitlines()[0])}”. Correct it."


def _fault(source: str, position: int, cause: str) -> UserError:
    return UserError(f"line {len(_LINE_END.findall(source, 0, position)) + 1}: {cause}")


def _next_value(source: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(source, position)
    return gap.end() if gap else position


def _bare(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")
