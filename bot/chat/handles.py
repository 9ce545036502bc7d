"""Takes a loop's handle out of a message, so that the rest reads as it would without one."""

import re
from dataclasses import replace

from bot.chat.addressing import HANDLE
from bot.chat.answers import is_yes_or_no
from bot.chat.commands.table import BY_NAME
from bot.chat.context import MessageContext
from bot.chat.triggers import parse_command

_FIRST_WORD = re.compile(r"\s*+(?P<word>\w++)[:,]?(?:\s++|\Z)(?P<rest>.*)", re.DOTALL)
_FILLERS = ("all", "it", "now", "please", "this")


async def with_handle(context: MessageContext) -> MessageContext:
    """The context with the handle that the message names, if any, moved from its text to `handle`."""
    incoming = context.incoming
    if incoming.forwarded or incoming.target:
        return context
    if command := parse_command(incoming.text):
        name, argument = command
        handle, rest = await _in_command(context, name, argument)
        text = f"/{name} {rest}"
    else:
        handle, text = await _in_text(context, incoming.text)
    return replace(context, handle=handle, incoming=replace(incoming, text=text)) if handle else context


async def _in_command(context: MessageContext, name: str, argument: str) -> tuple[str, str]:
    """The handle, first or last in the argument, and the rest. A mistyped one counts, so that it reaches no loop."""
    takes = BY_NAME[name].takes if name in BY_NAME else "words"
    if takes == "words":
        return "", ""
    for word, rest in (_first_word(argument), _last_word(argument)):
        if await context.resolver.with_handle(word) or (not rest and _looks_like_a_handle(word)):
            return word, rest
    is_one_word = len(argument.split()) == 1 and argument.lower() not in _FILLERS
    return (argument if takes == "handle" and is_one_word else ""), ""


async def _in_text(context: MessageContext, text: str) -> tuple[str, str]:
    """The handle that begins the text or follows a yes or a no, and the rest."""
    word, rest = _first_word(text)
    if await context.resolver.with_handle(word):
        return word, rest if rest or context.incoming.files else "/status"
    for word, rest in (_first_word(text), _last_word(text)):
        if is_yes_or_no(rest) and (_looks_like_a_handle(word) or await context.resolver.with_handle(word)):
            return word, rest
    return "", ""


def _first_word(text: str) -> tuple[str, str]:
    return (found["word"], found["rest"]) if (found := _FIRST_WORD.fullmatch(text)) else ("", "")


def _last_word(text: str) -> tuple[str, str]:
    *rest, word = text.rsplit(maxsplit=1) or [""]
    return word, "".join(rest)


def _looks_like_a_handle(word: str) -> bool:
    """Whether it is of a handle's form, and neither a number nor a word."""
    return bool(HANDLE.fullmatch(word)) and not (word.isdecimal() or word.isalpha())
