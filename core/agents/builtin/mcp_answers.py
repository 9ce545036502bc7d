"""Reading what an MCP server answers: its tools, a call's result, and why it failed."""

import json
from collections.abc import Iterable

from mcp import Client, types

from core.hiding import hidden
from core.text import printable, tail
from core.workspace.process import Output

START_SECONDS = 120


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
    return tail(" ".join(printable(hidden(text, secrets)).split()), 400)


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"({block.type} content, which cannot be shown)"
