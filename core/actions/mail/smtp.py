"""Handing a mail to the SMTP server: for all of its recipients, or for none."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiosmtplib import SMTP, SMTPAuthenticationError, SMTPException, SMTPResponseException

from core.actions.deed import InDoubt
from core.actions.mail.account import PATIENCE_SECONDS, Account, parse_address
from core.errors import UserError

DATA_SECONDS = 600


@asynccontextmanager
async def connected(account: Account) -> AsyncIterator[SMTP]:
    server = account.smtp
    assert server
    client = SMTP(
        hostname=server.host,
        port=server.port,
        use_tls=server.security == "tls",
        start_tls=server.security == "starttls",
        local_hostname="[127.0.0.1]",  # The machine's name would show in every mail.
        timeout=PATIENCE_SECONDS,
    )
    try:
        await client.connect()
        if account.password:
            await client.login(account.user, account.password)
        yield client
    except SMTPAuthenticationError:
        raise account.login_refused(server) from None
    except (SMTPException, OSError) as error:
        raise account.unreachable(server, "RALPH_SMTP_SERVER", error) from None
    finally:
        client.close()


async def submit(account: Account, recipients: Sequence[str], message: bytes) -> None:
    async with connected(account) as client:
        try:
            await client.mail(parse_address(account.sender).addr_spec)
            for recipient in recipients:
                await client.rcpt(recipient)
            await _hand_over(client, message)
        except SMTPResponseException as refusal:
            what = getattr(refusal, "recipient", "the mail")
            words = f"{refusal.code} {account.words_of(refusal.message)}"
            raise UserError(f"Nothing was sent: the server refused {what} ({words}).") from None


async def _hand_over(client: SMTP, message: bytes) -> None:
    try:
        await client.data(message, timeout=DATA_SECONDS)
    except (SMTPException, OSError) as error:
        if isinstance(error, SMTPResponseException) and error.code >= 400:
            raise
        raise InDoubt("The mail server broke off after it was handed the mail, and may have sent it.") from None
