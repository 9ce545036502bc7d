"""Renders a message for Telegram: HTML parts that are short enough, and buttons whose data fits 64 bytes."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from aiogram.types import InlineKeyboardButton, InlineKeyboardMarkup

from core.messages import Button, Message, Span, Style
from core.text import one_line, printable

TEXT_UNITS = 4096
MAX_ENTITIES = 90
"""Telegram drops a message's formatting past about 100 entities."""

_TAGS: dict[Style, str] = {
    "own": "{}",
    "quoted": "{}",
    "bold": "<b>{}</b>",
    "code": "<code>{}</code>",
    "block": "<pre>{}</pre>",
    "fold": "<blockquote expandable>{}</blockquote>",
}
# Outside code, Telegram makes these tappable: commands, names, tags, cashtags, hosts (main.py is one) and addresses.
_TAPPABLE = re.compile(r"(?<!\w)/\w|[@#]\S|\$[A-Z]|://|[^\s.]\.[^\s\d!-/:-@\[-`{-~]{2}|\d\.\d+\.\d+\.\d")
# Telegram refuses a text of nothing but these as empty.
_VISIBLE = re.compile(r"[^\s\u180e\u200b-\u200f\u202a-\u202e\u2800\ufeff\ufffc]")
_WORD = re.compile(r"""[^\s("'](?:\S*[^\s.,;:!?)"'])?""")

DATA_BYTES = 64
LABEL_LENGTH = 60
ROW_LENGTH = 28
"""About as many characters of labels as a phone shows side by side."""


@dataclass(frozen=True)
class RenderedPart:
    """As much of a message as fits one Telegram message, as HTML and as plain text."""

    html: str
    plain: str
    buttons: tuple[Button, ...] = ()


def render(message: Message) -> list[RenderedPart]:
    """Splits a message into parts. Buttons go under the last, or on a card under the first, which gets the edits."""
    pages = [page for page in _pages(message.spans) if _VISIBLE.search(_plain(page))]
    if message.buttons and not pages:
        pages = [[Span("…")]]
    with_buttons = 0 if message.role == "card" else len(pages) - 1
    return [
        RenderedPart(_html(page), _plain(page), message.buttons if number == with_buttons else ())
        for number, page in enumerate(pages)
    ]


def units(text: str) -> int:
    """The length as Telegram counts it, in UTF-16 units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _pages(spans: Sequence[Span]) -> Iterator[list[Span]]:
    page: list[Span] = []
    room = TEXT_UNITS
    for span in spans:
        text = printable(span.text)
        while units(text[: room + 1]) > room:
            cut = _cut(text, room)
            yield [*page, Span(text[:cut], span.style)]
            page, room, text = [], TEXT_UNITS, text[cut:]
        page.append(Span(text, span.style))
        room -= units(text)
    yield page


def _cut(text: str, room: int) -> int:
    """How many characters to take: up to a late line break or space, else all that fit."""
    fitting = text[:room].encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore")
    for gap in "\n ":
        if (position := fitting.rfind(gap)) >= len(fitting) // 2:
            return position + 1
    is_short = units(text[:TEXT_UNITS]) < TEXT_UNITS // 4
    return 0 if is_short else len(fitting)


def _plain(page: Sequence[Span]) -> str:
    return "".join(span.text for span in page)


def _html(page: Sequence[Span]) -> str:
    html = "".join(_span(span, word_by_word=True) for span in page)
    if html.count("</") <= MAX_ENTITIES:
        return html
    return "".join(_span(span, word_by_word=False) for span in page)


def _span(span: Span, *, word_by_word: bool) -> str:
    text = escape(span.text, quote=False)
    if not text.strip():
        return text
    if span.style in ("quoted", "bold", "fold") and _TAPPABLE.search(span.text):
        text = _WORD.sub(_untappable, span.text) if word_by_word else f"<code>{text}</code>"
    return _TAGS[span.style].format(text)


def _untappable(word: re.Match[str]) -> str:
    text = escape(word[0], quote=False)
    return f"<code>{text}</code>" if _TAPPABLE.search(word[0]) else text


def keyboard(buttons: Sequence[Button]) -> InlineKeyboardMarkup | None:
    rows: list[list[InlineKeyboardButton]] = []
    for button in buttons:
        label = one_line(printable(button.label), LABEL_LENGTH) or "…"
        if not rows or sum(len(key.text) + 2 for key in rows[-1]) + len(label) > ROW_LENGTH:
            rows.append([])
        rows[-1].append(InlineKeyboardButton(text=label, callback_data=_data(button)))
    return InlineKeyboardMarkup(inline_keyboard=rows) if rows else None


def pressed(data: str, offered: Sequence[Button]) -> Button | None:
    """The button that sent this data. A digest is looked up among `offered`, the message's stored buttons."""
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
