"""A Markdown file as a plan: a story's or task's heading is a step, and so is a check box outside any."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from core.errors import UserError
from core.loop.plan import TITLE_LENGTH, Step, Substep, phases, shortened
from core.loop.state import Loop
from core.loop.task import TaskFile
from core.text import both_ends, lazy_pattern, one_line, printable
from storage.files import markdown, task_marks
from storage.files.markdown import Box, Line, Section
from storage.files.prd_stories import MAX_STORIES

# Where the agent finds a checklist that is none of the project's files.
PATH = "memory/checklist.md"

PROSE_LENGTH, SAMPLED, MAX_LINES = 8000, 50_000, 20_000
# How many times longer than its items the rest of a checklist may be.
PROSE_IN_A_PLAN, PROSE_IN_ANY_FILE, PROSE_IN_A_BARE_LIST = 10, 1, 0.5

_CALLED_A_PLAN = lazy_pattern(r"(?<![a-z])(plan|to.?dos?|tasks|check.?list|prd|stories)(?![a-z])", re.IGNORECASE)
_PART_OF_A_PLAN = lazy_pattern(r"\b(?:phase \d|tasks|implementation)\b", re.IGNORECASE)
_CALLED_A_FORM = lazy_pattern(r"(issue|pull.request|\bpr|^).?template|bug.report|feature.request", re.IGNORECASE)
_CALLED_A_MANUAL = lazy_pattern(r"(?:^|/)(?:readme|contributing|changelog|agents|claude|skill)\.\w+$", re.IGNORECASE)


@dataclass
class _Plan:
    """What a document asks for. Its characters in items (`listed`) and in prose show whether it is a plan at all."""

    document: Section
    has_task_headings: bool
    only_criteria: bool
    """No work is open but the boxes that say when the whole is done. Otherwise those are prose, and no steps."""
    steps: list[Step] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    listed: int = 0

    @property
    def unlisted(self) -> int:
        return _length([line for line in self.document.lines if not line.level]) - self.listed

    @cached_property
    def summaries(self) -> dict[str, Box]:
        """The boxes of an overview, which stand for task headings, by their label."""
        sections = [section for top in self.document.sections for section in top.walk()]
        tasks = [section for section in sections if task_marks.is_task(section)]
        times = Counter(task_marks.label(task.heading.text) for task in tasks)
        criteria = {box.line for task in tasks for box in task.boxes}
        boxes = ((task_marks.label(box.wording), box) for box in self.document.boxes if box.line not in criteria)
        return {label: box for label, box in boxes if label and times[label] == 1}

    @property
    def upcoming(self) -> Step | None:
        return next((step for step in self.steps if not step.passed), None)

    def take(self, section: Section) -> None:
        """Adds a section that is no task itself."""
        phase = "" if section is self.document else one_line(section.heading.text, TITLE_LENGTH)
        if phase and any(isinstance(block, Line) and block.text for block in section.blocks):
            self.prose += ["", section.heading.plain]
        for block in section.blocks:
            if isinstance(block, Section):
                self._take_inner(block, phase)
            elif isinstance(block, Box):
                self._take_box(block, phase)
            else:
                self.prose.append(block.plain)

    def _take_inner(self, section: Section, phase: str) -> None:
        is_task = task_marks.is_task(section)
        if task_marks.is_left_out(section):
            self.listed += sum(map(_box_length, section.boxes))
            is_wanted = task_marks.is_open(section) if is_task else not all(box.ticked for box in section.boxes)
            self.left_out += [one_line(section.heading.text, TITLE_LENGTH)] if is_wanted else []
        elif is_task:
            self.steps.append(_task_step(section, phase, self.summaries.get(task_marks.label(section.heading.text))))
            self.listed += _length(section.lines)
        elif self._is_about_the_end(section):
            self.prose += ["", section.heading.plain, *(line.plain for line in section.lines)]
        else:
            self.take(section)

    def _is_about_the_end(self, section: Section) -> bool:
        if self.only_criteria or any(map(task_marks.is_task, section.walk())):
            return False
        return task_marks.is_criteria(section) or (self.has_task_headings and task_marks.is_closing_checklist(section))

    def _take_box(self, box: Box, phase: str) -> None:
        self.listed += _box_length(box)
        if self.summaries.get(task_marks.label(box.wording)) is box:
            return
        kept, dropped = ([], [box]) if task_marks.is_dropped(box) else task_marks.sorted_out(box.parts)
        self.left_out += [one_line(each.wording, TITLE_LENGTH) for each in dropped if not each.ticked]
        if not task_marks.is_dropped(box):
            self.steps.append(_box_step(box, kept, phase))


def is_evident(name: str, text: str) -> bool:
    plan = _plan(text[:SAMPLED])
    return bool(plan.document.boxes) and plan.unlisted <= PROSE_IN_A_BARE_LIST * plan.listed


def read(name: str, text: str) -> TaskFile | None:
    if len(text.splitlines()) > MAX_LINES:
        if is_evident(name, text):
            raise UserError(f"it has more than {MAX_LINES:,} lines. Split it.")
        return None
    plan = _plan(text)
    if not (plan.listed and _is_meant_as_plan(name, text, plan)):
        return None
    if (upcoming := plan.upcoming) is None:
        raise UserError("nothing in it is open: every item is ticked or optional. Add one as “- [ ] what to do”.")
    if len(plan.steps) > MAX_STORIES:
        raise UserError(f"it has {len(plan.steps):,} items, and the limit is {MAX_STORIES:,}. Split it.")
    title = one_line(plan.document.heading.text, TITLE_LENGTH)
    task = f"Finish the open items of the checklist “{title or one_line(printable(name), TITLE_LENGTH)}”."
    prose = re.sub(r"\n{3,}", "\n\n", "\n".join(plan.prose)).strip()
    goal = f"{task}\n\n{both_ends(prose, PROSE_LENGTH)}".strip()
    steps = _finished_first(plan.steps)
    return TaskFile("sprint", title or upcoming.title, goal, text, steps, left_out=tuple(plan.left_out))


def render(loop: Loop) -> str:
    """The file that the loop came with, with its passed steps ticked."""
    return markdown.with_ticks(loop.source, {number for step in loop.steps if step.passed for number in step.lines})


def _plan(text: str) -> _Plan:
    document = markdown.parse(text)
    has_task_headings = any(task_marks.is_task(section) for top in document.sections for section in top.walk())
    is_a_story = bool(task_marks.label(document.heading.text))
    has_only_own_boxes = 0 < len(document.own_boxes) == len(document.boxes)
    is_one_task = task_marks.has_only_criteria(document) or (is_a_story and has_only_own_boxes)
    if is_one_task and document.heading.text and not has_task_headings:
        listed = sum(map(_box_length, document.boxes))
        return _Plan(document, is_a_story, not is_a_story, [_task_step(document, "")], listed=listed)
    plans = [_Plan(document, has_task_headings, only_criteria) for only_criteria in (False, True)]
    for plan in plans:
        plan.take(document)
    return next((plan for plan in plans if plan.upcoming), plans[0])


def _is_meant_as_plan(name: str, text: str, plan: _Plan) -> bool:
    if _CALLED_A_FORM.search(name) or (text.startswith("---") and "\nabout:" in text[:500]):
        return False
    is_open = plan.upcoming is not None
    may_be_wordy = not (plan.only_criteria or _CALLED_A_MANUAL.search(name))
    is_called_a_plan = may_be_wordy and _CALLED_A_PLAN.search(f"{name} {plan.document.heading.text}")
    if not plan.document.boxes:
        return bool(is_called_a_plan) and is_open and len(plan.steps) > 1
    prose_allowed: float
    if not is_open:
        prose_allowed = PROSE_IN_ANY_FILE if is_called_a_plan else PROSE_IN_A_BARE_LIST
    elif is_called_a_plan or (may_be_wordy and plan.has_task_headings):
        prose_allowed = math.inf
    elif may_be_wordy and any(_PART_OF_A_PLAN.search(step.phase) for step in plan.steps):
        prose_allowed = PROSE_IN_A_PLAN
    else:
        prose_allowed = PROSE_IN_ANY_FILE
    return plan.unlisted <= prose_allowed * plan.listed


def _task_step(section: Section, phase: str, summary: Box | None = None) -> Step:
    own_box, boxes = Box.on(section.heading), task_marks.criteria_of(section)
    title, whole = shortened(own_box.wording if own_box else section.heading.text)
    # The boxes are the criteria, so those after the last prose need not be in the description too.
    prose = [block for inner in section.walk() for block in inner.blocks if isinstance(block, Line) and block.text]
    end = max((line.number for line in prose), default=-1)
    body = "\n".join(line.plain for line in section.lines if line.number <= end).strip("\n")
    required = task_marks.sorted_out(boxes)[0] + ([summary] if summary else [])
    marked = [box.line for box in required if not box.ticked] + ([section.heading] if own_box or not required else [])
    is_open = task_marks.is_open(section) and not (summary and summary.ticked)
    return Step(
        title,
        phase,
        criteria=tuple("\n  ".join([box.wording, *box.details]) for box in boxes),
        description=f"{whole}\n{body}".strip(),
        status="open" if is_open else "done",
        lines=tuple(line.number for line in marked if is_open),
    )


def _box_step(box: Box, parts: list[Box], phase: str) -> Step:
    title, whole = shortened(box.wording)
    details = [whole, *box.details]
    for part in parts:
        if part.details:
            details += [f"On “{one_line(part.wording, TITLE_LENGTH)}”:", *part.details]
    unticked = tuple(each.line.number for each in (box, *parts) if not each.ticked)
    return Step(
        title,
        phase,
        description="\n".join(filter(None, details)),
        status="open" if unticked else "done",
        substeps=tuple(Substep.worded(part.wording, done=part.ticked) for part in parts),
        own_work_done=box.ticked,
        lines=unticked,
    )


def _finished_first(steps: list[Step]) -> tuple[Step, ...]:
    """Moves finished steps to the front, into a phase of their own if that would cut another in two."""
    ordered = sorted(steps, key=lambda step: not step.passed)
    if len(phases(ordered)) > len(phases(steps)):
        return tuple(replace(step, phase="Done earlier") if step.passed else step for step in ordered)
    return tuple(ordered)


def _length(lines: list[Line]) -> int:
    return sum(len(line.text) for line in lines)


def _box_length(box: Box) -> int:
    return sum(len(each.line.text) + sum(map(len, each.details)) for each in (box, *box.parts))
