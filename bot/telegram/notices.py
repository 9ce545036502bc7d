"""The few things that the transport says on its own."""

from core.messages import Message, Span

UNREADABLE = Message((Span("I can read text, documents and photos, but not this kind of message."),))
FAILED = Message((Span("Something went wrong on my side while I handled that. The cause is in my log."),))


def stranger(user: str) -> Message:
    return Message(
        (
            Span("This bot is private. To be let in, give its owner your Telegram id: "),
            Span(user, "code"),
        )
    )


def not_sent(name: str, reason: str) -> Message:
    return Message((Span("I could not send "), Span(name, "code"), Span(f": {reason}.", "quoted")))


def not_received(name: str, reason: str) -> Message:
    return Message(
        (
            Span("I could not take "),
            Span(name, "code"),
            Span(f": {reason}.", "quoted"),
            Span(" I did nothing with that message."),
        )
    )
