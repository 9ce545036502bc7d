"""A mail to be written. Its recipients are those in the arguments: nothing in any text adds one."""

import asyncio
import hashlib
import mimetypes
import re
from dataclasses import dataclass
from email import policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import PurePath
from typing import Annotated

from imap_tools.message import MailMessage
from pydantic import Field

from core.actions.arguments import Arguments
from core.actions.deed import Args, Scene
from core.actions.mail.account import Account, parse_address
from core.actions.mail.fields import Addresses, Id, Line, MailId, OneOrMore
from core.actions.mail.imap import Mailbox, in_mailbox
from core.errors import UserError
from core.workspace.files import read_inside

MOST_ATTACHED_BYTES = 18_000_000  # 25 MB once encoded, the most that many servers take
MOST_REFERENCES = 20
# Refolding would encode a long Message-ID, and mail programs would lose the thread.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")


class Wording(Arguments):
    to: Annotated[Addresses, Field(min_length=1)]
    cc: Addresses = ()
    bcc: Addresses = ()
    subject: Line
    body: str
    attachments: Annotated[tuple[Line, ...], OneOrMore, Field(max_length=20)] = ()
    in_reply_to: Id | None = None


@dataclass(frozen=True)
class Attachment:
    path: str
    data: bytes

    @property
    def content_type(self) -> str:
        kind, packing = mimetypes.guess_type(PurePath(self.path).name)
        return kind if kind and not packing and not kind.startswith("message/") else "application/octet-stream"

    def __str__(self) -> str:
        return f"{self.path}, {len(self.data):,} bytes, SHA-256 {hashlib.sha256(self.data).hexdigest()}"


@dataclass(frozen=True)
class Letter:
    wording: Wording
    attachments: list[Attachment]
    thread: list[str]
    """The Message-IDs that lead up to it."""

    @classmethod
    async def gather(cls, args: Args, scene: Scene, account: Account) -> "Letter":
        wording = Wording.of(args)
        attachments = await asyncio.to_thread(_attachments, scene, wording.attachments)
        answered = wording.in_reply_to
        return cls(
            wording, attachments, await in_mailbox(account, lambda box: _thread(box, answered)) if answered else []
        )

    @property
    def recipients(self) -> list[str]:
        everyone = (*self.wording.to, *self.wording.cc, *self.wording.bcc)
        return list({address.lower(): address for address in everyone}.values())

    @property
    def digests(self) -> list[str]:
        return [f"attached: {attachment}" for attachment in self.attachments]

    def as_bytes(self, sender: str, *, with_bcc: bool) -> bytes:
        wording, message, author = self.wording, EmailMessage(_POLICY), parse_address(sender)
        message["From"] = author
        for header, addresses in {"To": wording.to, "Cc": wording.cc, "Bcc": wording.bcc if with_bcc else ()}.items():
            if addresses:
                message[header] = ", ".join(addresses)
        message["Subject"] = wording.subject
        message["Date"] = formatdate(localtime=True)
        message.set_raw("Message-ID", make_msgid(domain=author.domain))
        if self.thread:
            message.set_raw("In-Reply-To", self.thread[-1])
            message.set_raw("References", "\n ".join(self.thread))
        message.set_content(wording.body)
        for one in self.attachments:
            maintype, subtype = one.content_type.split("/")
            message.add_attachment(one.data, maintype, subtype, filename=PurePath(one.path).name)
        return message.as_bytes()


def _attachments(scene: Scene, paths: tuple[str, ...]) -> list[Attachment]:
    attachments, room = [], MOST_ATTACHED_BYTES
    for path in dict.fromkeys(paths):
        if (data := read_inside(scene.directory, path, room + 1)) is None:
            raise UserError(f"{path} is not a file in the loop's directory: attach only those, and no link.")
        if (room := room - len(data)) < 0:
            raise UserError(f"With {path} the attachments pass {MOST_ATTACHED_BYTES // 10**6} MB: attach less.")
        if names := scene.secrets_in(data.decode(errors="replace")):
            raise UserError(f"{path} holds the value of the secret {names[0]}: take that out, or do not attach it.")
        attachments.append(Attachment(path, data))
    return attachments


def _thread(box: Mailbox, answered: MailId) -> list[str]:
    """These headers are a stranger's text, so only what has the form of a Message-ID is taken."""
    box.find([answered])
    headers = MailMessage(box.fetch(answered.uid, "HEADER")).obj
    written = f"{headers['References'] or headers['In-Reply-To']} {headers['Message-ID']}"
    return re.findall(r"<[!-;=?-~]{1,900}>", written)[-MOST_REFERENCES:]
