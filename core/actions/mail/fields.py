"""What an agent may say in a mail action. Nothing that passes here can add a header or an IMAP command."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from core.actions.mail.account import parse_addresses


def plain_line(text: str) -> str:
    # The email package would decode an encoded word, line breaks and all.
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]|=\?.*\?", text):
        raise ValueError("it must be one line of plain text")
    return text


@dataclass(frozen=True)
class MailId:
    """A UID names a message only while the folder keeps its UIDVALIDITY."""

    folder: str
    validity: int
    uid: int

    @classmethod
    def parse(cls, text: object) -> "MailId":
        if not (parts := re.fullmatch(r"(.+)/(\d{1,10})/(\d{1,10})", plain_line(str(text)))):
            raise ValueError("it must be a whole id as read_email gave it")
        return cls(parts[1], int(parts[2]), int(parts[3]))

    def __str__(self) -> str:
        return f"{self.folder}/{self.validity}/{self.uid}"


Line = Annotated[str, Field(max_length=500), AfterValidator(plain_line)]
Id = Annotated[MailId, PlainValidator(MailId.parse)]
Addresses = Annotated[tuple[str, ...], BeforeValidator(parse_addresses), Field(max_length=50)]
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
