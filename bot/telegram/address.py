"""Chat keys: "<chat id>", or "<chat id>/<thread id>" for a forum topic."""

import re
from dataclasses import dataclass

_KEY = re.compile(r"(-?\d+)(?:/(\d+))?")
_GENERAL_TOPIC = 1
TELEGRAM_CHATS = "[-0-9]*"
"""A GLOB pattern for the keys."""


@dataclass(frozen=True)
class ChatAddress:
    """A Telegram chat, and a forum topic within it."""

    chat: int
    thread: int | None = None

    @classmethod
    def parse(cls, key: str) -> "ChatAddress":
        chat, _, thread = key.partition("/")
        return cls(int(chat), int(thread) if thread else None)

    @property
    def is_group(self) -> bool:
        return self.chat < 0


def chat_key(chat: int, thread: int | None) -> str:
    """The key of a chat or topic. The General topic is the chat itself, since Telegram refuses its id in a send."""
    return str(chat) if thread in (None, _GENERAL_TOPIC) else f"{chat}/{thread}"


def is_telegram(key: str) -> bool:
    return _KEY.fullmatch(key) is not None
