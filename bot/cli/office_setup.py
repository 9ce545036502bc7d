"""The parts of `ralphbot setup` for office work. Each has its questions and a test of the answers."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryFile

from bot.cli.mail_providers import MICROSOFT_IMAP, provider_of
from bot.cli.questions import agrees, ask, ask_secret
from bot.settings import Settings, actions
from bot.settings.files import settings_from
from bot.settings.vault import seems_unmounted
from bot.settings.zones import EXAMPLES, zone_named
from core.actions.mail.account import parse_address
from core.errors import UserError
from core.zones import now_in

Values = Mapping[str, str]
NONE = "-"


@dataclass(frozen=True)
class SetupPart:
    """One thing to set up. `ask` gets the present values, and `test` says what works or raises UserError."""

    summary: str
    ask: Callable[[Values], dict[str, str]]
    test: Callable[[Settings], str]


def ask_and_test(part: SetupPart, known: Values, home: Path) -> dict[str, str]:
    """The answers to save, or none if the user gives up. A second try starts from the answers of the first."""
    answers: dict[str, str] = {}
    known = {**known, "RALPH_HOME": str(home)}
    while True:
        answers = part.ask({name: value for name, value in {**known, **answers}.items() if value})
        try:
            print(part.test(settings_from({**answers, "RALPH_HOME": str(home)})))
            return answers
        except UserError as failure:
            print(f"That did not work. {failure}")
        if not agrees("Try again?"):
            return answers if agrees("Save it all the same?", default="n") else {}


def _setting(
    known: Values,
    name: str,
    question: str,
    default: str | None = None,
    *,
    read: Callable[[str], str] | None = None,
) -> dict[str, str]:
    """Asks for one setting until Settings, or else `read`, takes it. A default of "" makes it optional."""
    present = known.get(name, default)
    if default == "":
        question += f" ({NONE} for none)" if present else " (Enter for none)"
    while True:
        answer = ask(question, ".+", present)
        if default == "" and answer in ("", NONE):
            return {name: ""}
        try:
            if read:
                return {name: read(answer)}
            settings_from({name: answer})
            return {name: answer}
        except UserError as mistake:
            print(mistake)


def _secret(known: Values, name: str, question: str) -> dict[str, str]:
    return {name: ask_secret(question, ".+", "keep the present one" if name in known else None) or known[name]}


def _ask_vault(known: Values) -> dict[str, str]:
    print("The vault is a folder of your notes, in which a file in Needs_Action is a task. Obsidian can open it.")
    return _setting(
        known, "RALPH_VAULT", "Its folder", "~/Vault", read=partial(_vault_folder, Path(known["RALPH_HOME"]))
    )


def _vault_folder(home: Path, answer: str) -> str:
    from bot.vault.folders import Folders

    try:
        # A folder that is dragged into a terminal comes in quotes, or with its spaces escaped.
        root = Path(answer.strip("'\"").replace("\\ ", " ")).expanduser().resolve()
        if seems_unmounted(home, root):
            print(f"The vault {root} is empty or gone, so its drive may not be mounted.")
            if not agrees("Begin a new vault there?", default="n"):
                raise UserError("Mount it and answer again, or name another folder.")
        elif not root.exists() and not agrees(f"{root} does not exist. Create it?"):
            raise UserError("Name another folder, or press Ctrl-C to leave.")
        Folders(root).create()
        TemporaryFile(dir=root).close()
    except (OSError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(f"{answer} cannot be the vault ({cause}). Name another folder.") from None
    return str(root)


def _test_vault(settings: Settings) -> str:
    return f"The vault is ready. Put a task in {settings.vault}/Needs_Action."


def _ask_mail(known: Values) -> dict[str, str]:
    answers = _setting(known, "RALPH_MAIL_ADDRESS", "Your address, such as Ann Lee <ann@example.com>")
    address = parse_address(answers["RALPH_MAIL_ADDRESS"])
    if address.addr_spec.lower() not in re.split(r"[<>\s]", known.get("RALPH_MAIL_ADDRESS", "").lower()):
        # Another mailbox's servers and password are no defaults for this one.
        known = {}
    provider = provider_of(address.domain)
    if provider.advice and "RALPH_IMAP_SERVER" not in known:
        print(provider.advice)
    for name, question, guess in (
        ("RALPH_IMAP_SERVER", "The IMAP server, for reading", provider.imap),
        ("RALPH_SMTP_SERVER", "The SMTP server, for sending", provider.smtp),
    ):
        answers |= _setting({name: guess, **known}, name, question, "", read=_mail_server(name, address.addr_spec))
    answers |= _setting(known, "RALPH_MAIL_USER", "The login, if it is not the address", "")
    if MICROSOFT_IMAP not in answers["RALPH_IMAP_SERVER"].lower() and "RALPH_MAIL_CLIENT_ID" not in known:
        return answers | {"RALPH_MAIL_CLIENT_ID": ""} | _secret(known, "RALPH_MAIL_PASSWORD", "The password")
    print("Microsoft takes no password. Register an application, as docs/mail.md says under Outlook.")
    answers |= _setting(known, "RALPH_MAIL_CLIENT_ID", "The application's client id")
    authority = {name: known[name] for name in ["RALPH_MAIL_AUTHORITY"] if name in known}
    return answers | authority | {"RALPH_MAIL_PASSWORD": ""}


def _mail_server(name: str, address: str) -> Callable[[str], str]:
    def checked(answer: str) -> str:
        settings_from({name: answer, "RALPH_MAIL_ADDRESS": address})
        return answer

    return checked


def _test_mail(settings: Settings) -> str:
    from core.actions.mail.handlers import try_servers

    if not (account := settings.mail_account()):
        return "With no server, mail is off."
    if account.oauth:
        account.oauth.log_in(print)
    return f"Logged in, and sent nothing: {asyncio.run(try_servers(account))}."


def _ask_timezone(known: Values) -> dict[str, str]:
    return _setting(known, "RALPH_TIMEZONE", f"Your time zone, such as {EXAMPLES}", read=zone_named)


def _test_timezone(settings: Settings) -> str:
    return f"In {settings.timezone} it is now {now_in(settings.timezone):%A %H:%M}."


def _ask_business(known: Values) -> dict[str, str]:
    answers = _setting(known, "RALPH_BUSINESS_NAME", "The name of your business")
    present = known.get("RALPH_BUSINESS_ADDRESS", "")
    keep = f" Enter alone keeps this one:\n{present}" if present else ""
    print(f"Its address, line by line. An empty line ends it.{keep}")
    lines = takewhile(bool, (ask(f"Line {number}", ".+", "") for number in count(1)))
    answers["RALPH_BUSINESS_ADDRESS"] = "\n".join(lines) or present
    answers |= _setting(known, "RALPH_BUSINESS_TAX_ID", "Its VAT or tax number", "")
    currency = ask("The code of your invoices' currency", "[a-z]{3}", known.get("RALPH_CURRENCY", "EUR"))
    return answers | {"RALPH_CURRENCY": currency.upper()}


def _test_business(settings: Settings) -> str:
    heading = filter(None, [settings.business_name, settings.business_address, settings.business_tax_id])
    return "\n".join([f"Invoices will be in {settings.currency}, from:", *heading])


def _ask_bank(known: Values) -> dict[str, str]:
    print("Invoices name this account. A payment is a file that you upload to your bank: the bot has no access to it.")
    limit = str(Settings.model_fields["payment_limit"].default)
    return (
        _setting(known, "RALPH_BUSINESS_NAME", "The name of your business, as the account's holder")
        | _setting(known, "RALPH_IBAN", "The IBAN")
        | _setting(known, "RALPH_BIC", "The BIC", "")
        | _setting(known, "RALPH_PAYMENT_LIMIT", "The most that one payment may be, in euros", limit)
    )


def _ask_mastodon(known: Values) -> dict[str, str]:
    answers = _setting(known, "MASTODON_URL", "Your server, such as mastodon.social", read=_mastodon_server)
    print(
        f"At {answers['MASTODON_URL']}/settings/applications, make an application with the scopes profile and "
        "write:statuses, and copy its access token."
    )
    is_same_server = answers["MASTODON_URL"] == known.get("MASTODON_URL", "").rstrip("/")
    return answers | _secret(known if is_same_server else {}, "MASTODON_TOKEN", "The access token")


def _mastodon_server(answer: str) -> str:
    """The server's address, also from an account's name or from the address of its profile."""
    server = answer.partition("/@")[0].rpartition("@")[2]
    if not (url := settings_from({"MASTODON_URL": server}).mastodon_url):
        raise UserError("That names no server.")
    return url


def _ask_bluesky(known: Values) -> dict[str, str]:
    answers = _setting(known, "BLUESKY_HANDLE", "Your handle, such as bakery.bsky.social")
    answers |= _setting(known, "BLUESKY_URL", "Your account's server", Settings.model_fields["bluesky_url"].default)
    print("Make an app password at https://bsky.app/settings/app-passwords.")
    return answers | _secret(known, "BLUESKY_APP_PASSWORD", "The app password")


def _test_account(name: str) -> Callable[[Settings], str]:
    def test(settings: Settings) -> str:
        return f"That works: {asyncio.run(actions.accounts(settings)[name].check())}."

    return test


PARTS = {
    "vault": SetupPart("a folder of notes and tasks", _ask_vault, _test_vault),
    "mail": SetupPart("reading and sending mail", _ask_mail, _test_mail),
    "timezone": SetupPart("your time zone", _ask_timezone, _test_timezone),
    "business": SetupPart("your details on invoices", _ask_business, _test_business),
    "bank": SetupPart("your IBAN, for invoices and payments", _ask_bank, _test_account("bank")),
    "mastodon": SetupPart("posting on Mastodon", _ask_mastodon, _test_account("mastodon")),
    "bluesky": SetupPart("posting on Bluesky", _ask_bluesky, _test_account("bluesky")),
}
