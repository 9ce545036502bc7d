"""The tools of an MCP server as actions. Only the operator says which of them are safe."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import structlog
from mcp import Client, MCPError, types

from core.actions.declared import McpSettings
from core.actions.handler import ActionContext, ActionResult, Args, Assessment, InDoubt
from core.compat import renamed
from core.errors import UserError
from core.mcp.client import START_SECONDS, explained, innermost, listed_tools, text_of, transport_to
from core.sandbox.process import Output
from core.sandbox.shell import Shell
from core.secrets import credentials_among, mask_credentials
from core.text import both_ends, duration, head, one_line, printable

OUTPUT_LENGTH = 20_000
_NEVER_RAN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)

if TYPE_CHECKING:
    pass

log = structlog.get_logger()

FRESH_SECONDS, FIRST_WAIT_SECONDS = 120, 30
DESCRIPTION_LENGTH, SCHEMA_LENGTH = 500, 2000


class McpClient:
    """For one request."""

    def __init__(self, name: str, server: McpSettings, shell: Shell) -> None:
        self._name, self._server, self._shell = name, server, shell
        self._secrets = credentials_among(shell.env, server.env, server.headers)
        self._stderr = Output(4000)

    async def list_tools(self) -> list[types.Tool]:
        try:
            async with self._connected() as (client, _):
                return await listed_tools(client)
        except Exception as error:
            raise self._down(error) from None

    async def call(self, tool: str, args: Args) -> str:
        is_sent, result = False, None
        try:
            async with self._connected() as (client, deadline):
                deadline.reschedule(asyncio.get_running_loop().time() + self._server.timeout)
                is_sent = True
                result = await client.call_tool(tool, args)
        except Exception as error:
            if not is_sent:
                raise self._down(error) from None
            if result is None:
                raise self._broken_off(innermost(error)) from None
        text = both_ends(mask_credentials(text_of(result), self._secrets), OUTPUT_LENGTH)
        if result.is_error:
            raise UserError(text)
        return text

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[Client, asyncio.Timeout]]:
        transport = transport_to(self._server, self._shell, self._stderr)
        async with asyncio.timeout(START_SECONDS) as deadline, Client(transport) as client:
            yield client, deadline

    def _down(self, error: Exception) -> UserError:
        why = self._explained(error)
        return UserError(f"The MCP server {self._name} is down ({why}): mend it, or its entry in actions.toml.")

    def _broken_off(self, error: BaseException) -> Exception:
        if isinstance(error, MCPError) and error.code in _NEVER_RAN:
            return UserError(f"The MCP server {self._name} refused the call ({self._explained(error)}).")
        if isinstance(error, TimeoutError):
            return InDoubt(f"The MCP server {self._name} gave no answer in {duration(self._server.timeout)}.")
        return InDoubt(f"The MCP server {self._name} failed after it was asked ({self._explained(error)}).")

    def _explained(self, error: BaseException) -> str:
        return explained(error, self._stderr, [*self._secrets, self._server.url, *self._server.headers.values()])


@renamed(deeds="handlers")
class McpSource:
    """One server, and the tools that it last listed."""

    def __init__(self, name: str, server: McpSettings, shell: Shell) -> None:
        self.name, self.server, self._shell = name, server, shell
        self._handlers: list[McpAction] = []
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = self._waited_until = 0.0

    async def handlers(self) -> list["McpAction"]:
        """Only the first listing is waited for, and not long. Later ones run beside the work."""
        now = time.monotonic()
        if self._listing is None:
            self._waited_until = now + FIRST_WAIT_SECONDS
        if self._listing is None or (self._listing.done() and now - self._listed_at > FRESH_SECONDS):
            self._listing = asyncio.create_task(self._refresh())
        if now < self._waited_until:
            await asyncio.wait([self._listing], timeout=self._waited_until - now)
        return self._handlers

    async def listed(self) -> list["McpAction"]:
        tools, wanted = await (await self.client()).list_tools(), self.server.tools
        return [
            McpAction(self, tool.name, _described(tool.description or "", tool.input_schema))
            for tool in tools
            if wanted is None or tool.name in wanted
        ]

    async def client(self) -> "McpClient":
        # The import takes a second, which only those who declare a server should pay.
        await asyncio.to_thread(import_module, "core.actions.mcp")

        return McpClient(self.name, self.server, self._shell)

    async def _refresh(self) -> None:
        try:
            self._handlers = await self.listed()
        except UserError as down:
            log.warning("tools not listed", reason=str(down))
        self._listed_at = time.monotonic()


@renamed(scene="context")
@dataclass(frozen=True)
class McpAction:
    source: McpSource
    tool: str
    description: str

    @property
    def name(self) -> str:
        return f"{self.source.name}.{self.tool}"

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        return Assessment(self.tool in self.source.server.safe)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        return ActionResult(await (await self.source.client()).call(self.tool, args))


def _described(description: str, schema: Args) -> str:
    arguments = head(json.dumps(schema, ensure_ascii=False, separators=(",", ":")), SCHEMA_LENGTH)
    return printable(f"{one_line(description, DESCRIPTION_LENGTH)} Args, as a JSON schema: {arguments}").strip()
