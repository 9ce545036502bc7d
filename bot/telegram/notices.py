"""The few messages that the transport sends on its own."""

from bot.chat.texts.spans import code, message, quoted
from core.messages import Message

UNREADABLE = message("I can read text, files, photos and voice notes, but not this kind of message.")
NO_VOICE = message(
    "Voice notes are not set up, so please type that. ",
    ["My owner can install ralphbot's ", code("voice"), " extra, or set ", code("RALPH_VOICE_URL"), "."],
)
FAILED = message("Something went wrong on my side while I handled that. The cause is in my log.")


def not_sent(name: str, reason: str) -> Message:
    return message("I could not send ", code(name), quoted(f": {reason}."))


def not_heard(reason: str) -> Message:
    return message("I could not use that voice note", quoted(f": {reason.rstrip('.')}."), " I did nothing with it.")


def not_received(name: str, reason: str) -> Message:
    return message("I could not take ", code(name), quoted(f": {reason}."), " I did nothing with that message.")
