"""The operator's own actions: what actions.toml may hold, and running a command that it declares."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from core.actions.handler import ActionContext, ActionResult, Args, Assessment, InDoubt
from core.actions.toml_file import read_toml
from core.compat import renamed
from core.errors import UserError
from core.mcp.config import McpServer, Text
from core.sandbox.shell import Shell
from core.secrets import credentials_among, mask_credentials
from core.text import duration, tail

Name = Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]
Timeout = Annotated[float, Field(gt=0, le=86_400)]

OUTPUT_BYTES, ERROR_LENGTH = 20_000, 1000


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty: fill it in")
    return text


Filled = Annotated[str, AfterValidator(_filled)]


class _Table(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True, strict=True)


class CommandSettings(_Table):
    description: Filled
    command: Filled = Field(repr=False)
    safe: bool = False
    timeout: Timeout = 300
    env: dict[str, Text] = Field(default={}, repr=False)


class McpSettings(McpServer):
    tools: list[str] | None = None
    """Those to offer, if not all."""
    safe: list[str] = Field(default=[])
    timeout: Timeout = 300


class Declared(_Table):
    actions: dict[Name, CommandSettings] = {}
    mcp: dict[Name, McpSettings] = {}


def read_declared(file: Path, variables: Mapping[str, str]) -> Declared:
    return read_toml(file, Declared, variables)


@renamed(scene="context")
@dataclass(frozen=True)
class CommandAction:
    name: str
    declared: CommandSettings
    shell: Shell

    @property
    def description(self) -> str:
        return self.declared.description

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        return Assessment(self.declared.safe)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        declared, stdin = self.declared, json.dumps(args, ensure_ascii=False).encode(errors="replace") + b"\n"
        ran = await self.shell.run(
            declared.command, stdin=stdin, env=declared.env, timeout=declared.timeout, limit=OUTPUT_BYTES
        )
        if ran.timed_out:
            raise InDoubt(f"Its command was still running after {duration(declared.timeout)}, and was ended.")
        secrets = credentials_among(self.shell.env, declared.env)
        stdout, stderr = mask_credentials(ran.stdout, secrets).strip(), mask_credentials(ran.stderr, secrets).strip()
        if ran.exit_code:
            last_words = tail(stderr or stdout, ERROR_LENGTH) or "it printed nothing"
            raise UserError(f"Its command exited with {ran.exit_code}: {last_words}")
        return ActionResult(stdout or "It printed nothing.")
