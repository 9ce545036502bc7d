"""Builds the actions from the settings. An action that is not set up is not offered."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NoReturn

from bot.settings import Settings
from bot.settings.vault import VaultMissing, require_vault
from core.actions.declared import CommandAction, Declared, McpSettings, read_declared
from core.actions.handler import ActionContext, ActionHandler, Args
from core.actions.invoices.handlers import DraftInvoice, FinaliseInvoice, ListInvoices
from core.actions.invoices.parties import Business
from core.actions.invoices.register import InvoiceRegister
from core.actions.invoices.summary import InvoiceSummary
from core.actions.mail.account import Contacts
from core.actions.mcp import McpSource
from core.actions.topics import Topic
from core.actions.vault_files import DeleteFile, MoveFile, SaveNote, VaultPaths
from core.agents.builtin.config import VARIABLES
from core.errors import UserError
from core.sandbox.process import ProcessSupervisor
from core.sandbox.shell import Shell

if TYPE_CHECKING:
    from core.actions.payments.action import PreparePayment
    from core.actions.posts.bluesky import PostToBluesky
    from core.actions.posts.mastodon import PostToMastodon

    _AccountAction = PreparePayment | PostToMastodon | PostToBluesky

_PRIVATE_VARIABLES = (
    "RALPH_",
    "TELEGRAM_BOT_TOKEN",
    "GITHUB_TOKEN",
    "GITEA_TOKEN",
    "BRAVE_API_KEY",
    "CLAUDE_CODE_",
    *VARIABLES,
)


def declared_actions(settings: Settings) -> Declared:
    """Reads actions.toml. It is read on every call, so that an edit needs no restart."""
    return read_declared(settings.home / "actions.toml", _variables(settings))


def _variables(settings: Settings) -> dict[str, str]:
    """The operator's variables, and the path of the bot's own Python, which has the `mcp` package."""
    return {"RALPHBOT_PYTHON": sys.executable, **settings.variables}


def _operators_shell(settings: Settings) -> Shell:
    """A shell for the operator's commands: outside the sandbox, in a folder that no agent can write."""
    env = {name: value for name, value in _variables(settings).items() if not name.startswith(_PRIVATE_VARIABLES)}
    return Shell(settings.home, settings.home / "scratch" / "actions", True, ProcessSupervisor(settings.home), env)


def invoice_register(settings: Settings) -> InvoiceRegister:
    return InvoiceRegister(settings.home / "invoices.db", (settings.vault or settings.home) / "Invoices" / "Final")


def unpaid_invoices(settings: Settings) -> list[InvoiceSummary]:
    """The final invoices that are not marked as paid, by their due day. It reads a database, so use a thread."""
    return [invoice for invoice in invoice_register(settings).summaries() if not invoice.paid]


def _invoice_handlers(settings: Settings, register: InvoiceRegister) -> list[ActionHandler]:
    drafts = register.folder.with_name("Drafts")
    business = Business(
        name=settings.business_name,
        address=settings.business_address,
        tax_id=settings.business_tax_id,
        currency=settings.currency,
        iban=settings.iban,
        bic=settings.bic,
    )
    return [
        DraftInvoice(drafts, register, business),
        FinaliseInvoice(drafts, register),
        ListInvoices(drafts, register, business),
    ]


def _built_in(settings: Settings) -> list[ActionHandler]:
    register = invoice_register(settings)
    handlers = _invoice_handlers(settings, register)
    if settings.vault:
        from core.actions.payments.action import TRANSFERS

        reserved = (register.folder, settings.vault / TRANSFERS, settings.home, settings.workspace, settings.env_file)
        vault = VaultPaths(settings.vault, filter(None, reserved))
        handlers += [SaveNote(vault), MoveFile(vault), DeleteFile(vault)]
    return handlers


@dataclass(frozen=True)
class _Refused:
    """An action that cannot run for now, and tells the agent why."""

    name: str
    description: str
    topic: Topic | None
    reason: str

    async def assess(self, args: Args, context: ActionContext) -> NoReturn:
        raise UserError(self.reason)

    perform = assess


def _unless_vault_is_missing(settings: Settings, handlers: list[ActionHandler]) -> list[ActionHandler]:
    """Refuses these actions while the vault is not there, since their files would begin a new one."""
    try:
        if settings.vault:
            require_vault(settings.home, settings.vault)
    except VaultMissing as error:
        return [_Refused(one.name, one.description, getattr(one, "topic", None), str(error)) for one in handlers]
    return handlers


def accounts(settings: Settings) -> "dict[str, _AccountAction]":
    """The action of each account that is set up, by the account's name in `ralphbot setup` and `doctor`."""
    found: dict[str, _AccountAction] = {}
    if settings.iban:
        from core.actions.payments.action import PreparePayment
        from core.actions.payments.sepa import Payer

        payer = Payer(settings.business_name, settings.iban, settings.bic)
        found["bank"] = PreparePayment(payer, settings.payment_limit, settings.home, settings.vault)
    if settings.mastodon_url and (token := settings.mastodon_token):
        from core.actions.posts.mastodon import PostToMastodon

        found["mastodon"] = PostToMastodon(settings.mastodon_url, token.get_secret_value())
    if settings.bluesky_handle and (password := settings.bluesky_password):
        from core.actions.posts.bluesky import PostToBluesky

        found["bluesky"] = PostToBluesky(settings.bluesky_url, settings.bluesky_handle, password.get_secret_value())
    return found


def _mail_handlers(settings: Settings) -> list[ActionHandler]:
    if not (account := settings.mail_account()):
        return []
    from core.actions.mail.handlers import mail_handlers

    return mail_handlers(account, Contacts(settings.mail_contacts, settings.home / "contacts.txt"))


class ActionRegistry:
    """Lists the actions that are available now: built-in, declared in actions.toml, from MCP servers, and mail."""

    def __init__(self, settings: Settings, more: Sequence[ActionHandler] = ()) -> None:
        self._settings = settings
        self._more = more
        self._shell = _operators_shell(settings)
        self._sources: dict[str, McpSource] = {}

    async def __call__(self) -> list[ActionHandler]:
        declared = declared_actions(self._settings)
        handlers = [*_built_in(self._settings), *accounts(self._settings).values()]
        handlers = _unless_vault_is_missing(self._settings, handlers)
        handlers += self._more
        handlers += [CommandAction(name, command, self._shell) for name, command in declared.actions.items()]
        handlers += chain(*await asyncio.gather(*(source.handlers() for source in self._sources_of(declared.mcp))))
        handlers += _mail_handlers(self._settings)
        return handlers

    async def checked(self) -> list[str]:
        """The names of the actions in actions.toml, after checking that every server has the tools that are named."""
        declared = declared_actions(self._settings)
        names = list(declared.actions)
        for source in self._sources_of(declared.mcp):
            handlers = await source.listed()
            if unknown := {*source.server.safe, *(source.server.tools or ())} - {handler.tool for handler in handlers}:
                raise UserError(f"mcp.{source.name} offers no tool {min(unknown)}: mend that name in actions.toml.")
            names += [handler.name for handler in handlers]
        return names

    def _sources_of(self, servers: Mapping[str, McpSettings]) -> list[McpSource]:
        for name, server in servers.items():
            if name not in self._sources or self._sources[name].server != server:
                self._sources[name] = McpSource(name, server, self._shell)
        return [self._sources[name] for name, server in servers.items() if not server.disabled]
