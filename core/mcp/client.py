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
from core.sandbox.process import Output, Process
from core.sandbox.shell import Shell
from core.secrets import mask_credentials
from core.text import printable, tail

# A quiet stream is no failure: each request has a time limit of its own.
HTTP_TIMEOUT = Timeout(30, read=None)

START_SECONDS = 120


def transport_to(server: McpServer, shell: Shell, stderr: Output) -> Transport:
    if server.command:
        return _program(server, shell, stderr)
    if server.type == "sse":
        return sse_client(server.url, server.headers, sse_read_timeout=86_400)
    return _web(server)


@asynccontextmanager
async def _web(server: McpServer) -> AsyncIterator[TransportStreams]:
    async with (
        AsyncClient(headers=server.headers, timeout=HTTP_TIMEOUT) as http,
        streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


@asynccontextmanager
async def _program(server: McpServer, shell: Shell, stderr: Output) -> AsyncIterator[TransportStreams]:
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_say = anyio.create_memory_object_stream[SessionMessage]()
    with heard, incoming, outgoing, to_say:
        async with (
            shell.start([server.command, *server.args], env=server.env) as process,
            anyio.create_task_group() as pumps,
        ):
            pumps.start_soon(stderr.fill, process.stderr)
            pumps.start_soon(_listen, process, heard)
            pumps.start_soon(_speak, process, to_say)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()


async def _listen(process: Process, heard: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
    """Ends the connection with the output, or at a line too long to hold."""
    with heard, suppress(ValueError, anyio.BrokenResourceError):
        async for line in process.stdout:
            # Many servers print a greeting or a log among their messages.
            with suppress(ValueError):
                await heard.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))
        # Its last words on stderr come before its exit.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 2)


async def _speak(process: Process, to_say: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for said in to_say:
        with suppress(ConnectionError):
            process.stdin.write(said.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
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


def text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_as_text, result.content)) or "It answered with no text."


def innermost(error: BaseException) -> BaseException:
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def explained(error: BaseException, stderr: Output, secrets: Iterable[str]) -> str:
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
