"""Settings: from the environment, then the file named by --env-file, then .env in RALPH_HOME.

A .env in the current directory is never read: it belongs to a project, and an agent may have written it.
"""

import codecs
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from dotenv.parser import parse_stream
from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
)

from bot.durations import parse_duration
from bot.mail_settings import MailSettings
from core.agents.builtin.config import VARIABLES, BuiltinConfig, ToolCalls
from core.errors import UserError
from core.projects.github import API_URL, GitHub
from core.workspace.caps import Caps

_FOLDERS = ("RALPH_HOME", "RALPH_WORKSPACE", "RALPH_VAULT")
_SIZE = "a size of 1MB or more, such as 500MB or 4GB; 0 for no limit"
PROJECT_NAME = "up to 60 letters, digits, dots and dashes, other than add and none"


def is_project_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]{0,59}", name)) and name.lower() not in ("add", "none")


def _folder(path: Path) -> Path:
    try:
        folder = path.expanduser().resolve()
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
    except (OSError, RuntimeError) as error:
        raise ValueError("out of reach") from error
    if not nearest.is_dir():
        raise ValueError("a file is in the way")
    return folder


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
        raise ValueError("not a web address")
    return url.rstrip("/")


def _whole_address(url: str) -> str:
    """With its last slash, without which a proxy may answer by a redirect."""
    _address(url)
    return url


def _host_and_port(value: object) -> object:
    """A port alone is on loopback."""
    if not isinstance(value, str):
        return value
    parts = urlsplit(f"//127.0.0.1:{value}" if value.isdecimal() else f"//{value}")
    if not (parts.hostname and parts.port) or parts.path:
        raise ValueError("not a host and a port")
    return parts.hostname.encode("idna").decode(), parts.port


def _seconds(value: object) -> object:
    try:
        return parse_duration(value) if isinstance(value, str) else value
    except UserError as error:
        raise ValueError("not a duration") from error


def _size(size: int) -> int:
    if 0 < size < 1_000_000:
        raise ValueError("the unit is missing")
    return int(size)


def _listed(value: object) -> object:
    return tuple(dict.fromkeys(value.replace(",", " ").split())) if isinstance(value, str) else value


def _named_paths(value: object) -> object:
    if not isinstance(value, str):
        return value
    entries = [entry.partition("=") for entry in value.split(",") if entry.strip()]
    paths = {name.strip(): path.strip() for name, _, path in entries}
    if len({name.lower() for name in paths}) < len(entries) or not all(map(is_project_name, paths)):
        raise ValueError("a name is unfit or repeated")
    if not all(paths.values()):
        raise ValueError("a path is missing")
    return {name: Path(os.path.expanduser(path)).absolute() for name, path in paths.items()}  # noqa: PTH111


AgentName = Literal["builtin", "claude", "codex", "gemini", "opencode", "acp", "command"]
Folder = Annotated[Path, AfterValidator(_folder)]
Address = Annotated[str, AfterValidator(_address)]
Seconds = Annotated[float, BeforeValidator(_seconds)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(lambda value: str(value).strip("$"))]
Size = Annotated[ByteSize, AfterValidator(_size)]
UserIds = Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)]
AnyCase = BeforeValidator(lambda value: str(value).lower())


