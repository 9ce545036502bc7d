"""Claude Code, on its JSON stream in both directions. It asks before every tool that can do harm."""

import base64
import json
import time
from dataclasses import dataclass

from core.agents.programs.claude_usage import Meter
from core.agents.programs.failures import Failures
from core.agents.programs.home import Login
from core.agents.programs.program import Program, ProgramAgent
from core.agents.programs.resets import believable
from core.agents.programs.stream import Event, Stream, count_at, list_at, number_at, object_at, text_at
from core.agents.protocol import Activity, Observer, Turn
from core.text import one_line

# Claude Code would retry for minutes, unseen. The engine waits better, but then the turn starts over.
RETRIES = 3
LONGEST_DELAY = 30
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


class ClaudeAgent(ProgramAgent):
    program = Program(
        title="Claude Code",
        executable="claude",
        package="@anthropic-ai/claude-code",
        prefixes=("ANTHROPIC_", "CLAUDE_CODE_"),
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"),
        logins=(Login(".claude", ".credentials.json", "CLAUDE_CONFIG_DIR"),),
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
                meter = Meter(observe, estimate=not self.has_key)
                return await _Session(turn, stream, observe, meter, self.failures(home)).answer()


@dataclass
class _Session:
    turn: Turn
    stream: Stream
    observe: Observer
    meter: Meter
    failures: Failures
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
                    self._judge_retry(event)
                case "system" if event.get("status") == "requesting":
                    await self.observe(Activity("Thinking"))
                case "result":
                    return await self._conclude(event)
        raise self.failures.without_result(self.stream)

    async def _show(self, event: Event) -> None:
        for block in list_at(event, "message", "content"):
            if text_at(block, "type") == "tool_use":
                about = (text_at(block, "input", name) for name in ("command", "file_path", "pattern", "url", "query"))
                text = f"{text_at(block, 'name')} {next(filter(None, about), '')}"
                await self.observe(Activity(one_line(self.failures.masked(text), 200)))

    async def _reply(self, event: Event) -> None:
        reply: Event = {"subtype": "error", "error": "Not supported."}
        if text_at(event, "request", "subtype") == "can_use_tool":
            arguments = object_at(event, "request", "input")
            refusal = await self.turn.permit(command) if (command := text_at(arguments, "command")) else ""
            allowed = {"behavior": "allow", "updatedInput": arguments}
            reply = {"subtype": "success", "response": {"behavior": "deny", "message": refusal} if refusal else allowed}
        self.stream.send({"type": "control_response", "response": {**reply, "request_id": event.get("request_id")}})

    def _judge_retry(self, event: Event) -> None:
        status, delay = count_at(event, "error_status"), number_at(event, "retry_delay_ms") / 1000
        # The first retry after a refusal is the one with a renewed login.
        if count_at(event, "attempt") > (1 if status in (401, 403) else RETRIES) or delay > LONGEST_DELAY:
            stated = believable(time.time() + delay, time.time()) if delay > LONGEST_DELAY else None
            said = f"HTTP {status}: {text_at(event, 'error')}" if status else "connection error"
            raise self.failures.by_remedy(said, status, self.resets_at or stated)

    async def _conclude(self, result: Event) -> str:
        await self.meter.settle(result)
        await self.stream.finish()
        if result.get("is_error") or result.get("subtype") != "success":
            said = text_at(result, "result") or " ".join(map(str, list_at(result, "errors")))
            said = said or text_at(result, "subtype")
            raise self.failures.by_remedy(said, count_at(result, "api_error_status"), self.resets_at)
        return text_at(result, "result")


def _request(turn: Turn) -> Event:
    pictures = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data.decode()}}
        for data in (base64.b64encode(picture.png) for picture in turn.pictures)
    ]
    return {"type": "user", "message": {"role": "user", "content": [*pictures, {"type": "text", "text": turn.prompt}]}}
