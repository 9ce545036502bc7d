"""What a Telegram message says, whose words they are, and whom they are meant for."""

import re

from aiogram import types

_COMMAND = re.compile(r"(/[a-z][\w-]*)(?:@(\w+))?(?=[\s:,]|$)", re.IGNORECASE)


def text_of(message: types.Message) -> str:
    """With the address of each link that hides behind words."""
    text = (message.text or message.caption or "").encode("utf-16-le", "surrogatepass")
    links = [entity for entity in message.entities or message.caption_entities or () if entity.url]
    for link in reversed(links):
        end = 2 * (link.offset + link.length)
        text = text[:end] + f" ({link.url})".encode("utf-16-le", "replace") + text[end:]
    return text.decode("utf-16-le", "replace")


def is_anothers(message: types.Message) -> bool:
    """Forwarded, and not written by the one who forwarded it."""
    origin = message.forward_origin
    if isinstance(origin, types.MessageOriginUser) and message.from_user:
        return origin.sender_user.id != message.from_user.id
    return origin is not None


def is_command(text: str) -> bool:
    return _COMMAND.match(text) is not None


def without_mention(text: str, username: str) -> str | None:
    """The text less this bot's @name, or None for a command to another bot."""
    mention = re.escape(f"@{username}")
    text = re.sub(rf"\A\s*{mention}\b[,:]?\s*", "", text, flags=re.IGNORECASE)
    if trailing := re.search(rf"(?<=\s){mention}\s*\Z", text, flags=re.IGNORECASE):
        text = text[: trailing.start()].rstrip()
    command = _COMMAND.match(text)
    if not command or not command[2]:
        return text
    return command[1] + text[command.end() :] if command[2].lower() == username.lower() else None


def replied_to(message: types.Message) -> types.Message | None:
    """In a forum, every message of a topic looks like a reply to the one that opened it."""
    original = message.reply_to_message
    if original is None or original.forum_topic_created:
        return None
    return None if message.is_topic_message and original.message_id == message.message_thread_id else original
