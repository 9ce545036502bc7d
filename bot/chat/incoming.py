"""What a person sent, with the transport stripped away."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from core.messages import File


@dataclass(frozen=True)
class Quote:
    """The message that was replied to. `role` and `loop` are set when it is one of the bot's own."""

    text: str
    role: str = ""
    loop: str = ""


@dataclass(frozen=True)
class Incoming:
    """A pressed button arrives as its command in `text`, with its `target`.

    `receipts` are the inbox rows that it came from; they are closed in the transaction that acts on it.
    `delete` takes it out of the chat, and says whether that worked.
    """

    chat: str
    user: str
    text: str = ""
    files: tuple[File, ...] = ()
    quote: Quote | None = None
    target: str = ""
    private: bool = True
    receipts: tuple[int, ...] = ()
    delete: Callable[[], Awaitable[bool]] | None = field(default=None, compare=False, repr=False)
