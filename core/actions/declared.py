"""What actions.toml may hold. This module imports no MCP library."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from core.actions.toml_file import read_toml
from core.agents.builtin.mcp_file import McpServer, Text


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty: fill it in")
    return text


Name = Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]
Filled = Annotated[str, AfterValidator(_filled)]
Timeout = Annotated[float, Field(gt=0, le=86_400)]


class _Table(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True, strict=True)


class Command(_Table):
    description: Filled
    command: Filled = Field(repr=False)
    safe: bool = False
    timeout: Timeout = 300
    env: dict[str, Text] = Field(default={}, repr=False)


class Server(McpServer):
    tools: list[str] | None = None
    """Those to offer, if not all."""
    safe: list[str] = Field(default=[])
    timeout: Timeout = 300


class Declared(_Table):
    actions: dict[Name, Command] = {}
    mcp: dict[Name, Server] = {}


def read_declared(file: Path, variables: Mapping[str, str]) -> Declared:
    return read_toml(file, Declared, variables)
