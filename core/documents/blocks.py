"""Parses Markdown into the blocks that a PDF and a Word file are both made from."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import text_join
from markdown_it.rules_inline import linkify
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from core.errors import UserError
from core.files import read_inside
from core.text import head, printable

MAX_DEPTH = 20
MAX_PICTURE_BYTES = 20 * 1024 * 1024
MAX_PORTRAIT_COLUMNS = 8
WRAPPED_LINE = 60
"""A paragraph whose lines are all this long was wrapped by an editor. Any other keeps its lines, as an address must."""

_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*\n(?:(?:[\w-]+:|[ \t]|- ).*\n)*---(?:\n|\Z)")
_AMOUNT = re.compile(r"[-+−(]?(?:[$€£¥₹]|[A-Z]{3})? ?[-−]?\d[\d.,'\s]*(?:[%$€£¥₹円]|[A-Z]{3})?\)?")
_ADDRESS = re.compile(r"(?:https?|mailto|tel):.", re.IGNORECASE)
_ESCAPED_WORD = re.compile(r"://\S{0,2000}\\\S")
_STYLES = {"strong": "bold", "em": "italic", "s": "struck"}


@dataclass(frozen=True)
class Run:
    """A stretch of text in one style, or a picture."""

    text: str
    styles: tuple[str, ...] = ()
    link: str = ""
    picture: str = ""
    """A key of `ParsedMarkdown.pictures`. The text is then its description."""


@dataclass(frozen=True)
class Paragraph:
    runs: list[Run]
    rtl: bool
    heading: int = 0
    kind: str = "paragraph"

    @property
    def text(self) -> str:
        return "".join(run.text for run in self.runs)


@dataclass(frozen=True)
class Code:
    text: str
    language: str
    kind: str = "code"


@dataclass(frozen=True)
class BlockQuote:
    blocks: list["Block"]
    rtl: bool
    kind: str = "quote"


@dataclass(frozen=True)
class Items:
    """A list. One with a `start` is numbered."""

    items: list[list["Block"]]
    start: int | None
    rtl: bool
    kind: str = "items"


@dataclass(frozen=True)
class Table:
    header: list[Paragraph]
    """Empty if all its cells are."""
    rows: list[list[Paragraph]]
    alignments: list[str]
    """For each column: start, left, center or right."""
    rtl: bool
    kind: str = "table"


@dataclass(frozen=True)
class Rule:
    kind: str = "rule"


Block = Paragraph | Code | BlockQuote | Items | Table | Rule


@dataclass
class ParsedMarkdown:
    blocks: list[Block] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)
    landscape: bool = False

    @property
    def first_heading(self) -> str:
        return next((block.text for block in self.blocks if isinstance(block, Paragraph) and block.heading), "")


def parse_markdown(markdown: str, folder: Path | None = None, base: str = "") -> ParsedMarkdown:
    """Parses CommonMark with tables and bare addresses. HTML stays text, and a note's front matter is left out.

    Pictures must be inside `folder`. Their paths start at its subfolder `base`, or else at `folder` itself.
    """
    text = printable(re.sub(r"\r\n?", "\n", re.sub("[\ufeff\ufffe\uffff]", "", markdown)))
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    tokens = _Parser().parse(text)
    if any(token.level > MAX_DEPTH for parent in tokens for token in (parent, *(parent.children or ()))):
        raise UserError("The Markdown's lists, quotes or emphasis are nested too deeply. Use fewer levels.")
    builder = _Builder(text.split("\n"), folder, base)
    builder.content.blocks = builder.blocks(SyntaxTreeNode(tokens).children)
    return builder.content


class _Parser(MarkdownIt):
    """Prints a bare address as it is written. One with escapes, as in `a\\%20b`, is linked once those are read."""

    def __init__(self) -> None:
        super().__init__("js-default", {"linkify": True})
        assert self.linkify
        self.linkify.set({"fuzzy_link": False})
        self.inline.ruler.at(
            "linkify", lambda state, silent: not _ESCAPED_WORD.match(state.src, state.pos) and linkify(state, silent)
        )
        self.core.ruler.before("linkify", "join_escapes", text_join)

    def normalizeLinkText(self, link: str) -> str:
        return link


def is_rtl(text: str) -> bool:
    """Whether the first letter is of a script that is written from right to left."""
    return next((kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL")), "L") != "L"


@dataclass
class _Builder:
    lines: list[str]
    folder: Path | None
    base: str
    content: ParsedMarkdown = field(default_factory=ParsedMarkdown)

    def blocks(self, nodes: Sequence[SyntaxTreeNode]) -> list[Block]:
        return [self._block(node) for node in nodes]

    def _block(self, node: SyntaxTreeNode) -> Block:
        match node.type:
            case "heading":
                return replace(self._paragraph(node), heading=int(node.tag[1]))
            case "fence" | "code_block":
                return Code(node.content.removesuffix("\n"), node.info.strip().partition(" ")[0])
            case "blockquote":
                return BlockQuote(self.blocks(node.children), _starts_rtl(node))
            case "bullet_list" | "ordered_list":
                start = int(node.attrs.get("start", 1)) if node.type == "ordered_list" else None
                return Items([self.blocks(item.children) for item in node.children], start, _starts_rtl(node))
            case "table":
                return self._table(node)
            case "hr":
                return Rule()
        return self._paragraph(node)

    def _paragraph(self, node: SyntaxTreeNode) -> Paragraph:
        inline = node.children[0]
        is_wrapped = all(len(line) >= WRAPPED_LINE for line in inline.content.split("\n")[:-1])
        runs = list(self._runs(inline, Run(""), " " if is_wrapped else "\n"))
        return Paragraph(runs, is_rtl("".join(run.text for run in runs)))

    def _runs(self, parent: SyntaxTreeNode, style: Run, line_end: str) -> Iterator[Run]:
        for node in parent.children:
            if node.type in _STYLES:
                yield from self._runs(node, replace(style, styles=(*style.styles, _STYLES[node.type])), line_end)
            elif node.type == "link":
                address = str(node.attrs["href"])
                yield from self._runs(node, replace(style, link=address if _ADDRESS.match(address) else ""), line_end)
            elif node.type == "image":
                yield replace(
                    style, text=printable(node.content), picture=self._picture(unquote(str(node.attrs["src"])))
                )
            elif node.type == "code_inline":
                yield replace(style, text=node.content, styles=(*style.styles, "code"))
            elif text := {"softbreak": line_end, "hardbreak": "\n"}.get(node.type, printable(node.content)):
                yield replace(style, text=text)

    def _picture(self, path: str) -> str:
        for place in (Path(self.base, path), Path(path)):
            if self.folder and (data := read_inside(self.folder, str(place), MAX_PICTURE_BYTES + 1)) is not None:
                if len(data) > MAX_PICTURE_BYTES:
                    raise UserError(f"The picture {path} is larger than {MAX_PICTURE_BYTES >> 20} MB. Make it smaller.")
                self.content.pictures[path] = data
                return path
        raise UserError(
            f"The picture {head(path, 100)} is not a file in the directory. Copy it there, or leave it out."
        )

    def _table(self, node: SyntaxTreeNode) -> Table:
        lines = [row for section in node.children for row in section.children]
        for row in lines:
            self._refuse_extra_cells(row)
        header, *rows = ([self._paragraph(cell) for cell in row.children] for row in lines)
        alignments = [
            str(cell.attrs.get("style", "")).removeprefix("text-align:") or _alignment([row[index] for row in rows])
            for index, cell in enumerate(lines[0].children)
        ]
        self.content.landscape |= len(header) > MAX_PORTRAIT_COLUMNS
        return Table(header if any(cell.runs for cell in header) else [], rows, alignments, _starts_rtl(node))

    def _refuse_extra_cells(self, row: SyntaxTreeNode) -> None:
        """The parser drops them without a word."""
        assert row.map
        line = self.lines[row.map[0]].lstrip("> \t").removeprefix("|")
        if "".join(escapedSplit(line)[len(row.children) :]).strip():
            raise UserError(f"Line {row.map[0] + 1} has more cells than its table's header. In a cell, write | as \\|.")


def _alignment(column: Sequence[Paragraph]) -> str:
    texts = [cell.text for cell in column if cell.text.strip("-–— ")]
    return "right" if texts and all(len(text) < 40 and _AMOUNT.fullmatch(text) for text in texts) else "start"


def _starts_rtl(node: SyntaxTreeNode) -> bool:
    tokens: list[Token] = node.to_tokens()
    return is_rtl("".join(token.content for token in tokens))
