"""What the headings and boxes of a Markdown plan are marked as: a task, criteria, finished or left out."""

import re
from collections.abc import Callable

from core.loop.plan import TITLE_LENGTH
from core.text import any_of, lazy_pattern, one_line
from storage.files.markdown import LABEL_LEVEL, Box, Line, Section


def _whole_heading(words: str) -> re.Pattern[str]:
    return lazy_pattern(rf"[\W\d]*+(?:{words})\W*?(?:\(.*)?$", re.IGNORECASE)


_TASK_HEADING = lazy_pattern(
    r"[\W\d]*+(?P<label>(?i:(?:user.)?story|task|us)(?:[ #-]{0,2}(?:[A-Z]{1,4}-?)?\d++(?:\.\d++)*+[a-z]?| [A-Z](?=:)))"
)
_NUMBERED_HEADING = lazy_pattern(r"\W*+(?:(?i:step|ticket|issue|bug|fix) #?\d|[A-Z]{1,8}-\d|T\d|(?i:task|story):)")
_BOX_WITH_TASK_ID = lazy_pattern(r"\W*+T-?\d{2}")
_STORIES_HEADING = _whole_heading(r"(?:user )?stories")
_CRITERIA_HEADING = _whole_heading(
    r"(?:(?:acceptance|success|completion|exit|done|verification) )?criteria|acceptance|definition of done|done when"
)
_CHECKS_HEADING = _whole_heading(
    r"(?:(?:self.)?review|final|testing|verification|validation|completion|quality) check(?:list|s)"
    r"|verification|self.review|success metrics"
)
_DONE = r"(?:done|completed?|finished|implemented)"
_DONE_HEADING = any_of(
    r"^[\W\d]*?[✅✓✔☑]",
    rf"(?:[✅✓✔☑]|\[x\])\W*?(?:{_DONE}\W*?)?(?:\(.*)?$",
    rf"(?:[(\[–—]\s?|\s-\s){_DONE}\W*+$",
)
_STATUS = lazy_pattern(r"\W*+status[*_ ]*+:\W*+(.*)", re.IGNORECASE)

_NOT_NOW = (
    r"(?:optional|deferred|postponed|cancell?ed|skipped|dropped|abandoned|won.?t.(?:do|fix)|future|stretch.goals?"
    r"|nice.to.haves?|out.of.scope|post.mvp)"
)
_LEFT_OUT_HEADING = any_of(
    rf"(?:^[\W\d]*+|[(\[:/–—]\s?|\s-\s)(?:{_NOT_NOW}|nice.to.have.*|out.of.scope.*|stretch|someday|later|non.goals)"
    r"(?: (?:work|tasks|items|steps|goals|ideas|features|extras|enhancements|improvements)\b.*)?\s?(?:[(:/].*|\W*)$"
)
_IDS = r"(?:[\W\d]|\[(?:P|US\d+)\]|(?:task|story|step)(?=\s\d)|[A-Z]{1,8}+(?=-?\d)){0,20}?"
_REASON = r"(?:\s?[:;(–—-].*| (?:to|until|for|if|as|because|cleanup)\b.*)?"
# In the middle of a wording these words are its subject: "Add a note (optional) to the order".
_LEFT_OUT_WORDING = any_of(
    rf"^{_IDS}(?:[(\[]{_NOT_NOW}{_REASON}[)\]]|{_NOT_NOW}\**(?::|\s[–—-]))",
    rf"[(\[]\**{_NOT_NOW}{_REASON}\**[)\]]\W*+$",
    rf"\s[–—-]\s\W{{0,5}}{_NOT_NOW}\**{_REASON}\W*+$",
)
_STRUCK_OUT = any_of(rf"^{_IDS}~~")


def is_task(section: Section) -> bool:
    """Whether a heading is one story or task, as opposed to a phase or a group of them."""
    _, *inner = section.walk()
    heading, boxes = section.heading, section.boxes
    if any(_TASK_HEADING.match(each.heading.text) for each in inner):
        return False
    if any(_BOX_WITH_TASK_ID.match(box.wording) for box in boxes):
        return False
    if _TASK_HEADING.match(heading.text) or Box.on(heading):
        return True
    is_story = _STORIES_HEADING.match(section.above[:TITLE_LENGTH]) and not is_criteria(section)
    is_innermost = all(each.heading.level == LABEL_LEVEL or is_criteria(each) for each in inner)
    is_named_as_one = _NUMBERED_HEADING.match(heading.text) or (is_story and is_innermost)
    return bool(boxes and is_named_as_one) or has_only_criteria(section)


def has_only_criteria(section: Section) -> bool:
    criteria = [box for inner in section.sections if is_criteria(inner) for box in inner.boxes]
    return bool(criteria) and len(criteria) == len(section.boxes) and not is_criteria(section)


def is_criteria(section: Section) -> bool:
    return bool(_CRITERIA_HEADING.match(section.heading.text[:TITLE_LENGTH]))


def is_closing_checklist(section: Section) -> bool:
    return bool(_CHECKS_HEADING.match(section.heading.text[:TITLE_LENGTH]))


def label(wording: str) -> str:
    """What a story or a task is called by, such as "task 3"."""
    return found["label"].lower() if (found := _TASK_HEADING.match(wording)) else ""


def _has_status(section: Section, words: str) -> bool:
    """Whether a line such as "**Status:** done" under a heading holds one of these words."""
    found = (_STATUS.match(block.text) for block in section.blocks if isinstance(block, Line))
    said = next((status[1] for status in found if status), "")
    return bool(re.match(rf"{words}(?: (?:on|in|to|until) |\s*+(?:[^\w\s]|$))", said, re.IGNORECASE))


def is_left_out(section: Section) -> bool:
    heading = Box.on(section.heading) or Box(section.heading, "", False, section.heading.text)
    if is_task(section):
        return is_dropped(heading) or _has_status(section, _NOT_NOW)
    return is_dropped(heading) or bool(_LEFT_OUT_HEADING.search(heading.wording[:TITLE_LENGTH]))


def _is_marked_out(box: Box) -> bool:
    # A dash cancels an item, except on Kiro's numbered tasks, where it means begun.
    is_cancelled = box.mark == "-" and not box.number
    return box.starred or is_cancelled or bool(_STRUCK_OUT.match(box.wording[:TITLE_LENGTH]))


def is_dropped(box: Box) -> bool:
    return _is_marked_out(box) or bool(_LEFT_OUT_WORDING.search(one_line(box.wording, 2 * TITLE_LENGTH)))


def sorted_out(boxes: list[Box], is_out: Callable[[Box], bool] = is_dropped) -> tuple[list[Box], list[Box]]:
    """The boxes to be done, and those that are left out. What stands under one of the latter goes with it."""
    kept: list[Box] = []
    dropped: list[Box] = []
    above = None
    for box in boxes:
        if not (above and above.holds(box)):
            above = box if is_out(box) else None
            (dropped if above else kept).append(box)
    return kept, dropped


def criteria_of(task: Section) -> list[Box]:
    """A task's boxes. One that calls something optional is among them, since its own words tell the agent so."""
    return sorted_out([each for box in task.boxes for each in (box, *box.parts)], _is_marked_out)[0]


def is_open(task: Section) -> bool:
    own_box = Box.on(task.heading)
    if (own_box and own_box.ticked) or _DONE_HEADING.search(task.heading.text[:TITLE_LENGTH]):
        return False
    boxes = sorted_out(criteria_of(task))[0]
    return not _has_status(task, _DONE) and (not boxes or not all(box.ticked for box in boxes))
