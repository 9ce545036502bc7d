"""What the Bot API refuses in a text or a keyboard."""

import html
import re

TAGS = {"b", "i", "u", "s", "a", "code", "pre", "blockquote", "tg-spoiler"}


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        super().__init__(description)
        self.status, self.description, self.parameters = status, description, parameters


def require(condition, complaint):
    if not condition:
        raise ApiError(400, f"Bad Request: {complaint}")


def visible_text(source, parse_mode):
    require(parse_mode in (None, "HTML"), "unsupported parse_mode")
    text = _without_markup(source) if parse_mode else source
    require(text.strip(), "message text is empty")
    require(len(text.encode("utf-16-le")) <= 2 * 4096, "message is too long")
    return text


def _without_markup(source):
    pieces, nesting = re.split(r"<(/?[a-z-]+)(?: [^<>]*)?>", source), []
    for tag in pieces[1::2]:
        if tag.startswith("/"):
            require(nesting and nesting.pop() == tag[1:], "can't parse entities: unmatched end tag")
        else:
            require(tag in TAGS, f"can't parse entities: unsupported start tag {tag}")
            nesting.append(tag)
    require(not nesting, "can't parse entities: can't find end tag")
    require(not any("<" in piece for piece in pieces[::2]), "can't parse entities: unclosed start tag")
    return "".join(html.unescape(piece) for piece in pieces[::2])


def buttons_of(markup):
    """Callback data by label."""
    keys = [key for row in markup.get("inline_keyboard", []) for key in row]
    for key in keys:
        require(key["text"].strip(), "text buttons are unallowed in the inline keyboard")
        require(1 <= len(key["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
    return {key["text"]: key["callback_data"] for key in keys}
