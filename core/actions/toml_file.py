"""Reading a TOML file as people save it. An error names the key and the line, but no value: that may be a secret."""

import json
import re
import tomllib
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from core.errors import UserError
from core.text import one_line, printable

Model = TypeVar("Model", bound=BaseModel)

_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")
_KEY = re.compile(r"\s*(?:\[+\s*([\w. -]+)|([\w.-]+)\s*[=:])")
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


def _lines_of(file: Path) -> list[str]:
    try:
        raw = file.read_bytes()
        return re.split(r"\r\n?|\n", raw.decode(json.detect_encoding(raw)))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(f"Cannot read {file} ({error.strerror}): make it a file that you may read.") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{file}, line {number}: this is not UTF-8 text. Save the file as UTF-8.") from None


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
    return next(end + 1 for end in reversed(range(len(lines))) if _parsed(lines[:end]) is not None)


def _line_of(lines: Sequence[str], keys: Sequence[str | int]) -> int:
    """Where the innermost of these nested keys that is there begins. The parser keeps no positions."""
    start = 1
    for end in range(1, len(lines) + 1):
        if (table := _parsed(lines[:end])) is None:
            continue
        try:
            reduce(getitem, keys, table)
        except (LookupError, TypeError):
            start = end + 1
        else:
            return start
    return _line_of(lines, keys[:-1]) if keys else 1


def _parsed(lines: Sequence[str]) -> Any:
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError:
        return None
