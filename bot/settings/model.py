"""Every setting. Each is listed in .env.example too."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, get_args

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from bot.settings.values import (
    SIZE,
    Address,
    AgentName,
    AnyCase,
    Dollars,
    Folder,
    Seconds,
    Size,
    UserIds,
    host_and_port,
    listed,
    named_paths,
    setup_variable,
    whole_address,
)
from core.actions.mail.account import Account, MailServer, parse_address, parse_addresses
from core.agents.builtin.config import VARIABLES, BuiltinConfig, ToolCalls
from core.projects.github import API_URL, GitHub
from core.sandbox.limits import ResourceLimits

_FORM = "a host or host:port, with tls://, starttls:// or plain:// before it if need be"


def _server(tls_port: int, other_port: int) -> BeforeValidator:
    return BeforeValidator(
        lambda value: (
            MailServer.parse(value, tls_port=tls_port, other_port=other_port) if isinstance(value, str) else value
        )
    )


class MailSettings(BaseModel, defer_build=True):
    imap_server: Annotated[MailServer | None, _server(993, 143)] = Field(
        default=None, alias="RALPH_IMAP_SERVER", description=_FORM
    )
    smtp_server: Annotated[MailServer | None, _server(465, 587)] = Field(
        default=None, alias="RALPH_SMTP_SERVER", description=_FORM
    )
    mail_address: str = Field(
        default="", alias="RALPH_MAIL_ADDRESS", description="the account's address, such as Ann Lee <ann@example.com>"
    )
    mail_user: str = Field(default="", alias="RALPH_MAIL_USER")
    mail_password: SecretStr | None = Field(default=None, alias="RALPH_MAIL_PASSWORD")
    mail_contacts: Annotated[tuple[str, ...], BeforeValidator(parse_addresses)] = Field(
        default=(), alias="RALPH_MAIL_CONTACTS", description="mail addresses with commas"
    )

    @field_validator("mail_address")
    @classmethod
    def _goes_with_a_server(cls, address: str, given: ValidationInfo) -> str:
        if address or given.data.get("imap_server") or given.data.get("smtp_server"):
            parse_address(address)
        return address

    def mail_account(self) -> Account | None:
        if not (self.imap_server or self.smtp_server):
            return None
        user = self.mail_user or parse_address(self.mail_address).addr_spec
        password = self.mail_password.get_secret_value() if self.mail_password else ""
        return Account(self.mail_address, user, password, self.imap_server, self.smtp_server)


class Settings(MailSettings):
    """A field's alias is its variable, and its description ends the sentence "NAME must be ..."."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, validate_default=True, hide_input_in_errors=True)

    telegram_bot_token: SecretStr | None = Field(default=None, alias="TELEGRAM_BOT_TOKEN")
    telegram_api_url: Address = Field(
        default="https://api.telegram.org", alias="TELEGRAM_API_URL", description="an http:// or https:// address"
    )
    webhook_url: Annotated[str, AfterValidator(whole_address)] | None = Field(
        default=None, alias="RALPH_WEBHOOK_URL", description="an address such as https://bot.example.com/telegram"
    )
    webhook_listen: Annotated[tuple[str, int], BeforeValidator(host_and_port)] = Field(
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
    agent_turns: Annotated[Literal["all"], AnyCase] | None = Field(
        default=None, alias="RALPH_AGENT_TURNS", description="all, or unset"
    )
    agent_env: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(default=(), alias="RALPH_AGENT_ENV")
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
    projects: Annotated[Mapping[str, Path], BeforeValidator(named_paths)] = Field(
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
    max_memory: Size | None = Field(default=None, alias="RALPH_MAX_MEMORY", description=SIZE)
    max_processes: NonNegativeInt = Field(
        default=1000, alias="RALPH_MAX_PROCESSES", description="a whole number; 0 for no limit"
    )
    max_output: Size = Field(default=ByteSize(10**9), alias="RALPH_MAX_OUTPUT", description=SIZE)
    keep_days: NonNegativeInt = Field(
        default=30, le=36_500, alias="RALPH_KEEP_DAYS", description="a whole number of days; 0 for ever"
    )
    log_format: Annotated[Literal["text", "json"], AnyCase] = Field(
        default="text", alias="RALPH_LOG_FORMAT", description="text or json"
    )
    health_listen: Annotated[tuple[str, int], BeforeValidator(host_and_port)] | None = Field(
        default=None, alias="RALPH_HEALTH_LISTEN", description="a port, or host:port"
    )

    env_file: Path | None = None
    variables: Mapping[str, str] = Field(default_factory=dict, repr=False)
    """The environment merged with the files. The providers' keys are looked up here."""

    def setup_of(self, project: str) -> str:
        return self.variables.get(setup_variable(project), "")

    def caps(self) -> ResourceLimits:
        most_of_the_machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 4 // 5
        memory = most_of_the_machine if self.max_memory is None else self.max_memory
        return ResourceLimits(memory, self.max_processes, self.max_output)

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
