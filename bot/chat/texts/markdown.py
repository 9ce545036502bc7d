"""Turns the Markdown that a model wrote into spans, laid out for a phone."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from bot.chat.texts.spans import Part, block, bold, code, joined, lines, message
from core.messages import Span, Style
from core.text import head, printable

# The libraries are loaded when they are first needed, so that a quick command starts without them.
if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode

PHONE_WIDTH = 35
"""About as many characters as a phone shows in a line of a code block."""
MAX_DEPTH = 30
"""Marks that nest deeper stay text. The library would drop their words, or overflow the stack."""
_INDENT = "   "
_GAP = "  "
_CODE = re.compile(r"`[^`]+`")
_PIPE = re.compile(r"(?<!\\)\|")
_IN_A_WORD = re.compile(r"[A-Za-z0-9/.)*]")

Row = list[list[Span]]


def parser() -> MarkdownIt:
    """CommonMark with tables and bare addresses. HTML and its entities stay text."""
    from markdown_it import MarkdownIt

    reader = MarkdownIt("js-default", {"linkify": True}).disable(["strikethrough", "entity"])
    assert reader.linkify
    # Or `main.py` would be a site in Paraguay.
    reader.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
    reader.block.ruler.before("table", "too_deep", _too_deep)
    reader.core.ruler.before("block", "pipes_in_code", _keep_pipes_in_code)
    reader.core.ruler.push("literal_marks", _keep_literal_marks)
    return reader


@cache
def _parser_of(_thread: int) -> MarkdownIt:
    """A parser is slow to build, and its search for links keeps state, so each thread has one."""
    return parser()


def _too_deep(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    from markdown_it.rules_block import paragraph

    return state.level > MAX_DEPTH and paragraph(state, first, last, silent)


def _keep_pipes_in_code(state: StateCore) -> None:
    """Escapes each `|` in a table's code. It would end the cell, and the row's last cells would be dropped."""
    blocks: list[Token] = []
    state.md.block.parse(state.src, state.md, {}, blocks)
    rows = state.src.split("\n")
    for number in (token.map[0] for token in blocks if token.type == "tr_open" and token.map):
        rows[number] = _CODE.sub(lambda found: _PIPE.sub(r"\\|", found[0]), rows[number])
    state.src = "\n".join(rows)


def _keep_literal_marks(state: StateCore) -> None:
    """Keeps as text the marks of `__init__.py`, `2*3*4` and `src/*.py`, and a picture's label."""
    for parent in state.tokens:
        is_literal: list[bool] = []
        before = ""
        for token in parent.children or ():
            if token.type == "image":
                token.children = [token.copy(type="text", children=None)]
            elif token.tag in ("em", "strong"):
                if token.nesting > 0:
                    is_literal.append(token.markup == "__" or token.level > MAX_DEPTH or bool(_IN_A_WORD.match(before)))
                if is_literal[-1] if token.nesting > 0 else is_literal.pop():
                    token.type, token.content, token.nesting = "text", token.markup, 0
            before = token.content[-1:] if token.type == "text" else ""


def is_markdown(file_name: str) -> bool:
    return file_name.lower().endswith((".md", ".markdown"))


def markdown(text: str) -> Part:
    """The text with its emphasis, lists, links, code and tables. None of its words count as the bot's own."""
    return _spans(text)


def excerpt(text: str, limit: int) -> Part:
    """The start of the rendered text, on one line. A link is never cut, so it leads where it did."""
    shown: list[Span] = []
    for span in _spans(" ".join(text.split())):
        if limit <= 1:
            return [*shown, "…"]
        if span.style != "link" and len(span.text) > limit:
            return [*shown, Span(head(span.text, limit), span.style)]
        shown.append(span)
        limit -= min(len(span.text), PHONE_WIDTH) if span.style == "link" else len(span.text)
    return shown


def _spans(text: str) -> list[Span]:
    if not text:  # As on a new loop's card, which should not wait for the library to load.
        return []
    from markdown_it.tree import SyntaxTreeNode

    root = SyntaxTreeNode(_parser_of(threading.get_ident()).parse(printable(text)))
    return _merged(message(_blocks(root.children, "\n\n", "")).spans)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for style, run in groupby(spans, key=lambda span: span.style):
        texts = [span.text for span in run]
        merged += [Span(text, style) for text in (texts if style == "link" else ["".join(texts)])]
    return merged


def _blocks(nodes: Sequence[SyntaxTreeNode], gap: str, indent: str) -> Part:
    return joined(gap + indent, (_block(node, indent) for node in nodes))


def _block(node: SyntaxTreeNode, indent: str) -> Part:
    match node.type:
        case "heading":
            return _inline(node, "bold", indent)
        case "bullet_list" | "ordered_list":
            return joined(f"\n{indent}", _items(node, indent))
        case "blockquote":
            return ["▎", _blocks(node.children, "\n", f"{indent}▎")]
        case "fence" | "code_block":
            return block(node.content.rstrip("\n"))
        case "table":
            return _table(node)
        case "hr":
            return "———"
        case _:
            return _inline(node, "quoted", indent)


def _items(node: SyntaxTreeNode, indent: str) -> Iterator[Part]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        yield [mark, _blocks(item.children, "\n", indent + _INDENT)]


def _inline(node: SyntaxTreeNode, style: Style, indent: str = "") -> Part:
    match node.type:
        case "text" | "text_special":
            return Span(node.content, style)
        case "code_inline":
            return code(node.content)
        case "softbreak" | "hardbreak":
            return f"\n{indent}"
        case "strong":
            style = "bold"
        case "em" if style != "bold":
            style = "italic"
    inner = [_inline(child, style, indent) for child in node.children]
    return _link(node, inner) if node.type in ("link", "image") else inner


def _link(node: SyntaxTreeNode, label: Part) -> Part:
    """The label as text, and then the address. Only the address can be tapped, so no label can disguise it."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    words = message(label).text
    if not address:
        return label
    if node.markup in ("linkify", "autolink") or words in ("", address):
        return Span(address, "link")
    return [label, " (", Span(address, "link"), ")"]


def _table(node: SyntaxTreeNode) -> Part:
    """A table that fits a phone is drawn in columns. A wider one, or one with links, is listed row by row."""
    from rich.cells import cell_len, set_cell_size

    rows = [[_cell(cell) for cell in row.children] for section in node.children for row in section.children]
    texts = [[message(cell).text for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    has_links = any(span.style == "link" for row in rows for cell in row for span in cell)
    if has_links or sum(widths) + len(_GAP) * (len(widths) - 1) > PHONE_WIDTH:
        return joined("\n\n", (_record(rows[0], row) for row in rows[1:])) or joined(" · ", rows[0])
    texts.insert(1, ["-" * width for width in widths])
    return block("\n".join(_GAP.join(map(set_cell_size, row, widths)).rstrip() for row in texts))


def _cell(node: SyntaxTreeNode) -> list[Span]:
    return list(message(_inline(node, "quoted")).spans)


def _record(header: Row, row: Row) -> Part:
    first = [bold(span.text) if span.style == "quoted" else span for span in row[0]]
    named = zip(header, [first, *row[1:]], strict=True)
    return lines(*(joined(": ", [name, cell]) for name, cell in named if cell))
