"""Reading an answer in a loop with no plan, where nothing but the promise says "done"."""

import re
from collections.abc import Iterator
from contextlib import suppress

from core.agents.results import UnusableAnswer, read_result
from core.loop.draft import SUMMARY_LENGTH
from core.loop.results import Result, WorkResult
from core.text import printable, tail

PROGRESS_LENGTH = 600

_PROMISE = re.compile(r"^[ \t]*<promise>((?:(?!</?promise>).){0,5000})</promise>[ \t]*$", re.MULTILINE | re.DOTALL)
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_TAGGED = re.compile(r"<(promise|result)>(?:(?!<\1>).){0,5000}?</\1>", re.DOTALL)


def read_iteration(answer: str | Result, prompt: str, promise: str, *, unattended: bool = False) -> WorkResult:
    """A result is optional here. It may ask or fail, but its "done" counts for nothing."""
    length = SUMMARY_LENGTH if unattended else PROGRESS_LENGTH
    text = answer if isinstance(answer, str) else getattr(answer, "summary", "")
    own_words = printable(text).replace(printable(prompt).strip(), "")
    said = tail(_TAGGED.sub("", own_words[-10 * length :]).strip(), length)
    result = answer.model_copy(update={"summary": said}) if isinstance(answer, WorkResult) else None
    with suppress(UnusableAnswer):
        if isinstance(found := result or read_result("work", text, prompt, {"status": "continue"}), WorkResult):
            result = found
    result = result or WorkResult(status="continue", summary=said)
    if result.status in ("ask", "failed"):
        return result
    kept = bool(promise) and is_promised(own_words, prompt, promise)
    return result.model_copy(update={"status": "done" if kept else "continue", "summary": result.summary or said})


def is_promised(answer: str, prompt: str, promise: str) -> bool:
    """One that follows the same line as it does in the prompt is an echo."""
    echoes = {found for found in _promises(printable(prompt)) if found[0]}
    return any(found[1] == _collapsed(promise) and found not in echoes for found in _promises(answer))


def _promises(text: str) -> Iterator[tuple[str, str]]:
    """Each with the line before it."""
    prose = "\n".join(_outside_fences(text))
    for match in _PROMISE.finditer(prose):
        before = prose[max(match.start() - 500, 0) : match.start()].strip().rpartition("\n")[2]
        yield _collapsed(before), _collapsed(match[1])


def _outside_fences(text: str) -> Iterator[str]:
    opened = ""
    for line in text.split("\n"):
        fence = _FENCE.match(line)
        if opened:
            opened = "" if fence and fence[1].startswith(opened) and not fence[2].strip() else opened
        elif fence:
            opened = fence[1]
        else:
            yield line


def _collapsed(text: str) -> str:
    return " ".join(text.split())
