"""Reading mcp.json, in the `mcpServers` shape that other clients use. This module imports no MCP library."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from core.decoding import decode
from core.errors import UserError
from core.sandbox.toolchains import files_named_in
from core.text import lazy_pattern, one_line, printable

_VARIABLE = lazy_pattern(r"\$\{(\w+)(?::-([^}]*))?\}")
_MEMBER = lazy_pattern(r'\s*[{,]\s*(?P<key>"(?:[^"\\]|\\.)*")\s*:\s*')
_MISTAKES = {
    "missing": "is missing: add it",
    "extra_forbidden": "is not a setting of a server: mend its name or take it out",
    "string_type": "must be text in quotes",
    "bool_type": "must be true or false",
    "list_type": "must be a list in [ ]",
    "dict_type": "must be an object in { }",
    "model_type": "must be an object in { }",
    "literal_error": "must be stdio, http or sse",
}


def _expanded(text: str, info: ValidationInfo) -> str:
    variables: Mapping[str, str] = info.context or {}

    def value(match: re.Match[str]) -> str:
        if (found := variables.get(match[1], match[2])) is None:
            raise ValueError(f"uses {match[1]}, which is not set: set it in .env")
        return found

    text = _VARIABLE.sub(value, text)
    # Inside the sandbox the home is another folder.
    return os.path.expanduser(text) if text.startswith("~/") else text  # noqa: PTH111


def _address(url: str) -> str:
    if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// address")
    return url


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("must start with / or ~/")
    return path


Text = Annotated[str, AfterValidator(_expanded)]


class McpServer(BaseModel):
    """The settings of one MCP server: a command to start, or a URL to connect to."""

    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True, strict=True)

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    disabled: bool = False
    command: Text = ""
    args: list[Text] = Field(default=[], repr=False)
    env: dict[str, Text] = Field(default={}, repr=False)
    readable: list[Annotated[Text, AfterValidator(_absolute)]] = []
    url: Annotated[Text, AfterValidator(_address)] = Field(default="", repr=False)
    headers: dict[str, Text] = Field(default={}, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _unread_if_disabled(cls, data: object) -> object:
        return {"disabled": True} if isinstance(data, dict) and data.get("disabled") is True else data

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if not self.disabled and bool(self.command) == bool(self.url):
            raise ValueError("must have either a command or a url")
        return self

    def files(self) -> list[Path]:
        """The files that the sandbox must show for the server to start."""
        named = files_named_in(shlex.join([self.command, *self.args]))
        return [*named, *(Path(path) for path in self.readable if os.access(path, os.F_OK))]


class _McpFile(BaseModel, defer_build=True):
    """The contents of mcp.json."""

    servers: dict[str, McpServer] = Field(alias="mcpServers")


def read_servers(file: Path, variables: Mapping[str, str]) -> dict[str, McpServer]:
    """The enabled servers, by name. No error quotes a value, since any of them may be a key."""
    try:
        text = decode(file.read_bytes()) or ""
        servers = _McpFile.model_validate(json.loads(text), context=variables).servers
    except FileNotFoundError:
        return {}
    except (OSError, RecursionError):
        raise UserError(f"{file} cannot be read: make it a JSON file that you may read.") from None
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {error.lineno}: this is not JSON ({error.msg}). Mend it there.") from None
    except ValidationError as error:
        first = error.errors()[0]
        mistake = describe_mistake(first["loc"], first)
        raise UserError(f"{file}, line {_line_of(text, first['loc'])}: {mistake}.") from None
    return {name: server for name, server in servers.items() if not server.disabled}


def describe_mistake(keys: Sequence[str | int], error: ErrorDetails, wording: Mapping[str, str] = {}) -> str:
    """Names a key and says what is wrong with it. `wording` replaces the usual words, by the type of error."""
    key = one_line(printable(".".join(map(str, keys))), 120) or "the whole"
    wrong = {**_MISTAKES, **wording}.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return f"{key} {wrong}"


def _line_of(text: str, keys: Sequence[str | int]) -> int:
    """The line of the innermost of these nested keys that is there."""
    position = found = 0
    for key in keys:
        while (member := _MEMBER.match(text, position)) and json.loads(member["key"]) != key:
            _, position = json.JSONDecoder().raw_decode(text, member.end())
        if not member:
            break
        found, position = member.start("key"), member.end()
    return text.count("\n", 0, found) + 1
