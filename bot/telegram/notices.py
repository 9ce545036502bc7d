"""The few things that the transport says on its own."""

from core.messages import Message, Span

UNREADABLE = Message((Span("I can read text, files, photos and voice notes, but not this kind of message."),))
NO_VOICE = Message(
    (
        Span("Voice notes are not set up, so please type that. My owner can install ralphbot's "),
        Span("voice", "code"),
        Span(" extra, or set "),
        Span("RALPH_VOICE_URL", "code"),
        Span("."),
    )
)
FAILED = Message((Span("Something went wrong on my side while I handled that. The cause is in my log."),))


def not_sent(name: str, reason: str) -> Message:
    return Message((Span("I could not send "), Span(name, "code"), Span(f": {reason}.", "quoted")))


def not_heard(reason: str) -> Message:
    return Message(
        (
            Span("I could not use that voice note"),
            Span(f": {reason.rstrip('.')}.", "quoted"),
            Span(" I did nothing with it."),
        )
    )


def not_received(name: str, reason: str) -> Message:
    return Message(
        (
            Span("I could not take "),
            Span(name, "code"),
            Span(f": {reason}.", "quoted"),
            Span(" I did nothing with that message."),
        )
    )
