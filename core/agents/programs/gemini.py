"""Gemini CLI, on its JSON stream. Its retries and the status of a failed request show only on standard error."""

import json
import re
from dataclasses import dataclass, replace

from dotenv import dotenv_values

from core.agents.programs.failures import Failure, Failures, status_in
from core.agents.programs.home import LoginFile, ProgramHome, read_settings
from core.agents.programs.hook import asking_hook
from core.agents.programs.program import Program, ProgramAgent
from core.agents.programs.stream import Event, Stream, at, count_at, object_at, text_at
from core.agents.programs.usage import LogMeter, Tokens, UsageEntry
from core.agents.protocol import Activity, AgentCrashed, Observer, Turn
from core.text import one_line

# It would retry for minutes. The engine waits better, but then the turn starts over.
RETRIES = 1
NOT_LOGGED_IN = 41
_SUBSCRIPTION = "oauth-personal"
_LOGS = ".gemini/tmp/*/chats/*.jsonl"
_RETRY = re.compile(r"Attempt (\d{1,3}) failed\b.*")
_REPORT = "Error when talking to Gemini API"
_ENV = {
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_SANDBOX": "false",
    "GEMINI_TELEMETRY_ENABLED": "false",
    "NO_BROWSER": "true",
}
_OURS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "advanced": {"ignoreLocalEnv": True},
    # It would take `@pytest` in a prompt for any file with that word in its name, and rewrite the prompt.
    "context": {"fileFiltering": {"enableRecursiveFileSearch": False}},
}


def _users(name: str) -> LoginFile:
    return LoginFile(".", f".gemini/{name}", "GEMINI_CLI_HOME")


class GeminiAgent(ProgramAgent):
    program = Program(
        title="Gemini CLI",
        executable="gemini",
        package="@google/gemini-cli",
        prefixes=(
            *("GEMINI_", "GOOGLE_GEMINI_", "GOOGLE_GENAI_", "GOOGLE_VERTEX_"),
            *("GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
        ),
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        logins=(_users("oauth_creds.json"), _users("google_accounts.json"), _users("gemini-credentials.json")),
        log_in="Set GEMINI_API_KEY, or run `gemini` and sign in.",
    )
    sees_pictures = True
    asks_permission = True

    async def run(self, turn: Turn, observe: Observer) -> str:
        async with self.home(turn) as home, asking_hook(turn) as hook:
            env, way_in = self._configure(home, hook)
            failures = replace(self.failures(home), variables=env)
            meter = LogMeter(home, _LOGS, _log_entry, observe, estimate=way_in == _SUBSCRIPTION)
            arguments = ["--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"]
            arguments += [f"--include-directories={picture.path.parent}" for picture in turn.pictures]
            # Its way to attach a file, `@path`, silently drops a picture from the scratch folder.
            pictures = [f"First look at {picture.path} with read_file." for picture in turn.pictures]
            async with self.start(turn, arguments, env) as stream:
                stream.end_input("\n".join([turn.prompt, *pictures]))
                return await _Session(stream, observe, meter, failures).answer()

    def _configure(self, home: ProgramHome, hook: str) -> tuple[dict[str, str], str]:
        """Of the user's settings, the model and the way to log in are carried over."""
        theirs = read_settings(_users("settings.json").original(self.settings))
        kept = dotenv_values(_users(".env").original(self.settings), interpolate=False)
        env = {name: value for name, value in kept.items() if value and name.startswith(self.program.prefixes)}
        env |= {**self.variables, **_ENV, "GEMINI_CLI_HOME": str(home.path)}
        way_in = _way_in(text_at(theirs, "security", "auth", "selectedType"), env, home)
        settings = {**_OURS, "model": object_at(theirs, "model"), "security": {"auth": {"selectedType": way_in}}}
        settings["hooks"] = {
            "BeforeTool": [{"matcher": "run_shell_command", "hooks": [{"type": "command", "command": hook}]}]
        }
        home.write(".gemini/settings.json", json.dumps(settings))
        return env, way_in


def _way_in(chosen: str, env: Event, home: ProgramHome) -> str:
    if chosen and (chosen != _SUBSCRIPTION or home.logins):
        return chosen
    if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return _SUBSCRIPTION if home.logins and not env.get("GEMINI_API_KEY") else "gemini-api-key"


@dataclass
class _Session:
    stream: Stream
    observe: Observer
    meter: LogMeter
    failures: Failures
    model: str = ""
    complaint: str = ""

    async def answer(self) -> str:
        said: list[str] = []
        async for event in self.stream:
            match event.get("type"):
                case "init":
                    self.model = text_at(event, "model")
                case "message" if event.get("role") == "assistant":
                    said.append(text_at(event, "content"))
                case "tool_use":
                    said.clear()
                    await self.meter.catch_up()
                    await self.observe(Activity(one_line(self.failures.masked(_doing(event)), 200)))
                case "tool_result":
                    await self.meter.catch_up()
                case "error":
                    self.complaint = text_at(event, "message")
                case "stderr" if (retry := _RETRY.match(text_at(event, "text"))) and int(retry[1]) > RETRIES:
                    raise self._outage(retry[0])
                case "result":
                    await self._conclude(event)
                    return "".join(said)
        if self.stream.exit_code == NOT_LOGGED_IN:
            raise self.failures.by_remedy(self.stream.stderr[-300:], 401)
        raise self.failures.without_result(self.stream)

    def _outage(self, line: str) -> Failure:
        """What it retries is something that passes, whatever the words."""
        # The delay at the end is its own, not one that the service named.
        line = re.sub(r"Retrying (with backoff|after \d+ms)\.\.\.", "", line)
        failure = self.failures.by_remedy(line)
        return self.failures.by_remedy(line, 503) if isinstance(failure, AgentCrashed) else failure

    async def _conclude(self, result: Event) -> None:
        await self.stream.finish()
        stats = at(result, "stats")
        models = object_at(stats, "models")
        busiest = max(models, key=lambda name: count_at(models, name, "input_tokens"), default=self.model)
        read, written = count_at(stats, "input_tokens"), count_at(stats, "output_tokens")
        with_thoughts = max(written, count_at(stats, "total_tokens") - read)
        await self.meter.settle(Tokens(read, with_thoughts, count_at(stats, "cached")), busiest)
        if result.get("status") != "success":
            _, reported, report = self.stream.stderr.rpartition(_REPORT)
            said = text_at(result, "error", "message") or self.complaint
            raise self.failures.by_remedy(said, status_in(report) if reported else 0)


def _doing(event: Event) -> str:
    about = (text_at(event, "parameters", name) for name in ("command", "file_path", "pattern", "dir_path", "query"))
    tool = text_at(event, "tool_name").replace("run_shell_command", "run").replace("_", " ").capitalize()
    return f"{tool} {next(filter(None, about), '')}"


def _log_entry(line: Event) -> UsageEntry:
    read, written, thought, cached = (
        count_at(line, "tokens", kind) for kind in ("input", "output", "thoughts", "cached")
    )
    return UsageEntry(text_at(line, "id"), text_at(line, "model"), Tokens(read, written + thought, cached))
