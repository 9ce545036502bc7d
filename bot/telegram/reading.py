"""Whom a Telegram message is meant for."""

import re

from aiogram import types

_COMMAND = re.compile(r"(/[a-z][\w-]*)(?:@(\w+))?(?=[\s:,]|$)", re.IGNORECASE)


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
