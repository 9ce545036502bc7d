"""A pull request's title and description."""

import hashlib
import re
from collections.abc import Sequence

from bot.chat.texts import receipt
from bot.chat.texts.forge_markdown import safe_block, safe_line, safe_markdown
from bot.chat.texts.report import report_of
from core.loop.state import Loop
from core.projects.outgoing import CommitSummary
from core.text import head, one_line

TITLE_LENGTH = 200
TASK_LENGTH = 1000
MAX_LENGTH = 50_000
"""GitHub takes 65,536 characters."""
_FOLDED = "<details><summary>Details</summary>\n\n{}\n\n</details>"
_SEALED = re.compile(r"(?P<text>.*)\n\n\[//\]: # \(ralphbot (?P<digest>\w+)\)", re.DOTALL)
_RELEASED = re.compile(r"The receipt from ralphbot:\n\n```text\n(?:(?!```).)*```", re.DOTALL)


def title(loop: Loop, commits: Sequence[CommitSummary]) -> str:
    """The single commit's subject, else the loop's title. A text that was cut off gives way to a whole one."""
    subjects = [commit.subject for commit in reversed(commits)]
    steps = [step.title for step in loop.steps]
    choices = [text for text in (*(subjects if len(commits) == 1 else ()), loop.title, *subjects, *steps) if text]
    whole = (text for text in choices if len(text) <= TITLE_LENGTH and not text.endswith("…"))
    return safe_line(next(whole, f"Changes on {loop.branch}"))


def description(loops: Sequence[Loop], closes: Sequence[int], commit: str) -> str:
    """The report and the evidence of each loop of a chain, and the issues that it closes."""
    room = MAX_LENGTH // len(loops)
    parts = [_section(loop, loops[:place], room) for place, loop in enumerate(loops)]
    if commit != loops[-1].head:
        parts.insert(0, "**This is unverified:** the branch was changed after the checks had run.")
    text = "\n\n".join([*parts, *(f"Closes #{number}" for number in closes)])
    return f"{text}\n\n[//]: # (ralphbot {_digest(text)})"


def is_unedited(body: str) -> bool:
    """Whether a description is still as ralphbot wrote it. Its last line, which no forge shows, has its digest."""
    body = body.replace("\r\n", "\n").strip()
    if sealed := _SEALED.fullmatch(body):
        return sealed["digest"] == _digest(sealed["text"])
    return bool(_RELEASED.fullmatch(body))


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]


def _evidence(loop: Loop, earlier: Sequence[Loop]) -> str:
    """The receipt's evidence, without the cautions that an earlier loop's part has given."""
    if loop.state != "done":
        return f"The loop is {loop.state}: this work is unverified."
    given = {line for one in earlier if one.state == "done" and one.verdict for line in one.verdict.all_cautions}
    return "\n".join(line for line in receipt.evidence(loop).split("\n") if line not in given)


def _section(loop: Loop, earlier: Sequence[Loop], room: int) -> str:
    """One loop's part. Its longer texts are cut before they are rewritten, so no cut can open a block of code."""
    proof, is_follow_up = _evidence(loop, earlier), bool(earlier)
    task = [one_line(loop.goal, TASK_LENGTH), *(one_line(change.text, TASK_LENGTH) for change in loop.goal_changes)]
    asked = [] if is_follow_up else [f"Task: {task[0]}", *(f"Changed later: {text}" for text in task[1:])]
    details = "\n".join(filter(None, [*asked, receipt.details(loop)]))
    limit = room
    while True:
        parts = [
            safe_markdown(f"## Follow-up: {loop.title}") if is_follow_up else "",
            safe_markdown(head(report_of(loop), limit)),
            "" if is_follow_up else "### Evidence",
            safe_markdown(head(proof, limit).replace("\n", "\n\n")),
            _FOLDED.format(safe_block(head(details, limit))) if details else "",
        ]
        if len(section := "\n\n".join(filter(None, parts))) <= room or limit == 1:
            return section
        limit //= 2
