"""Buttons, to and from Telegram's 64 bytes of callback data."""

import hashlib
from collections.abc import Sequence

from aiogram.types import InlineKeyboardButton, InlineKeyboardMarkup

from core.messages import Button
from core.text import one_line, printable

DATA_BYTES = 64
LABEL_LENGTH = 60
ROW_LENGTH = 28
"""About as many characters of labels as a phone shows side by side."""


def keyboard(buttons: Sequence[Button]) -> InlineKeyboardMarkup | None:
    rows: list[list[InlineKeyboardButton]] = []
    for button in buttons:
        label = one_line(printable(button.label), LABEL_LENGTH) or "…"
        if not rows or sum(len(key.text) + 2 for key in rows[-1]) + len(label) > ROW_LENGTH:
            rows.append([])
        rows[-1].append(InlineKeyboardButton(text=label, callback_data=_data(button)))
    return InlineKeyboardMarkup(inline_keyboard=rows) if rows else None


def pressed(data: str, offered: Sequence[Button]) -> Button | None:
    """`offered` are the message's buttons as stored, among which a digest is looked up."""
    command, separator, target = data.rpartition("|")
    if separator:
        return Button("", command, target)
    return next((button for button in offered if _data(button) == data), None)


def _data(button: Button) -> str:
    """The command and target themselves where they fit, else their digest."""
    data = f"{button.command}|{button.target}"
    encoded = data.encode(errors="replace")
    if len(encoded) <= DATA_BYTES and "|" not in button.target and printable(data) == data:
        return data
    return hashlib.sha256(encoded).hexdigest()[:32]
