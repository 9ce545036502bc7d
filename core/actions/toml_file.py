"""Reading a TOML file as people save it. An error names the key and the line, but no value: that may be a secret."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from core.decoding import decode
from core.errors import UserError
from core.text import one_line, printable

Model = TypeVar("Model", bound=BaseModel)

_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")
_KEY = re.compile(r"\s*(?:\[+\s*([\w. -]+)|([\w.-]+)\s*[=:])")
_ENTRY = re.compile(r"\s*+\[|[^=#]++=")
_MAX_TRIES = 50
_SECONDS = "must be a number of seconds from 1 to 86400, without quotes"
_WRONG = {
    "missing": "is missing: add it",
    "extra_forbidden": "is not a setting here: mend its name or take it out",
    "string_type": "must be text in quotes",
    "string_pattern_mismatch": "must be named with up to 40 letters, digits, _ and -",
    "bool_type": "must be true or false, without quotes",
    "list_type": 'must be a list, such as ["one", "two"]',
    "dict_type": "must be a table, with single [ ] around its heading",
    "model_type": "must be a table, under a heading such as [actions.NAME]",
    "literal_error": "must be stdio, http or sse",
    "float_type": _SECONDS,
    "greater_than": _SECONDS,
    "less_than_equal": _SECONDS,
}


def read_toml(file: Path, model: type[Model], context: object) -> Model:
    """A missing file is an empty one."""
    lines = _lines_of(file)
    try:
        return model.model_validate(tomllib.loads("\n".join(lines)), context=context)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}, {_not_toml(lines, str(error))}.") from None
    except ValidationError as error:
        # A misspelt key also leaves one missing, and is the better thing to be told of.
        first = min(error.errors(), key=lambda found: found["type"] == "missing")
        keys = [key for key in first["loc"] if key != "[key]"]
        name = one_line(printable(".".join(map(str, keys))), 120)
        wrong = _WRONG.get(first["type"]) or first["msg"].removeprefix("Value error, ")
        raise UserError(f"{file}, line {_line_of(lines, keys)}: {name} {wrong}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{file} is nested too deeply, or holds a number too long to read. Simplify it.") from None


def _lines_of(file: Path) -> list[str]:
    try:
        text = decode(file.read_bytes())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(f"Cannot read {file} ({error.strerror}): make it a file that you may read.") from None
    if text is None:
        raise UserError(f"{file} is not text. Save it as UTF-8.")
    return text.split("\n")


def _not_toml(lines: Sequence[str], complaint: str) -> str:
    place = _PLACE.search(complaint)
    number = int(place[1]) if place and place[1] else _line_of_unfinished(lines)
    line = lines[number - 1]
    name = (key[1] or key[2]).strip() if (key := _KEY.match(line)) else "this"
    if re.search("[“”„‘’]", line):
        cure = 'Use straight quotes ("), not curly ones'
    elif re.search(r"[^\S \t]", line):
        cure = "Use plain spaces, not no-break ones"
    elif "\\" in line:
        cure = "Put text that holds a backslash in 'single quotes'"
    else:
        cure = 'Write each key once, as key = "text", key = true or key = false'
    return f"line {number}: {name} is not valid TOML ({one_line(_PLACE.sub('', complaint), 120)}). {cure}"


def _line_of_unfinished(lines: Sequence[str]) -> int:
    return _whole_entries(lines, len(lines) - 1)[0] + 1


def _line_of(lines: Sequence[str], keys: Sequence[str | int]) -> int:
    """Where the innermost of these nested keys that is there begins. The parser keeps no positions."""

    def holds_them(end: int) -> bool:
        try:
            reduce(getitem, keys, _whole_entries(lines, end)[1])
        except (LookupError, TypeError):
            return False
        return True

    end = bisect_left(range(len(lines) + 1), True, key=holds_them)
    return _line_of(lines, keys[:-1]) if end > len(lines) else _whole_entries(lines, end - 1)[0] + 1


def _whole_entries(lines: Sequence[str], most: int) -> tuple[int, Any]:
    """How many lines at the start, `most` at most, are whole entries, and what those hold."""
    ends = (end for end in range(most, 0, -1) if end == len(lines) or _ENTRY.match(lines[end]))
    tables = ((end, _parsed(lines[:end])) for end in islice(ends, _MAX_TRIES))
    return next(((end, table) for end, table in tables if table is not None), (0, {}))


def _parsed(lines: Sequence[str]) -> Any:
    try:
        return tomllib.loads("\n".join(lines))
    except (RecursionError, ValueError):
        return None
