"""Claude Code, on its JSON stream in both directions, and the price of what it uses."""

import base64
import json
import time
from dataclasses import dataclass

from core.agents.programs.failures import FailureClassifier, believable
from core.agents.programs.home import LoginFile
from core.agents.programs.program import Program, ProgramAgent
from core.agents.programs.stream import EventStream
from core.agents.programs.usage import price
from core.agents.protocol import Activity, Observer, Turn, Usage
from core.json_paths import JsonObject, at, count_at, first_text, list_at, number_at, object_at, text_at
from core.text import one_line

_IN_A_REPLY = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_IN_THE_RESULT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")

# Claude Code would retry for minutes, unseen. The engine waits better, but then the turn starts over.
RETRIES = 3
MAX_DELAY = 30
_EDITING_TOOLS = ("Edit", "Write", "NotebookEdit")
_READING_TOOLS = ("Bash", "Read", "Glob", "Grep", "WebFetch", "WebSearch")
_ARGUMENTS = (
    *("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
    *("--include-partial-messages", "--no-session-persistence", "--disable-slash-commands"),
    *("--permission-prompt-tool", "stdio", "--permission-mode", "default"),
    # The agent can write the project's settings, which name hooks and servers to run and commands to allow.
    *("--setting-sources", "", "--strict-mcp-config"),
    # Without this rule, it would not ask about the commands that it takes for harmless.
    *("--settings", json.dumps({"permissions": {"ask": ["Bash"]}, "disableAllHooks": True})),
)


class ClaudeMeter:
    """Reports the tokens and cost of a Claude Code turn as its replies stream in."""

    def __init__(self, observe: Observer, *, estimate: bool) -> None:
        self._observe = observe
        self._estimate = estimate
        self._reply: JsonObject = {}
        self._input = self._output = 0
        self._usd = 0.0

    async def count(self, event: JsonObject) -> None:
        """Counts a partial event. Only those know a reply's output: an `assistant` event comes before its end."""
        if text_at(event, "event", "type") == "message_start":
            self._reply = object_at(event, "event", "message")
        elif text_at(event, "event", "type") == "message_delta":
            fresh, cached, stored, output = (
                max(count_at(self._reply, "usage", name), count_at(event, "event", "usage", name))
                for name in _IN_A_REPLY
            )
            read = fresh + cached + stored
            usd = price(text_at(self._reply, "model"), read, output, cached=cached, stored=stored)
            await self._report(read, output, usd)

    async def settle(self, result: JsonObject) -> None:
        """Reports what is left of Claude Code's own total, which includes its side requests."""
        uses = list(object_at(result, "modelUsage").values())
        *read, output = (sum(count_at(use, name) for use in uses) for name in _IN_THE_RESULT)
        if not uses:
            *read, output = (count_at(result, "usage", name) for name in _IN_A_REPLY)
        total = number_at(result, "total_cost_usd")
        rest = max(sum(read) - self._input, 0), max(output - self._output, 0), round(total and total - self._usd, 9)
        if any(rest):
            await self._report(*rest)

    async def _report(self, read: int, output: int, usd: float | None) -> None:
        self._input += read
        self._output += output
        self._usd += usd or 0
        await self._observe(Usage(read, output, usd, self._estimate))


class ClaudeAgent(ProgramAgent):
    """Runs a turn with Claude Code."""

    program = Program(
        title="Claude Code",
        executable="claude",
        package="@anthropic-ai/claude-code",
        prefixes=("ANTHROPIC_", "CLAUDE_CODE_"),
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"),
        logins=(LoginFile(".claude", ".credentials.json", "CLAUDE_CONFIG_DIR"),),
        log_in="Run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN (`claude setup-token`).",
    )
    sees_pictures = True
    asks_permission = True

    async def run(self, turn: Turn, observe: Observer) -> str:
        tools = (*_READING_TOOLS, *(_EDITING_TOOLS if turn.shell.writable else ()))
        async with self.home(turn) as home:
            env = {
                "CLAUDE_CONFIG_DIR": str(home.folder(".claude")),
                "CLAUDE_CODE_TMPDIR": turn.shell.env["TMPDIR"],
                "DISABLE_AUTOUPDATER": "1",
                # With --add-dir, this brings back the project's CLAUDE.md, which went with its settings.
                "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
            }
            arguments = [*_ARGUMENTS, "--tools", ",".join(tools), "--add-dir", str(turn.shell.directory)]
            async with self.start(turn, arguments, env) as stream:
                meter = ClaudeMeter(observe, estimate=not self.has_key)
                return await _ClaudeSession(turn, stream, observe, meter, self.failures(home)).answer()


@dataclass
class _ClaudeSession:
    """Reads Claude Code's events for one turn, and answers its requests for permission."""

    turn: Turn
    stream: EventStream
    observe: Observer
    meter: ClaudeMeter
    failures: FailureClassifier
    resets_at: float | None = None

    async def answer(self) -> str:
        self.stream.send(_request(self.turn))
        async for event in self.stream:
            match event.get("type"):
                case "stream_event":
                    await self.meter.count(event)
                case "assistant":
                    await self._show(event)
                case "control_request":
                    await self._reply(event)
                case "rate_limit_event" if text_at(event, "rate_limit_info", "status") == "rejected":
                    self.resets_at = believable(number_at(event, "rate_limit_info", "resetsAt"), time.time())
                case "system" if event.get("subtype") == "api_retry":
                    self._check_retry(event)
                case "system" if event.get("status") == "requesting":
                    await self.observe(Activity("Thinking"))
                case "result":
                    return await self._conclude(event)
        raise self.failures.without_result(self.stream)

    async def _show(self, event: JsonObject) -> None:
        for block in list_at(event, "message", "content"):
            if text_at(block, "type") == "tool_use":
                subject = first_text(at(block, "input"), "command", "file_path", "pattern", "url", "query")
                text = f"{text_at(block, 'name')} {subject}"
                await self.observe(Activity(one_line(self.failures.masked(text), 200)))

    async def _reply(self, event: JsonObject) -> None:
        reply: JsonObject = {"subtype": "error", "error": "Not supported."}
        if text_at(event, "request", "subtype") == "can_use_tool":
            arguments = object_at(event, "request", "input")
            refusal = await self.turn.permit(command) if (command := text_at(arguments, "command")) else ""
            allowed = {"behavior": "allow", "updatedInput": arguments}
            reply = {"subtype": "success", "response": {"behavior": "deny", "message": refusal} if refusal else allowed}
        self.stream.send({"type": "control_response", "response": {**reply, "request_id": event.get("request_id")}})

    def _check_retry(self, event: JsonObject) -> None:
        status = count_at(event, "error_status")
        delay = number_at(event, "retry_delay_ms") / 1000
        # The first retry after a refusal is the one with a renewed login.
        if count_at(event, "attempt") > (1 if status in (401, 403) else RETRIES) or delay > MAX_DELAY:
            stated = believable(time.time() + delay, time.time()) if delay > MAX_DELAY else None
            detail = f"HTTP {status}: {text_at(event, 'error')}" if status else "connection error"
            raise self.failures.classify(detail, status, self.resets_at or stated)

    async def _conclude(self, result: JsonObject) -> str:
        await self.meter.settle(result)
        await self.stream.finish()
        if result.get("is_error") or result.get("subtype") != "success":
            detail = text_at(result, "result") or " ".join(map(str, list_at(result, "errors")))
            detail = detail or text_at(result, "subtype")
            raise self.failures.classify(detail, count_at(result, "api_error_status"), self.resets_at)
        return text_at(result, "result")


def _request(turn: Turn) -> JsonObject:
    pictures = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data.decode()}}
        for data in (base64.b64encode(picture.png) for picture in turn.pictures)
    ]
    return {"type": "user", "message": {"role": "user", "content": [*pictures, {"type": "text", "text": turn.prompt}]}}
