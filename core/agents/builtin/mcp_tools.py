"""The tools of the user's MCP servers, for the length of one turn."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from mcp import Client, types
from pydantic_ai import Tool
from pydantic_ai.exceptions import ToolFailed

from core.agents.builtin.tools import clipped
from core.agents.protocol import Activity, AgentMisconfigured, Observer, Turn
from core.hosts import hosts_in
from core.mcp.client import START_SECONDS, describe_error, listed_tools, result_text, transport_to
from core.mcp.config import McpServer
from core.sandbox.process import BoundedOutput
from core.sandbox.shell import Shell
from core.tasks import in_background
from core.text import one_line, printable

CALL_SECONDS = 300
MAX_NAME_LENGTH = 64


@asynccontextmanager
async def tools_of(servers: Mapping[str, McpServer], turn: Turn, observe: Observer) -> AsyncIterator[list[Tool[None]]]:
    is_online = turn.shell.network and not turn.shell.route
    # Neither the sandbox nor the guard sees what a server changes elsewhere.
    may_change = turn.shell.writable and not turn.supervised and turn.kind not in ("setup", "review")
    usable = {name: server for name, server in servers.items() if is_online or _works_in(turn.shell, server)}
    connections = [_Connection(name, server, turn.shell, observe) for name, server in usable.items()]
    async with AsyncExitStack() as stack:
        for connection in connections:
            await stack.enter_async_context(in_background(connection.hold()))
        for connection in connections:
            await connection.ready.wait()
            # Without the network, a program that needs it is expected to fail.
            if connection.failure and is_online:
                raise AgentMisconfigured(
                    f"The MCP server {connection.name} did not start ({connection.failure}). "
                    'Mend it, or give it "disabled": true in mcp.json and restart ralphbot.'
                )
        yield [tool for connection in connections for tool in connection.tools(may_change)]


def _works_in(shell: Shell, server: McpServer) -> bool:
    """Whether a server may be used with a shell that lacks the whole network.

    The bot itself connects to an address, which no sandbox would stop.
    """
    listed = shell.route.access.listed if shell.route else ()
    return bool(server.command) or any(host.is_among(listed) for host in hosts_in(server.url))


class _Connection:
    """A connection to one MCP server, held by a task of its own: the library cancels that task if it breaks."""

    def __init__(self, name: str, server: McpServer, shell: Shell, observe: Observer) -> None:
        self.name = name
        self._server = server
        self._observe = observe
        self.failure = ""
        self.ready = asyncio.Event()
        self._stderr = BoundedOutput(4000)
        self._listed: list[types.Tool] = []
        self._client = Client(transport_to(server, shell, self._stderr), read_timeout_seconds=CALL_SECONDS)

    def tools(self, may_change: bool) -> list[Tool[None]]:
        read_only = [tool for tool in self._listed if tool.annotations and tool.annotations.read_only_hint]
        return [self._offer(tool) for tool in (self._listed if may_change else read_only)]

    async def hold(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS) as starting, self._client:
                self._listed = await listed_tools(self._client)
                starting.reschedule(None)
                self.ready.set()
                await asyncio.Future()
        except Exception as error:
            self.failure = self._describe(error)
        finally:
            self.ready.set()

    def _offer(self, tool: types.Tool) -> Tool[None]:
        async def call(**arguments: object) -> str:
            await self._observe(Activity(one_line(printable(f"Using {tool.name} of {self.name}"), 120)))
            try:
                result = await self._client.call_tool(tool.name, arguments)
            except Exception as error:
                raise ToolFailed(f"The server failed ({self.failure or self._describe(error)}).") from None
            if result.is_error:
                raise ToolFailed(clipped(result_text(result)))
            return clipped(result_text(result))

        name = _portable_name(f"mcp__{self.name}__{tool.name}")
        return Tool.from_schema(call, name, tool.description, tool.input_schema, sequential=True)

    def _describe(self, error: BaseException) -> str:
        secrets = (self._server.url, *self._server.env.values(), *self._server.headers.values())
        return describe_error(error, self._stderr, secrets)


def _portable_name(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{plain[: MAX_NAME_LENGTH - 9]}_{zlib.crc32(name.encode(errors='replace')):08x}"
