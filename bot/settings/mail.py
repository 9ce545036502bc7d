"""The part of the settings that concerns mail."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, ValidationInfo, field_validator

from core.actions.mail.account import Account, Server, parse_address, parse_addresses


def _server(tls_port: int, other_port: int) -> BeforeValidator:
    return BeforeValidator(
        lambda value: Server.parse(value, tls_port=tls_port, other_port=other_port) if isinstance(value, str) else value
    )


_FORM = "a host or host:port, with tls://, starttls:// or plain:// before it if need be"


class MailSettings(BaseModel, defer_build=True):
    imap_server: Annotated[Server | None, _server(993, 143)] = Field(
        default=None, alias="RALPH_IMAP_SERVER", description=_FORM
    )
    smtp_server: Annotated[Server | None, _server(465, 587)] = Field(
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
