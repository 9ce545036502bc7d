"""Markdown as sections and check boxes. It is read by the line, since typed lists are rarely strict Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from core.text import lazy_pattern, printable

LABEL_LEVEL = 7

_TICKS = "xX✓✔✅☑☒хХ×"
_BULLET = r"(?:[-*+•–—]|\d{1,4}[.)])"
_BRACKETS = rf"\\?\[(?P<inside>\s*+(?P<mark>[{_TICKS}/~>!?-]?)\ufe0f?\s*+)\\?\](?![(\[:,])"
_BOX = lazy_pattern(rf"(?:{_BULLET}\s*+|(?=\[[ xX~-]\])){_BRACKETS}\s*+(?P<star>\\?\*\s)?\s*+(?P<wording>.*)")
_NUMBER = lazy_pattern(r"\**(\d++(?:\.\d++)*+)\.?\s")
_HEADING = lazy_pattern(r"(#{1,6})(?:\s++|(?<=##))(.*)")
_LABEL = lazy_pattern(r"\*\*([^*]{1,100})\*\*:?|(\w[\w ()-]{0,40}):")
_FENCE = lazy_pattern(r"`{3,}+(?!.*`)|~{3,}+")
_RULE = lazy_pattern(r"={3,}|-{3,}|\*{3,}|_{3,}")
_COMMENT = lazy_pattern(r"^[ \t]*+<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_FRONT_MATTER = lazy_pattern(r"\A---\n(?:[\w-]++:.*+\n(?: .*+\n)*+)++---\n")


@dataclass(frozen=True)
class Line:
    """A line or a fenced block. `level` is that of a heading, or LABEL_LEVEL for a label such as **Later**."""

    number: int
    text: str
    indent: int = 0
    level: int = 0

    @property
    def plain(self) -> str:
        return f"{self.text}:" if self.level else " " * self.indent + self.text


@dataclass
class Box:
    """A check box. `parts` are the boxes under it, at any depth, and `details` the text under it."""

    line: Line
    mark: str
    starred: bool
    wording: str
    parts: list["Box"] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    @classmethod
    def on(cls, line: Line) -> "Box | None":
        found = _BOX.match(line.text)
        return cls(line, found["mark"], bool(found["star"]), found["wording"]) if found else None

    @property
    def ticked(self) -> bool:
        return bool(self.mark) and self.mark in _TICKS

    @property
    def number(self) -> str:
        """The number that its wording begins with, such as 2.1."""
        return found[1] if (found := _NUMBER.match(self.wording)) else ""

    def holds(self, other: "Box") -> bool:
        is_numbered_under = bool(self.number) and other.number.startswith(f"{self.number}.")
        return other.line.indent > self.line.indent + 1 or is_numbered_under


@dataclass
class Section:
    """A heading and what stands under it: as a tree in `blocks`, and flat in `lines`."""

    heading: Line
    above: str = ""
    """The heading that it stands under."""
    blocks: list["Line | Box | Section"] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    @property
    def sections(self) -> list["Section"]:
        return [block for block in self.blocks if isinstance(block, Section)]

    @property
    def own_boxes(self) -> list[Box]:
        return [block for block in self.blocks if isinstance(block, Box)]

    def walk(self) -> Iterator["Section"]:
        """This section and all that it holds."""
        yield self
        for section in self.sections:
            yield from section.walk()

    @property
    def boxes(self) -> list[Box]:
        return [box for section in self.walk() for box in section.own_boxes]


def parse(text: str) -> Section:
    """The document as one section, whose heading is its title or empty."""
    lines = list(_lines(text))
    title = _title(lines)
    path = [Section(title or Line(0, ""))]
    box: Box | None = None
    for line in (line for line in lines if line is not title):
        while line.level and path[1:] and path[-1].heading.level >= line.level:
            path.pop()
        for section in path:
            section.lines.append(line)
        if line.level:
            path.append(Section(line, path[-1].heading.text))
            path[-2].blocks.append(path[-1])
            box = None
        else:
            box = _add(line, path[-1], box)
    return path[0]


def with_ticks(text: str, numbers: set[int]) -> str:
    """The text with these lines ticked. A heading that has no box gets a mark at its end."""
    rows = text.splitlines(keepends=True)
    for number in numbers:
        row = rows[number]
        if box := _BOX.search(row):
            rows[number] = f"{row[: box.start('inside')]}x{row[box.end('inside') :]}"
        else:
            words = row.rstrip()
            rows[number] = f"{words} ✅{row[len(words) :]}"
    return "".join(rows)


def _add(line: Line, section: Section, current: Box | None) -> Box | None:
    """Puts a line under the current box if it belongs there, else into the section. Returns the new current box."""
    if new := Box.on(line):
        if not new.wording:
            return current
        if current and current.holds(new):
            current.parts.append(new)
            return current
        section.blocks.append(new)
        return new
    if current and line.text and line.indent > current.line.indent:
        is_on_a_part = current.parts and line.indent > current.parts[-1].line.indent
        (current.parts[-1] if is_on_a_part else current).details.append(line.text)
        return current
    section.blocks.append(line)
    return None if line.text else current


def _title(lines: list[Line]) -> Line | None:
    """The first heading, if it stands above everything else."""
    first, *others = [line for line in lines if line.level or _BOX.match(line.text)] or [Line(0, "")]
    levels = [line.level for line in others if line.level]
    is_top = first.level < min(levels) if levels else first.level == 1
    return first if first.level and is_top else None


def _lines(text: str) -> Iterator[Line]:
    text = "\n".join(printable(row).replace("\xa0", " ").rstrip() for row in text.splitlines())
    rows = _COMMENT.sub(_blanked, _FRONT_MATTER.sub(_blanked, text)).split("\n")
    numbered = iter(enumerate(rows))
    for number, row in numbered:
        words = row.lstrip()
        below = "".join(rows[number + 1 : number + 2])
        indent = len(row[: len(row) - len(words)].expandtabs(4))
        if fence := _FENCE.match(words):
            block = [words]
            for _, inner in numbered:
                block.append(inner.removeprefix(" " * indent))
                if inner.lstrip().startswith(fence[0]) and not inner.lstrip().strip(fence[0][0]):
                    break
            if indent or not any(_BOX.match(inner.lstrip()) for inner in block):
                yield Line(number, "\n".join(block), indent)
        elif indent < 2 and (heading := _HEADING.match(words)):
            yield Line(number, heading[2].rstrip("# ").strip("*_: "), level=len(heading[1]))
        elif words[:1].isalnum() and not indent and not _BOX.match(words) and _RULE.fullmatch(below):
            yield Line(number, words, level=1 if below[0] == "=" else 2)
        elif not indent and (label := _LABEL.fullmatch(words)) and _leads_a_list(rows[number + 1 : number + 3]):
            yield Line(number, (label[1] or label[2]).rstrip(":"), level=LABEL_LEVEL)
        elif not _RULE.fullmatch(words):
            yield Line(number, words, indent)


def _blanked(found: re.Match[str]) -> str:
    """Only the line breaks of a match, so that the lines after it keep their numbers."""
    return "\n" * found[0].count("\n")


def _leads_a_list(following: list[str]) -> bool:
    return bool(_BOX.match("\n".join(following).lstrip()))