class Settings(MailSettings):
    """A field's alias is its variable, and its description ends the sentence "NAME must be ..."."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, validate_default=True, hide_input_in_errors=True)

    telegram_bot_token: SecretStr | None = Field(default=None, alias="TELEGRAM_BOT_TOKEN")
    telegram_api_url: Address = Field(
        default="https://api.telegram.org", alias="TELEGRAM_API_URL", description="an http:// or https:// address"
    )
    webhook_url: Annotated[str, AfterValidator(_whole_address)] | None = Field(
        default=None, alias="RALPH_WEBHOOK_URL", description="an address such as https://bot.example.com/telegram"
    )
    webhook_listen: Annotated[tuple[str, int], BeforeValidator(_host_and_port)] = Field(
        default=("127.0.0.1", 8080), alias="RALPH_WEBHOOK_LISTEN", description="a port, or host:port"
    )
    allowed_users: UserIds = Field(
        default=(), alias="RALPH_ALLOWED_USERS", description="numeric Telegram user ids with commas, such as 1234,5678"
    )
    home: Folder = Field(
        default_factory=lambda: user_data_path("ralphbot"), alias="RALPH_HOME", description="a folder you can write in"
    )
    workspace: Folder = Field(
        default_factory=lambda: user_data_path("ralphbot-workspace"),
        alias="RALPH_WORKSPACE",
        description="a folder you can write in",
    )
    agent: Annotated[Literal["auto", AgentName], AnyCase] = Field(
        default="auto", alias="RALPH_AGENT", description=f"auto, {', '.join(get_args(AgentName))}"
    )
    fallback_agent: AgentName | None = Field(
        default=None, alias="RALPH_FALLBACK_AGENT", description=f"one of {', '.join(get_args(AgentName))}"
    )
    acp_command: str | None = Field(default=None, alias="RALPH_ACP_COMMAND", repr=False)
    agent_command: str | None = Field(default=None, alias="RALPH_AGENT_COMMAND", repr=False)
    agent_env: Annotated[tuple[str, ...], BeforeValidator(_listed)] = Field(default=(), alias="RALPH_AGENT_ENV")
    model: str | None = Field(default=None, alias="RALPH_MODEL")
    model_url: Address | None = Field(
        default=None, alias="RALPH_MODEL_URL", description="an address such as http://localhost:11434/v1"
    )
    tool_calls: Annotated[ToolCalls, AnyCase] = Field(
        default="auto", alias="RALPH_TOOL_CALLS", description="auto, native or prompted"
    )
    searxng_url: Address | None = Field(
        default=None, alias="RALPH_SEARXNG_URL", description="an address such as http://localhost:8080"
    )
    sandbox: Annotated[Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"], AnyCase] = Field(
        default="auto", alias="RALPH_SANDBOX", description="auto, bubblewrap, landlock, seatbelt or none"
    )
    network: bool = Field(default=True, alias="RALPH_NETWORK", description="on or off")
    max_parallel: PositiveInt = Field(default=4, alias="RALPH_MAX_PARALLEL", description="a whole number, 1 or more")
    turn_timeout: Seconds = Field(
        default=1800.0, alias="RALPH_TURN_TIMEOUT", description="a duration above zero, such as 90s, 30m or 1h30m"
    )
    check_timeout: Seconds = Field(
        default=900.0, alias="RALPH_CHECK_TIMEOUT", description="a duration above zero, such as 90s, 15m or 1h"
    )
    projects: Annotated[Mapping[str, Path], BeforeValidator(_named_paths)] = Field(
        default_factory=dict,
        alias="RALPH_PROJECTS",
        description="name=path pairs with commas, each with its own one-word name, such as shop=~/shop,blog=/srv/blog",
    )
    project_users: UserIds = Field(
        default=(), alias="RALPH_PROJECT_USERS", description="numeric Telegram user ids with commas, such as 1234,5678"
    )
    github_token: SecretStr | None = Field(default=None, alias="GITHUB_TOKEN")
    github_api_url: Address = Field(
        default=API_URL, alias="GITHUB_API_URL", description="an address such as https://git.example.com/api/v3"
    )
    work_timeout: Seconds = Field(
        default=8 * 3600.0, alias="RALPH_WORK_TIMEOUT", description="a duration above zero, such as 90m or 8h"
    )
    remind_after: Seconds = Field(
        default=4 * 3600.0, alias="RALPH_REMIND_AFTER", description="a duration above zero, such as 90m or 4h"
    )
    approval_timeout: Seconds = Field(
        default=72 * 3600.0, alias="RALPH_APPROVAL_TIMEOUT", description="a duration above zero, such as 12h"
    )
    action_users: UserIds = Field(
        default=(), alias="RALPH_ACTION_USERS", description="numeric Telegram user ids with commas, such as 1234,5678"
    )
    vault: Folder | None = Field(default=None, alias="RALPH_VAULT", description="a folder you can write in")
    temporal_url: str | None = Field(
        default=None,
        alias="RALPH_TEMPORAL_URL",
        pattern=r"^[^\s/]+:\d+$",
        description="host:port, such as localhost:7233",
    )
    temporal_namespace: str = Field(default="default", alias="RALPH_TEMPORAL_NAMESPACE")
    temporal_tls: bool | None = Field(default=None, alias="RALPH_TEMPORAL_TLS", description="on or off")
    temporal_api_key: SecretStr | None = Field(default=None, alias="RALPH_TEMPORAL_API_KEY")
    checkpoint_remote: str = Field(default="", alias="RALPH_CHECKPOINT_REMOTE", repr=False)
    max_idle: NonNegativeInt = Field(default=3, alias="RALPH_MAX_IDLE", description="a whole number; 0 for no limit")
    budget: Dollars = Field(default=10, alias="RALPH_BUDGET", description="US dollars, such as 10; 0 for no limit")
    daily_budget: Dollars = Field(
        default=50, alias="RALPH_DAILY_BUDGET", description="US dollars, such as 50; 0 for no limit"
    )
    sees_pictures: bool | None = Field(default=None, alias="RALPH_SEES_PICTURES", description="yes or no")
    voice_model: str | None = Field(default=None, alias="RALPH_VOICE_MODEL")
    voice_url: Address | None = Field(
        default=None, alias="RALPH_VOICE_URL", description="an address such as https://api.openai.com/v1"
    )
    voice_key: SecretStr | None = Field(default=None, alias="RALPH_VOICE_KEY")
    max_memory: Size | None = Field(default=None, alias="RALPH_MAX_MEMORY", description=_SIZE)
    max_processes: NonNegativeInt = Field(
        default=1000, alias="RALPH_MAX_PROCESSES", description="a whole number; 0 for no limit"
    )
    max_output: Size = Field(default=ByteSize(10**9), alias="RALPH_MAX_OUTPUT", description=_SIZE)
    keep_days: NonNegativeInt = Field(
        default=30, le=36_500, alias="RALPH_KEEP_DAYS", description="a whole number of days; 0 for ever"
    )
    log_format: Annotated[Literal["text", "json"], AnyCase] = Field(
        default="text", alias="RALPH_LOG_FORMAT", description="text or json"
    )
    health_listen: Annotated[tuple[str, int], BeforeValidator(_host_and_port)] | None = Field(
        default=None, alias="RALPH_HEALTH_LISTEN", description="a port, or host:port"
    )

    env_file: Path | None = None
    variables: Mapping[str, str] = Field(default_factory=dict, repr=False)
    """The environment merged with the files. The providers' keys are looked up here."""

    def setup_of(self, project: str) -> str:
        return self.variables.get("RALPH_SETUP_" + re.sub(r"\W", "_", project).upper(), "")

    def caps(self) -> Caps:
        most_of_the_machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 4 // 5
        memory = most_of_the_machine if self.max_memory is None else self.max_memory
        return Caps(memory, self.max_processes, self.max_output)

    def github(self) -> GitHub:
        return GitHub(self.github_api_url, self.github_token.get_secret_value() if self.github_token else None)

    def builtin(self) -> BuiltinConfig:
        """Unchecked, since only a loop that uses the built-in agent needs it to be whole."""
        return BuiltinConfig(
            model=self.model or "",
            url=self.model_url,
            keys={name: self.variables[name] for name in VARIABLES if name in self.variables},
            tool_calls=self.tool_calls,
            searxng_url=self.searxng_url,
            brave_key=self.variables.get("BRAVE_API_KEY"),
            mcp_file=self.home / "mcp.json",
            variables=self.variables,
        )


