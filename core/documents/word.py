"""Makes a Word file from Markdown. It names no font for other scripts, as the reader's program chooses those."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image import exceptions as image_errors
from docx.image.image import Image
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.oxml.parser import OxmlElement
from docx.shared import Emu, Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph as WordParagraph

from core.documents.blocks import (
    Block,
    BlockQuote,
    Code,
    Items,
    Paragraph,
    ParsedMarkdown,
    Rule,
    Run,
    Table,
    is_rtl,
    parse_markdown,
)
from core.text import head

ACCENT, MUTED, HAIRLINE, TINT = "1F4E79", "5B6673", "CFD6DE", "EEF2F7"
MARGIN, INDENT = Mm(22), Pt(18)
_HEADING_SIZES = (20, 14, 12, 11, 11, 11)
_LINE = {"val": "single", "sz": 4, "color": HAIRLINE}
# Exif's orientation, in either byte order, with a value other than upright.
_TURNED = re.compile(rb"\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]\0")
_UNKNOWN_PICTURE = (
    image_errors.UnrecognizedImageError,
    image_errors.UnexpectedEndOfFileError,
    image_errors.InvalidImageStreamError,
)


def word_of(markdown: str, *, folder: Path | None = None, base: str = "") -> bytes:
    """An A4 .docx file, with real headings, lists and tables. The arguments are those of `pdf_of`."""
    content = parse_markdown(markdown, folder, base)
    document = docx.Document()
    _set_up_styles(document)
    _set_up_page(document, content)
    _Writer(document, content).blocks(content.blocks, 0)
    saved = io.BytesIO()
    document.save(saved)
    return saved.getvalue()


def _element(tag: str, *children: Any, **attributes: object) -> Any:
    """An element for which python-docx has no method."""
    made = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    made.extend(children)
    return made


def _set_up_styles(document: Document) -> None:
    styles: Any = document.styles
    normal = styles["Normal"]
    normal.font.name, normal.font.size = "Calibri", Pt(11)
    normal.paragraph_format.space_after = Pt(8)
    for level, size in enumerate(_HEADING_SIZES, 1):
        heading = styles[f"Heading {level}"]
        heading.font.size, heading.font.color.rgb = Pt(size), RGBColor.from_string(ACCENT)
        heading.paragraph_format.space_before, heading.paragraph_format.space_after = Pt(16), Pt(6)
    styles["Quote"].font.color.rgb = RGBColor.from_string(MUTED)
    link = styles.add_style("Hyperlink", WD_STYLE_TYPE.CHARACTER)
    link.font.underline, link.font.color.rgb = True, RGBColor.from_string(ACCENT)
    code, cell, rule = (styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH) for name in ("Code", "Table Text", "Rule"))
    code.base_style = cell.base_style = rule.base_style = normal
    code.font.name, code.font.size = "Courier New", Pt(9)
    code.element.get_or_add_pPr().append(_element("shd", val="clear", fill=TINT))
    rule.element.get_or_add_pPr().append(_element("pBdr", _element("bottom", **_LINE)))
    cell.font.size = Pt(10)
    cell.paragraph_format.space_before = cell.paragraph_format.space_after = Pt(3)
    table = styles.add_style("Ruled Table", WD_STYLE_TYPE.TABLE)
    table.base_style = styles["Normal Table"]
    borders = (_element(side, **_LINE) for side in ("top", "bottom", "insideH"))
    table.element.append(_element("tblPr", _element("tblBorders", *borders)))


def _set_up_page(document: Document, content: ParsedMarkdown) -> None:
    section = document.sections[0]
    section.page_width, section.page_height = (Mm(297), Mm(210)) if content.landscape else (Mm(210), Mm(297))
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = MARGIN
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(_element("fldSimple", footer.add_run("1")._r, instr="PAGE"))
    properties = document.core_properties
    properties.title = head(content.first_heading, 255)
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    # Or Word opens the file in its compatibility mode.
    for setting in document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")


@dataclass(frozen=True)
class _Writer:
    document: Document
    content: ParsedMarkdown

    @property
    def _width(self) -> int:
        return Mm(297 if self.content.landscape else 210) - 2 * MARGIN

    def blocks(self, blocks: Sequence[Block], depth: int, style: str = "Normal") -> None:
        for block in blocks:
            match block:
                case Paragraph():
                    paragraph = self._paragraph(f"Heading {block.heading}" if block.heading else style, depth)
                    self._fill(paragraph, block, self._width - depth * INDENT)
                case Code():
                    self._paragraph("Code", depth).add_run(block.text)
                case BlockQuote():
                    self.blocks(block.blocks, depth + 1, "Quote")
                case Items():
                    self._items(block, depth)
                case Table():
                    self._table(block)
                case Rule():
                    self._paragraph("Rule", depth)

    def _paragraph(self, style: str, depth: int) -> WordParagraph:
        paragraph = self.document.add_paragraph(style=style)
        if depth:
            paragraph.paragraph_format.left_indent = Emu(depth * INDENT)
        return paragraph

    def _items(self, items: Items, depth: int) -> None:
        level = min(depth, 8)
        numbering = self._numbering(items, level)
        for blocks in items.items:
            paragraph = self._paragraph("List Paragraph", depth + 1)
            paragraph.paragraph_format.first_line_indent = Emu(-INDENT)
            marker = paragraph._p.get_or_add_pPr().get_or_add_numPr()
            marker.extend([_element("ilvl", val=level), _element("numId", val=numbering)])
            if blocks and isinstance(first := blocks[0], Paragraph):
                self._fill(paragraph, first, self._width - (depth + 1) * INDENT)
                blocks = blocks[1:]
            self.blocks(blocks, depth + 1)

    def _numbering(self, items: Items, depth: int) -> int:
        """Defines the list's own numbering, so that it does not go on from the list before."""
        definitions = self.document.part.numbering_part.element
        number = len(definitions)
        levels = (
            _element(
                "lvl",
                _element("start", val=1 if items.start is None else items.start),
                _element("numFmt", val="bullet" if items.start is None else "decimal"),
                _element("lvlText", val="•–"[level % 2] if items.start is None else f"%{level + 1}."),
                ilvl=level,
            )
            for level in range(depth + 1)
        )
        definitions.find(qn("w:num")).addprevious(_element("abstractNum", *levels, abstractNumId=number))
        return int(definitions.add_num(number).numId)

    def _table(self, block: Table) -> None:
        rows = [block.header, *block.rows] if block.header else block.rows
        if not rows:
            return
        table = self.document.add_table(0, len(block.alignments), "Ruled Table")
        if block.rtl:
            table._tbl.bidiVisual_val = True
        wanted = [min(max(len(cell.text) for cell in column), 40) + 4 for column in zip(*rows, strict=True)]
        widths = [self._width * share // sum(wanted) for share in wanted]
        for column, width in zip(table.columns, widths, strict=True):
            column.width = Emu(width)
        style = self.document.styles["Table Text"].style_id
        for cells in rows:
            row = table.add_row()
            for cell, text, side, width in zip(row.cells, cells, block.alignments, widths, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = style  # By name, each cell would search all the styles.
                paragraph.alignment = _alignment(side, block.rtl, text.rtl)
                self._fill(paragraph, text, width - Mm(4), bold=cells is block.header)
                if cells is block.header:
                    cell._tc.get_or_add_tcPr().append(_element("shd", val="clear", fill=TINT))
            if cells is block.header:
                row._tr.get_or_add_trPr().append(_element("tblHeader"))
        # Word joins two tables that touch.
        self.document.add_paragraph().paragraph_format.space_after = Pt(0)

    def _fill(self, paragraph: WordParagraph, block: Paragraph, width: int, *, bold: bool = False) -> None:
        if block.rtl:
            paragraph._p.get_or_add_pPr().insert_element_before(_element("bidi"), "w:spacing", "w:ind", "w:jc")
        for run in block.runs:
            for text, rtl in [("", False)] if run.picture else _by_direction(run.text, block.rtl):
                added = paragraph.add_run(text, "Hyperlink" if run.link else None)
                font = added.font
                font.bold = font.cs_bold = bold or "bold" in run.styles or None
                font.italic = font.cs_italic = "italic" in run.styles or None
                font.strike = "struck" in run.styles or None
                font.rtl = rtl or None
                if "code" in run.styles:
                    font.name = "Courier New"
                if run.picture:
                    self._picture(added, run, width)
                if run.link:
                    link = _element("hyperlink", added._r)
                    link.set(qn("r:id"), paragraph.part.relate_to(run.link, RELATIONSHIP_TYPE.HYPERLINK, True))
                    paragraph._p.append(link)

    def _picture(self, into: Any, run: Run, width: int) -> None:
        data = _for_word(run.picture, self.content.pictures[run.picture])
        image = Image.from_blob(data)
        height = Mm(210 if self.content.landscape else 297) - 3 * MARGIN
        scale = min(1, width / image.width, height / image.height)
        shape = into.add_picture(io.BytesIO(data), Emu(int(image.width * scale)))
        shape._inline.docPr.set("descr", run.text)


def _for_word(name: str, picture: bytes) -> bytes:
    """The picture, as a PNG if Word does not know its format or would show it on its side."""
    with suppress(*_UNKNOWN_PICTURE):
        if not (Image.from_blob(picture).ext == "jpg" and _TURNED.search(picture[:4096])):
            return picture
    from core.documents.typesetting import picture_of

    return picture_of(name, picture)


def _alignment(side: str, table_is_rtl: bool, text_is_rtl: bool) -> WD_ALIGN_PARAGRAPH:
    """A cell's alignment. Word swaps left and right in a paragraph that runs from right to left."""
    if side == "center":
        return WD_ALIGN_PARAGRAPH.CENTER
    is_right = side == "right" or (side == "start" and table_is_rtl)
    return WD_ALIGN_PARAGRAPH.RIGHT if is_right != text_is_rtl else WD_ALIGN_PARAGRAPH.LEFT


def _by_direction(text: str, rtl: bool) -> list[tuple[str, bool]]:
    """The text's stretches of each direction, which Word must be told. What is no letter goes with the one before."""
    directions = [rtl := is_rtl(character) if character.isalpha() else rtl for character in text]
    groups = groupby(zip(text, directions, strict=True), key=lambda pair: pair[1])
    return [("".join(character for character, _ in pairs), direction) for direction, pairs in groups]
