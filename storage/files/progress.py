"""progress.txt: what each story came to, and what later turns should know."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from core.loop.plan import Step
from core.loop.state import Loop
from core.text import indentation, one_line, printable

PATH = "progress.txt"
DIGEST_LENGTH, PATTERNS_LENGTH, LEARNING_LENGTH, ENTRY_LINE = 1000, 650, 300, 3000
# How much of a long log is read, at its patterns and at its end.
WINDOW = 100_000

_REMARKS = {"obsolete": " (no longer needed)", "skipped": " (skipped, not done)"}
_PATTERNS = re.compile(r"^[\ufeff#*_ \t]*+codebase patterns[*_: \t\r]*$", re.IGNORECASE | re.MULTILINE)
_LEARNINGS = re.compile(r"[-#*_ \t]*(?:key )?learnings\b[^:]{0,40}(?::[*_ \t]*(.*))?$", re.IGNORECASE)
_SECTION_END = re.compile(r"#+ |\s*(?:-{3,}|={3,})")
_BULLET = re.compile(r"^\s*[-*•]\s+")


def render(loop: Loop) -> str:
    """Renders the stories that this loop ended. Those that came finished have no `ended_at`."""
    return "\n".join(_entry(step) for step in loop.steps if step.status != "open" and step.ended_at)


def _entry(step: Step) -> str:
    time = f"{datetime.fromtimestamp(step.ended_at, UTC):%Y-%m-%d %H:%M} UTC"
    lines = [f"## {time} - {step.story}: {step.title}{_REMARKS.get(step.status, '')}", *_bullets([step.summary])]
    for heading, items in (("Evidence", step.evidence), ("Learnings", step.notes.splitlines())):
        if bullets := _bullets(items):
            lines += [f"- {heading}:", *(f"  {bullet}" for bullet in bullets)]
    return "\n".join([*lines, "---", ""])


def _bullets(texts: Iterable[str], limit: int = ENTRY_LINE) -> list[str]:
    return [f"- {line}" for text in texts if (line := one_line(_BULLET.sub("", text), limit))]


def digest(earlier_text: str) -> str:
    """The "Codebase Patterns" section, then the newest learnings; of a log that marks neither, its last lines."""
    lines = printable(earlier_text[-WINDOW:]).lstrip("\ufeff").splitlines()
    patterns, learnings = list(_patterns(earlier_text)), list(_learnings(lines))
    if not patterns and not learnings:
        learnings = [line for line in lines if not _SECTION_END.match(line)]
    first = _fitting(patterns, PATTERNS_LENGTH if learnings else DIGEST_LENGTH)
    newest = _fitting(reversed(learnings), DIGEST_LENGTH - sum(len(line) + 1 for line in first))
    return "\n".join(dict.fromkeys([*first, *reversed(newest)]))


def _patterns(text: str) -> Iterator[str]:
    if heading := _PATTERNS.search(text):
        for line in printable(text[heading.end() : heading.end() + WINDOW]).splitlines():
            if _SECTION_END.match(line) and not line.startswith("### "):
                return
            yield line


def _learnings(lines: list[str]) -> Iterator[str]:
    """The lines under each "Learnings" label. A label that is a bullet holds only what is indented under it."""
    label = ""
    for line in lines:
        if found := _LEARNINGS.match(line):
            label = line
            yield found[1] or ""
        elif _SECTION_END.match(line) or (
            _BULLET.match(label) and line.strip() and indentation(line) <= indentation(label)
        ):
            label = ""
        elif label:
            yield line


def _fitting(texts: Iterable[str], budget: int) -> list[str]:
    kept: list[str] = []
    for text in dict.fromkeys(texts):
        for bullet in _bullets([text], LEARNING_LENGTH):
            if (budget := budget - len(bullet) - 1) < 0:
                return kept
            kept.append(bullet)
    return kept
