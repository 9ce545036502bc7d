"""Reaching an MCP server, and reading what it answers."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from httpx2 import AsyncClient, Timeout
from mcp import Client, types
from mcp.client import Transport
from mcp.client._transport import TransportStreams
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from core.mcp.config import McpServer
from core.sandbox.process import BoundedOutput, Process
from core.sandbox.shell import Shell
from core.secrets import mask_credentials
from core.text import printable, tail

# A quiet stream is no failure: each request has a time limit of its own.
HTTP_TIMEOUT = Timeout(30, read=None)

START_SECONDS = 120


def transport_to(server: McpServer, shell: Shell, stderr: BoundedOutput) -> Transport:
    if server.command:
        return _over_stdio(server, shell, stderr)
    if server.type == "sse":
        return sse_client(server.url, server.headers, sse_read_timeout=86_400)
    return _over_http(server)


@asynccontextmanager
async def _over_http(server: McpServer) -> AsyncIterator[TransportStreams]:
    async with (
        AsyncClient(headers=server.headers, timeout=HTTP_TIMEOUT) as http,
        streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


@asynccontextmanager
async def _over_stdio(server: McpServer, shell: Shell, stderr: BoundedOutput) -> AsyncIterator[TransportStreams]:
    from_server, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_server = anyio.create_memory_object_stream[SessionMessage]()
    with from_server, incoming, outgoing, to_server:
        async with (
            shell.start([server.command, *server.args], env=server.env) as process,
            anyio.create_task_group() as pumps,
        ):
            pumps.start_soon(stderr.fill, process.stderr)
            pumps.start_soon(_read_messages, process, from_server)
            pumps.start_soon(_write_messages, process, to_server)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()


async def _read_messages(process: Process, from_server: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
    """Passes the server's messages on. The connection ends with its output, or at a line too long to hold."""
    with from_server, suppress(ValueError, anyio.BrokenResourceError):
        async for line in process.stdout:
            # Many servers print a greeting or a log among their messages.
            with suppress(ValueError):
                await from_server.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))
        # Give its stderr time to arrive.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 2)


async def _write_messages(process: Process, to_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for message in to_server:
        with suppress(ConnectionError):
            process.stdin.write(message.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await process.stdin.drain()


async def listed_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor = None
    while client.server_capabilities.tools:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    return list(tools.values())


def result_text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_as_text, result.content)) or "It answered with no text."


def innermost(error: BaseException) -> BaseException:
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe_error(error: BaseException, stderr: BoundedOutput, secrets: Iterable[str]) -> str:
    error = innermost(error)
    reason = "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
    text = ": ".join(filter(None, [reason, bytes(stderr).decode(errors="replace").strip()]))
    return tail(" ".join(printable(mask_credentials(text, secrets)).split()), 400)


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"({block.type} content, which cannot be shown)"
