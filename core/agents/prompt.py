"""A turn's prompt. Every part but the goal and unread guidance is bounded, so a long loop's prompts do not grow."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from core.loop.jobs import TurnKind
from core.loop.plan import Step
from core.loop.state import Guidance, Loop
from core.text import both_ends, head, one_line

STEPS_BEHIND, STEPS_AHEAD = 8, 8
NOTES_BUDGET, GUIDANCE_BUDGET = 1200, 4000
SUMMARY_LINE = 200


def build_prompt(loop: Loop, kind: TurnKind, *, answers_in_text: bool) -> str:
    sections = {
        "Goal": loop.goal,
        "Files from the user, in the current directory": _bullets(_file_names(loop)),
        "Plan": _outline(loop),
        "Notes from earlier turns": _bullets(_newest(loop.notes, NOTES_BUDGET)),
        "What the user said earlier": _bullets(_newest(_said(loop.guidance[: loop.guidance_read]), GUIDANCE_BUDGET)),
        "New from the user: follow it": _bullets(_said(loop.unread)),
        "Current step": _current_step(loop),
        "Failed attempts: do not repeat them, try another way": _attempts(loop),
        "Your answer": _text(f"{kind}-result") if answers_in_text else "",
    }
    return "\n\n".join([_text(kind), *(f"# {title}\n{body}" for title, body in sections.items() if body)]) + "\n"


@cache
def _text(name: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text("utf-8").strip()


def _file_names(loop: Loop) -> list[str]:
    files = [*loop.attachments, *(file for guidance in loop.guidance for file in guidance.files)]
    return list(dict.fromkeys(file.name for file in files))


def _outline(loop: Loop) -> str:
    current = loop.step_number or len(loop.steps)
    first, last = max(current - STEPS_BEHIND, 1), min(current + STEPS_AHEAD, len(loop.steps))
    lines = [_outline_line(number, loop.steps[number - 1]) for number in range(first, last + 1)]
    if len(lines) < len(loop.steps):
        lines.append(f"(Steps {first} to {last} of {len(loop.steps)}.)")
    return "\n".join(lines)


def _outline_line(number: int, step: Step) -> str:
    outcome = f": {one_line(step.summary, SUMMARY_LINE)}" if step.passed and step.summary else ""
    return f"{number}. [{step.status}] {step.title}{outcome}"


def _current_step(loop: Loop) -> str:
    if (step := loop.step) is None:
        return ""
    lines = [f"Step {loop.step_number}: {step.title}"]
    if step.criteria:
        lines += ["It is done when:", _bullets(step.criteria)]
    if step.substep:
        lines.append(f"In this turn, do only this sub-step of it: {step.substep.title}")
    if loop.last_summary and not loop.failures:
        lines.append(f"The last turn said: {head(loop.last_summary, 3 * SUMMARY_LINE)}")
    return "\n".join(lines)


def _attempts(loop: Loop) -> str:
    lines = []
    for number, attempt in enumerate(loop.attempts, 1):
        error = attempt.error if number == len(loop.attempts) else both_ends(attempt.error, SUMMARY_LINE)
        tried = f" tried: {one_line(attempt.strategy, SUMMARY_LINE)}\nIt" if attempt.strategy else ""
        lines.append(f"Attempt {number}{tried} failed with:\n{error}")
    return "\n\n".join(lines)


def _said(guidance: Iterable[Guidance]) -> list[str]:
    def words(one: Guidance) -> str:
        text = " ".join([one.text, *(f"(sent the file {file.name})" for file in one.files)]).strip()
        return f"Asked “{one_line(one.question, SUMMARY_LINE)}”, the user answered: {text}" if one.question else text

    return [words(one) for one in guidance]


def _newest(texts: Sequence[str], budget: int) -> list[str]:
    """As many of the last texts as fit, in their order."""
    kept: list[str] = []
    for text in reversed(texts):
        if kept and len(text) > budget:
            break
        kept.append(head(text, budget))
        budget -= len(text)
    return kept[::-1]


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