def load_settings(env_file: Path | None = None) -> Settings:
    sources = {"the environment": _without_blanks(os.environ)}
    if env_file is not None:
        env_file = Path(os.path.realpath(env_file))
        if not os.access(env_file, os.F_OK):
            raise UserError(f"--env-file names {env_file}, which does not exist: mend the path or run ralphbot setup.")
        sources[str(env_file)] = _variables_in(env_file)
    home_file = _validated(sources, env_file).home / ".env"
    if os.access(home_file, os.F_OK):
        in_home = _variables_in(home_file)
        in_home.pop("RALPH_HOME", None)  # The file was found through the home, so it cannot move it.
        sources.setdefault(str(home_file), in_home)
    return _validated(sources, env_file)


def read_env_text(path: Path) -> str:
    """The file's text, also as editors on Windows save it."""
    try:
        raw = path.read_bytes()
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}): settings need a file that you may read.") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8.") from None


def _variables_in(path: Path) -> dict[str, str]:
    """Values as written: `$NAME` is left for the shell that runs RALPH_AGENT_COMMAND."""
    variables = {}
    for line in parse_stream(io.StringIO(read_env_text(path), newline=None)):
        written = line.original.string
        if line.error or "\0" in written or (line.key and line.value is None):
            number = line.original.line + written[: -len(written.lstrip())].count("\n")
            raise UserError(f"Line {number} of {path} is not NAME=value: mend it, and put any quotes around it all.")
        if line.key:
            variables[line.key] = line.value or ""
    variables = _without_blanks(variables)
    for name in _FOLDERS:
        # Relative to the file, so that every command finds the same database wherever it is run.
        if name in variables and not variables[name].startswith("~"):
            variables[name] = str(path.parent / variables[name])
    if "RALPH_PROJECTS" in variables:
        relative = re.compile(r"(?:^|,)[^,=]*=\s*(?=[^/~,\s])")
        variables["RALPH_PROJECTS"] = relative.sub(lambda name: f"{name[0]}{path.parent}/", variables["RALPH_PROJECTS"])
    return variables


def _without_blanks(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value.strip() for name, value in variables.items() if value.strip()}


def _validated(sources: Mapping[str, Mapping[str, str]], env_file: Path | None) -> Settings:
    variables = {name: value for source in reversed(list(sources.values())) for name, value in source.items()}
    fields = {field.alias: field for field in Settings.model_fields.values() if field.alias}
    given = {name: variables[name] for name in fields if name in variables}
    try:
        return Settings.model_validate({**given, "env_file": env_file, "variables": variables})
    except ValidationError as error:
        failed = str(error.errors()[0]["loc"][0])
        field = fields.get(failed) or Settings.model_fields[failed]
        origin = next((place for place, source in sources.items() if field.alias in source), "the environment")
        # The value is left out: a secret pasted on the wrong line must not reach a log.
        raise UserError(f"{field.alias} must be {field.description}: set it right in {origin}.") from None
