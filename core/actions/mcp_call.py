"""One request to an MCP server that actions.toml declares. Importing this module takes a second."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp import Client, MCPError, types

from core.actions.declared import McpSettings
from core.actions.handler import Args, InDoubt
from core.errors import UserError
from core.mcp.client import START_SECONDS, describe_error, innermost, listed_tools, result_text, transport_to
from core.sandbox.process import BoundedOutput
from core.sandbox.shell import Shell
from core.secrets import credentials_among, mask_credentials
from core.text import both_ends, duration

OUTPUT_LENGTH = 20_000
_NEVER_RAN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


class McpClient:
    """Connects to an MCP server for one request: to list its tools, or to call one."""

    def __init__(self, name: str, server: McpSettings, shell: Shell) -> None:
        self._name = name
        self._server = server
        self._shell = shell
        self._secrets = credentials_among(shell.env, server.env, server.headers)
        self._stderr = BoundedOutput(4000)

    async def list_tools(self) -> list[types.Tool]:
        try:
            async with self._connected() as (client, _):
                return await listed_tools(client)
        except Exception as error:
            raise self._unreachable(error) from None

    async def call(self, tool: str, args: Args) -> str:
        is_sent = False
        result = None
        try:
            async with self._connected() as (client, deadline):
                deadline.reschedule(asyncio.get_running_loop().time() + self._server.timeout)
                is_sent = True
                result = await client.call_tool(tool, args)
        except Exception as error:
            if not is_sent:
                raise self._unreachable(error) from None
            if result is None:
                raise self._failed_call(innermost(error)) from None
        text = both_ends(mask_credentials(result_text(result), self._secrets), OUTPUT_LENGTH)
        if result.is_error:
            raise UserError(text)
        return text

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[Client, asyncio.Timeout]]:
        transport = transport_to(self._server, self._shell, self._stderr)
        async with asyncio.timeout(START_SECONDS) as deadline, Client(transport) as client:
            yield client, deadline

    def _unreachable(self, error: Exception) -> UserError:
        why = self._describe(error)
        return UserError(f"The MCP server {self._name} is down ({why}): mend it, or its entry in actions.toml.")

    def _failed_call(self, error: BaseException) -> Exception:
        if isinstance(error, MCPError) and error.code in _NEVER_RAN:
            return UserError(f"The MCP server {self._name} refused the call ({self._describe(error)}).")
        if isinstance(error, TimeoutError):
            return InDoubt(f"The MCP server {self._name} gave no answer in {duration(self._server.timeout)}.")
        return InDoubt(f"The MCP server {self._name} failed after it was asked ({self._describe(error)}).")

    def _describe(self, error: BaseException) -> str:
        return describe_error(error, self._stderr, [*self._secrets, self._server.url, *self._server.headers.values()])
