"""What a person sent, with the transport stripped away."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from core.messages import File, Message


@dataclass(frozen=True)
class Quote:
    """The message that was replied to. `role` and `loop` are set when it is one of the bot's own.

    Its `files` are fetched only for a trigger.
    """

    text: str
    role: str = ""
    loop: str = ""
    files: tuple[File, ...] = ()


@dataclass(frozen=True)
class Incoming:
    """A pressed button arrives as its command in `text`, with its `target`.

    `receipts` are the inbox rows that it came from; they are closed in the transaction that acts on it.
    `name` is what a stranger calls themselves.
    `delete` takes it out of the chat, and says whether that worked.
    `react` marks it as seen, or else sends the message that it is given.
    `forwarded` text is someone else's. `transcript` is what was heard in a voice note, its own or the quoted one.
    """

    chat: str
    user: str
    text: str = ""
    files: tuple[File, ...] = ()
    quote: Quote | None = None
    target: str = ""
    private: bool = True
    receipts: tuple[int, ...] = ()
    name: str = ""
    forwarded: bool = False
    transcript: str = ""
    react: Callable[[Message | None], None] | None = field(default=None, compare=False, repr=False)
    delete: Callable[[], Awaitable[bool]] | None = field(default=None, compare=False, repr=False)
