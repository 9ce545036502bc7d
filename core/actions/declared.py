"""Reads actions.toml, and runs the commands that it declares.

An error names the key and the line, but no value: that may be a secret.
"""

import json
import os
import re
import tomllib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from core.actions.handler import ActionContext, ActionResult, Args, Assessment, InDoubt
from core.errors import UserError
from core.files import read_settings_file
from core.mcp.config import McpServer, Text, describe_mistake
from core.sandbox.shell import Shell
from core.secrets import credentials_among, mask_credentials
from core.text import duration, one_line, tail

Name = Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]
Timeout = Annotated[float, Field(gt=0, le=86_400)]

OUTPUT_BYTES, ERROR_LENGTH = 20_000, 1000

Model = TypeVar("Model", bound=BaseModel)

_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")
_KEY = re.compile(r"\s*(?:\[+\s*([\w. -]+)|([\w.-]+)\s*[=:])")
_ENTRY = re.compile(r"\s*+\[|[^=#]++=")
_MAX_TRIES = 50
_SECONDS = "must be a number of seconds from 1 to 86400, without quotes"
_MISTAKES = {
    "extra_forbidden": "is not a setting here: mend its name or take it out",
    "string_pattern_mismatch": "must be named with up to 40 letters, digits, _ and -",
    "bool_type": "must be true or false, without quotes",
    "list_type": 'must be a list, such as ["one", "two"]',
    "dict_type": "must be a table, with single [ ] around its heading",
    "model_type": "must be a table, under a heading such as [actions.NAME]",
    **dict.fromkeys(["float_type", "greater_than", "less_than_equal"], _SECONDS),
}


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty: fill it in")
    return text


Filled = Annotated[str, AfterValidator(_not_blank)]


class _Table(BaseModel):
    """A TOML table that takes no unknown key and converts no type."""

    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True, strict=True)


class CommandSettings(_Table):
    """An `[actions.NAME]` table: a shell command that is offered as an action."""

    description: Filled
    command: Filled = Field(repr=False)
    safe: bool = False
    timeout: Timeout = 300
    env: dict[str, Text] = Field(default={}, repr=False)


class McpSettings(McpServer):
    """An `[mcp.NAME]` table: an MCP server whose `tools`, or else all of them, are offered as actions."""

    tools: list[str] | None = None
    safe: list[str] = Field(default=[])
    timeout: Timeout = 300


class Declared(_Table):
    """The contents of actions.toml."""

    actions: dict[Name, CommandSettings] = {}
    mcp: dict[Name, McpSettings] = {}


def read_declared(file: Path, variables: Mapping[str, str]) -> Declared:
    # With no file, pydantic need not build its validators.
    return read_toml(file, Declared, variables) if os.path.lexists(file) else Declared.model_construct()


@dataclass(frozen=True)
class CommandAction:
    """Runs a declared shell command, with the action's arguments as JSON on standard input."""

    name: str
    declared: CommandSettings
    shell: Shell

    @property
    def description(self) -> str:
        return self.declared.description

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        return Assessment(self.declared.safe)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        declared = self.declared
        stdin = json.dumps(args, ensure_ascii=False).encode(errors="replace") + b"\n"
        ran = await self.shell.run(
            declared.command, stdin=stdin, env=declared.env, timeout=declared.timeout, limit=OUTPUT_BYTES
        )
        if ran.timed_out:
            raise InDoubt(f"Its command was still running after {duration(declared.timeout)}, and was ended.")
        secrets = credentials_among(self.shell.env, declared.env)
        stdout, stderr = mask_credentials(ran.stdout, secrets).strip(), mask_credentials(ran.stderr, secrets).strip()
        if ran.exit_code:
            detail = tail(stderr or stdout, ERROR_LENGTH) or "it printed nothing"
            raise UserError(f"Its command exited with {ran.exit_code}: {detail}")
        return ActionResult(stdout or "It printed nothing.")


def read_toml(file: Path, model: type[Model], context: object) -> Model:
    """Reads and validates a TOML file. A missing file counts as empty."""
    lines = read_settings_file(file, missing_ok=True).split("\n")
    try:
        return model.model_validate(tomllib.loads("\n".join(lines)), context=context)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}, {_syntax_error(lines, str(error))}.") from None
    except ValidationError as error:
        # A misspelt key also leaves one missing, and is the better thing to be told of.
        first = min(error.errors(), key=lambda found: found["type"] == "missing")
        keys = [key for key in first["loc"] if key != "[key]"]
        raise UserError(f"{file}, line {_line_of(lines, keys)}: {describe_mistake(keys, first, _MISTAKES)}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{file} is nested too deeply, or holds a number too long to read. Simplify it.") from None


def _syntax_error(lines: Sequence[str], complaint: str) -> str:
    place = _PLACE.search(complaint)
    # An error with no line is in the entry that the file leaves unfinished.
    number = int(place[1]) if place and place[1] else _whole_entries(lines, len(lines) - 1)[0] + 1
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


def _line_of(lines: Sequence[str], keys: Sequence[str | int]) -> int:
    """The line of the innermost of these nested keys that exists. The parser keeps no positions."""

    def holds_them(end: int) -> bool:
        try:
            reduce(getitem, keys, _whole_entries(lines, end)[1])
        except (LookupError, TypeError):
            return False
        return True

    end = bisect_left(range(len(lines) + 1), True, key=holds_them)
    return _line_of(lines, keys[:-1]) if end > len(lines) else _whole_entries(lines, end - 1)[0] + 1


def _whole_entries(lines: Sequence[str], most: int) -> tuple[int, Any]:
    """The length and contents of the longest start, of up to `most` lines, that parses."""
    ends = (end for end in range(most, 0, -1) if end == len(lines) or _ENTRY.match(lines[end]))
    tables = ((end, _parsed(lines[:end])) for end in islice(ends, _MAX_TRIES))
    return next(((end, table) for end, table in tables if table is not None), (0, {}))


def _parsed(lines: Sequence[str]) -> Any:
    try:
        return tomllib.loads("\n".join(lines))
    except (RecursionError, ValueError):
        return None
