"""A fetched message as text for the agent. Its body is quoted, so that it cannot pass for another message."""

from dataclasses import dataclass
from typing import Any

from imap_tools.message import MailMessage

from core.actions.mail.fields import MailId
from core.actions.mail.imap import FETCHED_BYTES
from core.agents.builtin.documents import Unreadable, text_of
from core.text import one_line, printable

HEADER_LENGTH = 400
_UNREADABLE = "(This message is malformed, and cannot be read.)"


@dataclass(frozen=True)
class Received:
    id: MailId
    headers: dict[str, str]
    text: str
    html: str = ""

    @classmethod
    def parse(cls, id: MailId, fetched: list[Any]) -> "Received":
        try:
            message = MailMessage(fetched)
            return cls(id, _headers(message), message.text.strip(), message.html)
        except Exception:  # Anyone can send anything, and one such mail must not block all that follow it.
            return cls(id, {}, _UNREADABLE)

    async def shown(self, longest: int) -> str:
        headers = [f"{name}: {one_line(text, HEADER_LENGTH)}" for name, text in self.headers.items() if text]
        body = "\n".join(f"> {line}" for line in (await self._body()).splitlines() if line.strip())
        if len(body) > longest:
            body = f"{body[:longest]}\n[{len(body) - longest:,} more characters]"
        return printable("\n".join([f"id: {self.id}", *headers, body]))

    async def _body(self) -> str:
        try:
            return self.text or await text_of(self.html.encode(errors="replace"), "text/html")
        except Unreadable:
            return _UNREADABLE


def _headers(message: MailMessage) -> dict[str, str]:
    state = ["read" if r"\Seen" in message.flags else "unread", *["flagged"] * (r"\Flagged" in message.flags)]
    is_cut = message.size_rfc822 > FETCHED_BYTES
    return {
        "from": message.from_values.full if message.from_values else "",
        "reply-to": ", ".join(message.reply_to),
        "to": ", ".join(message.to),
        "cc": ", ".join(message.cc),
        "date": message.date_str,
        "subject": message.subject,
        "state": ", ".join(state),
        "attached": ", ".join(filter(None, (one.filename for one in message.attachments))),
        "size": f"{message.size_rfc822:,} bytes, of which the first {FETCHED_BYTES:,} were read" if is_cut else "",
    }
