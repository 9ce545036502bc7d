"""A Markdown checklist as a plan. It is read by the line, since lists typed by hand are rarely strict Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from core.errors import UserError
from core.loop.plan import MAX_SUBSTEPS, TITLE_LENGTH, Step, Substep, phases, shortened
from core.loop.task import TaskFile
from core.text import both_ends, one_line, printable
from storage.files.prd_reader import MAX_STORIES

PROSE_LENGTH, SAMPLED, MAX_LINES = 8000, 50_000, 20_000
# How many times longer than its items the rest of a checklist may be.
PROSE_IN_A_PLAN, PROSE_IN_ANY_FILE, PROSE_IN_A_BARE_LIST = 10, 1, 0.5

_TICKS = "xX✓✔✅☑☒хХ×"
_BULLET = r"(?:[-*+•–—]|\d{1,4}[.)])"
_BOX = re.compile(rf"(?:{_BULLET}\s*+|(?=\[[ xX]\]))\\?\[\s*+([{_TICKS}/~>!?-]?)\ufe0f?\s*+\\?\](?![(\[:,])\s*+(.*)")
_HEADING = re.compile(r"(#{1,6})(?:\s++|(?<=##))(.*)")
_LABEL = re.compile(r"\*\*([^*]{1,60})\*\*:?|(\w[\w ()-]{0,40}):")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}+")
_RULE = re.compile(r"={3,}|-{3,}|\*{3,}|_{3,}")
_COMMENT = re.compile(r"^[ \t]*+<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]++:.*+\n(?: .*+\n)*+)++---\n")
_OPTIONAL = re.compile(
    r"(?:^[\W\d]*+|[(\[:/–—]\s?|\s-\s)(?:optional|future|nice.to.have.*|stretch|someday|later|out.of.scope.*)"
    r"(?: (?:work|tasks|items|steps|goals|ideas|features|extras|enhancements|improvements)\b.*)?\s?(?:[(:/].*|\W*)$",
    re.IGNORECASE,
)
_CALLED_A_PLAN = re.compile(r"(?<![a-z])(plan|to.?dos?|tasks|check.?list)(?![a-z])", re.IGNORECASE)
_CALLED_A_FORM = re.compile(r"(issue|pull.request|\bpr).template|bug.report|feature.request", re.IGNORECASE)


@dataclass(frozen=True)
class _Line:
    """A line or a fenced block. `level` is that of a heading, and 7 for a label such as **Later**."""

    text: str
    indent: int
    level: int = 0


@dataclass
class _Item:
    """A checkbox, with the checkboxes and the text that are indented under it."""

    wording: str
    ticked: bool
    indent: int
    phase: str
    parts: list["_Item"] = field(default_factory=list)
    details: list[str] = field(default_factory=list)


@dataclass
class _Outline:
    """A parsed checklist. Its characters in items (`listed`) and in prose (`unlisted`) show whether it is a plan."""

    title: str = ""
    items: list[_Item] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    listed: int = 0
    unlisted: int = 0


def is_evident(name: str, text: str) -> bool:
    outline = _outline(text[:SAMPLED])
    return outline.listed > 0 and outline.unlisted <= PROSE_IN_A_BARE_LIST * outline.listed


def read(name: str, text: str) -> TaskFile | None:
    if max(map(text.count, "\r\n")) > MAX_LINES:
        if is_evident(name, text):
            raise UserError(f"it has more than {MAX_LINES:,} lines. Split it.")
        return None
    if not (outline := _outline(text)).listed:
        return None
    is_open = any(not box.ticked for item in outline.items for box in (item, *item.parts))
    if outline.unlisted > _prose_allowed(name, text, outline, is_open) * outline.listed:
        return None
    if not is_open:
        raise UserError("nothing in it is open: every item is ticked or optional. Add one as “- [ ] what to do”.")
    if len(outline.items) > MAX_STORIES:
        raise UserError(f"it has {len(outline.items):,} items, and the limit is {MAX_STORIES:,}. Split it.")
    steps = _finished_first([_step(item) for item in outline.items])
    title = outline.title or next(step.title for step in steps if not step.passed)
    task = f"Finish the open items of the checklist “{one_line(outline.title or printable(name), TITLE_LENGTH)}”."
    prose = re.sub(r"\n{3,}", "\n\n", "\n".join(outline.prose)).strip()
    return TaskFile("sprint", title, f"{task}\n\n{both_ends(prose, PROSE_LENGTH)}".strip(), steps=steps)


def _prose_allowed(name: str, text: str, outline: _Outline, is_open: bool) -> float:
    if _CALLED_A_FORM.search(name) or (text.startswith("---") and "\nabout:" in text[:500]):
        return 0
    if _CALLED_A_PLAN.search(f"{name} {outline.title}"):
        return PROSE_IN_A_PLAN if is_open else PROSE_IN_ANY_FILE
    return PROSE_IN_ANY_FILE if is_open else PROSE_IN_A_BARE_LIST


def _step(item: _Item) -> Step:
    if len(item.parts) > MAX_SUBSTEPS:
        named = one_line(item.wording, 40)
        raise UserError(f"“{named}” has {len(item.parts)} sub-items, and the limit is {MAX_SUBSTEPS}. Split it.")
    title, whole = shortened(item.wording)
    details = [whole, *item.details]
    for part in item.parts:
        if part.details:
            details += [f"On “{one_line(part.wording, TITLE_LENGTH)}”:", *part.details]
    return Step(
        title,
        item.phase,
        description="\n".join(filter(None, details)),
        status="done" if item.ticked and all(part.ticked for part in item.parts) else "open",
        substeps=tuple(Substep.worded(part.wording, done=part.ticked) for part in item.parts),
        own_work_done=item.ticked,
    )


def _finished_first(steps: list[Step]) -> tuple[Step, ...]:
    """Moves finished steps to the front, into a phase of their own if that would cut another in two."""
    ordered = sorted(steps, key=lambda step: not step.passed)
    if len(phases(ordered)) > len(phases(steps)):
        return tuple(replace(step, phase="Done earlier") if step.passed else step for step in ordered)
    return tuple(ordered)


def _outline(text: str) -> _Outline:
    outline = _Outline()
    lines = list(_lines(text))
    if title := _title(lines):
        outline.title = one_line(title.text, TITLE_LENGTH)
    headings: list[_Line] = []
    pending_prose: list[str] = []
    item = None
    optional = False
    for line in (line for line in lines if line is not title):
        if line.level:
            headings = [*(above for above in headings if above.level < line.level), line]
            optional = any(_OPTIONAL.search(heading.text[:TITLE_LENGTH]) for heading in headings)
            item = None
            pending_prose = ["", f"{line.text}:"]
        elif box := _BOX.match(line.text):
            if box[2]:
                outline.listed += len(line.text)
                phase = one_line(headings[-1].text, TITLE_LENGTH) if headings else ""
                new = _Item(box[2], bool(box[1]) and box[1] in _TICKS, line.indent, phase)
                item = _attach(new, item, [] if optional else outline.items)
        elif item and line.text and line.indent > item.indent:
            outline.listed += len(line.text)
            owner = item.parts[-1] if item.parts and line.indent > item.parts[-1].indent else item
            owner.details.append(line.text)
        elif line.text:
            outline.unlisted += len(line.text)
            if not optional:
                outline.prose += [*pending_prose, " " * line.indent + line.text]
            item = None
            pending_prose = []
        elif not pending_prose:
            pending_prose = [""]
    return outline


def _attach(new: _Item, current: _Item | None, top_level: list[_Item]) -> _Item:
    """Puts a checkbox under the current item if it is indented, else at the top level. Returns the current one."""
    if current and new.indent > current.indent + 1:
        current.parts.append(new)
        return current
    top_level.append(new)
    return new


def _title(lines: list[_Line]) -> _Line | None:
    """The first heading, if it stands above everything else."""
    first, *others = [line for line in lines if line.level or _BOX.match(line.text)] or [_Line("", 0)]
    levels = [line.level for line in others if line.level]
    is_top = first.level < min(levels) if levels else first.level == 1
    return first if first.level and is_top else None


def _lines(text: str) -> Iterator[_Line]:
    text = _COMMENT.sub("", _FRONT_MATTER.sub("", printable(re.sub(r"\r\n?", "\n", text))))
    rows = [row.rstrip() for row in text.split("\n")]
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
                yield _Line("\n".join(block), indent)
        elif indent < 2 and (heading := _HEADING.match(words)):
            yield _Line(heading[2].rstrip("# ").strip("*_: "), 0, len(heading[1]))
        elif words[:1].isalnum() and not indent and not _BOX.match(words) and _RULE.fullmatch(below):
            yield _Line(words, 0, 1 if below[0] == "=" else 2)
        elif not indent and (label := _LABEL.fullmatch(words)) and _leads_a_list(rows[number + 1 : number + 3]):
            yield _Line((label[1] or label[2]).rstrip(":"), 0, 7)
        elif not _RULE.fullmatch(words):
            yield _Line(words, indent)


def _leads_a_list(following: list[str]) -> bool:
    return bool(_BOX.match("\n".join(following).lstrip()))
