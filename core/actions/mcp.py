"""The tools of an MCP server as actions. Only the operator says which of them are safe."""

import asyncio
import json
import time
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from core.actions.declared import McpSettings
from core.actions.handler import ActionContext, ActionResult, Args, Assessment
from core.errors import UserError
from core.sandbox.shell import Shell
from core.text import head, one_line, printable

if TYPE_CHECKING:
    from core.actions.mcp_call import McpClient

log = structlog.get_logger()

FRESH_SECONDS, FIRST_WAIT_SECONDS = 120, 30
DESCRIPTION_LENGTH, SCHEMA_LENGTH = 500, 2000


class McpSource:
    """Offers one MCP server's tools as actions, and caches their list."""

    def __init__(self, name: str, server: McpSettings, shell: Shell) -> None:
        self.name = name
        self.server = server
        self._shell = shell
        self._handlers: list[McpAction] = []
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = self._waited_until = 0.0

    async def handlers(self) -> list["McpAction"]:
        """The cached actions. Only the first listing is waited for, and not long; later ones run behind."""
        now = time.monotonic()
        if self._listing is None:
            self._waited_until = now + FIRST_WAIT_SECONDS
        if self._listing is None or (self._listing.done() and now - self._listed_at > FRESH_SECONDS):
            self._listing = asyncio.create_task(self._refresh())
        if now < self._waited_until:
            await asyncio.wait([self._listing], timeout=self._waited_until - now)
        return self._handlers

    async def listed(self) -> list["McpAction"]:
        tools = await (await self.client()).list_tools()
        wanted = self.server.tools
        return [
            McpAction(self, tool.name, _tool_description(tool.description or "", tool.input_schema))
            for tool in tools
            if wanted is None or tool.name in wanted
        ]

    async def client(self) -> "McpClient":
        # The import takes a second, which only those who declare a server should pay.
        await asyncio.to_thread(import_module, "core.actions.mcp_call")
        from core.actions.mcp_call import McpClient

        return McpClient(self.name, self.server, self._shell)

    async def _refresh(self) -> None:
        try:
            self._handlers = await self.listed()
        except UserError as down:
            log.warning("tools not listed", reason=str(down))
        self._listed_at = time.monotonic()


@dataclass(frozen=True)
class McpAction:
    """The action that calls one tool of an MCP server."""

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


def _tool_description(description: str, schema: Args) -> str:
    arguments = head(json.dumps(schema, ensure_ascii=False, separators=(",", ":")), SCHEMA_LENGTH)
    return printable(f"{one_line(description, DESCRIPTION_LENGTH)} Args, as a JSON schema: {arguments}").strip()
