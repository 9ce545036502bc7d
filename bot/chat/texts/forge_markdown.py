"""Rewrites an agent's Markdown for a forge, so that it mentions nobody, closes nothing and loads nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from textwrap import indent
from typing import TYPE_CHECKING

from bot.chat.texts.markdown import parser
from core.text import printable

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_JOINER = "\u2060"
"""An invisible character, after which a forge sees no mention and no reference."""
_REFERENCE = re.compile(r"(?i)(#|!|\bgh-|/issues/|/pulls?/)(?=\d)")
_MARKS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\d)[.)](?= |$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_DRAWN_LANGUAGES = ("mermaid", "math", "geojson", "topojson", "stl")


def safe_line(text: str) -> str:
    """The text for a title, which is not read as Markdown."""
    return _without_references(re.sub(r"@(?=\w)", f"@{_JOINER}", " ".join(printable(text).split())))


def safe_markdown(text: str) -> str:
    """The text with its lists, tables, emphasis and code. HTML becomes text, and a picture becomes its address."""
    from markdown_it.tree import SyntaxTreeNode

    return _without_references(_blocks(SyntaxTreeNode(parser().parse(printable(text))).children))


def safe_block(text: str) -> str:
    return _without_references(_fenced(printable(text), "text"))


def _without_references(text: str) -> str:
    """Breaks each reference with an invisible character.

    Code is changed too, since a squash may copy the description into a commit's message, where it is not code.
    """
    return _REFERENCE.sub(rf"\g<0>{_JOINER}", text)


def _blocks(nodes: Sequence[SyntaxTreeNode], gap: str = "\n\n") -> str:
    return gap.join(filter(None, map(_block, nodes)))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "heading":
            return f"{'#' * max(int(node.tag[1]), 2)} {_one_line(node)}"
        case "bullet_list" | "ordered_list":
            items = enumerate(node.children, int(node.attrs.get("start", 1)))
            return "\n".join(_item(item, f"{n}. " if node.type == "ordered_list" else "- ") for n, item in items)
        case "blockquote":
            return "\n".join(f"> {line}" for line in _blocks(node.children).split("\n"))
        case "fence" | "code_block":
            return _fenced(node.content.rstrip("\n"), node.info.strip())
        case "table":
            header, *rows = [[*map(_one_line, row.children)] for part in node.children for row in part.children]
            return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        case "hr":
            return "***"
        case _:
            return _inlines(node.children).strip()


def _item(node: SyntaxTreeNode, mark: str) -> str:
    is_tight = [child.type for child in node.children] == ["paragraph", "bullet_list"]
    return mark + indent(_blocks(node.children, "\n" if is_tight else "\n\n"), " " * len(mark)).lstrip()


def _fenced(text: str, language: str) -> str:
    is_plain = language.isalnum() and language.lower() not in _DRAWN_LANGUAGES
    fence = _backticks_for(text).ljust(3, "`")
    return f"{fence}{language if is_plain else ''}\n{text}\n{fence}"


def _backticks_for(text: str) -> str:
    return "`" + max(re.findall("`+", text), key=len, default="")


def _one_line(node: SyntaxTreeNode) -> str:
    return _inlines(node.children).replace("\n", " ")


def _inlines(nodes: Sequence[SyntaxTreeNode]) -> str:
    pieces: list[str] = []
    for piece in filter(None, map(_inline, nodes)):
        # Backticks that touch would pair up differently, and what was code would be live.
        pieces += [" ", piece] if pieces and pieces[-1][-1] == piece[0] == "`" else [piece]
    return "".join(pieces)


def _inline(node: SyntaxTreeNode) -> str:
    match node.type:
        case "text" | "text_special":
            return _text(node.content)
        case "code_inline":
            return _code(node.content)
        case "softbreak" | "hardbreak":
            return "\n"
        case "strong" | "em":
            mark = "**" if node.type == "strong" else "*"
            return f"{mark}{_inlines(node.children)}{mark}"
        case "link" | "image":
            return _link(node)
        case _:
            return _inlines(node.children)


def _text(text: str) -> str:
    # Gitea makes a picture of [[name.png]], even if it is escaped. A forge's own link to an address that was not
    # taken for one here could swallow the backtick after it.
    text = re.sub(r"(?i)@|\[(?=\[|$)|www(?=\.)|:(?=//)", rf"\g<0>{_JOINER}", text)
    return _MARKS.sub(r"\\\g<0>", text).translate(_ENTITIES)


def _code(text: str) -> str:
    # In a table, a `|` would end the cell and the code with it, and the rest would be live.
    if "|" in text and re.search(r"[@<\[]", text):
        return _text(text)
    ticks = _backticks_for(text)
    return f"`{text}`" if ticks == "`" else f"{ticks} {text} {ticks}"


def _link(node: SyntaxTreeNode) -> str:
    """The label as text, and then the address, so that no label can disguise it."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = _inlines(node.children)
    if not address:
        return label
    is_live = node.type == "link" and address.startswith(("http://", "https://")) and not _REFERENCE.search(address)
    shown = f"<{address}>" if is_live else _code(address)
    return shown if node.markup in ("linkify", "autolink") or not label else f"{label} ({shown})"
