"""Reading an agent's text answer: its result or, in repeat mode, its promise."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from core.loop.draft import SUMMARY_LENGTH
from core.loop.jobs import TurnKind
from core.loop.results import AnswerResult, PlanResult, Result, ReviewResult, SetupResult, WorkResult
from core.text import lazy_pattern, printable, tail

QUOTED_ANSWER = 600


_OPENING = lazy_pattern(r"<result>\s*(?:```(?:json)?\s*)?(?=\{)")
_CLOSING = lazy_pattern(r"\s*(?:```\s*)?</result>")
_RESULT = lazy_pattern(rf"{_OPENING.pattern}.*?(?:\}}{_CLOSING.pattern}|\Z)", re.DOTALL)
_FROM_JSON_ON = lazy_pattern(r"(?:```\w*\s*)?(?:<result>|\[?\{\s*[\"']).*", re.DOTALL)
_MAX_BLOCKS = 50

PROGRESS_LENGTH = 600

_PROMISE = lazy_pattern(r"^[ \t]*<promise>((?:(?!</?promise>).){0,5000})</promise>[ \t]*$", re.MULTILINE | re.DOTALL)
_FENCE = lazy_pattern(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_TAGGED = lazy_pattern(r"<(promise|result)>(?:(?!<\1>).){0,5000}?</\1>", re.DOTALL)


class UnusableAnswer(Exception):
    """An agent's answer holds no valid result. `plain` says so without the JSON and its faults."""

    def __init__(self, error: str, plain: str = "") -> None:
        super().__init__(error)
        self.plain = plain


def read_result(kind: TurnKind, answer: str, prompt: str, defaults: Mapping[str, str] = {}) -> Result:
    """The last result in an answer, not counting any that merely repeats the prompt."""
    own_words = answer.replace(prompt.strip(), "")
    problem = "it has no <result>JSON</result>"
    for source, data in reversed(_result_blocks(own_words)):
        if source in prompt:
            continue
        try:
            return _validated(kind, {**defaults, **data})
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'result'}: {first['msg']}"
            break
    ending = tail(answer.strip(), QUOTED_ANSWER) or "(nothing)"
    words = tail(_FROM_JSON_ON.sub("", _RESULT.sub("", own_words)).strip(), QUOTED_ANSWER)
    raise UnusableAnswer(
        f"The agent gave no usable result ({problem}). Its answer ended:\n{ending}",
        "The agent gave no usable result." + (words and f" Its answer ended:\n{words}"),
    )


def read_answer(answer: str, prompt: str) -> AnswerResult:
    """Reads an answer turn's text. What has no usable result is itself the answer."""
    own_words = answer.replace(prompt.strip(), "")
    for _, data in _result_blocks(own_words)[-1:]:
        with suppress(ValidationError):
            return AnswerResult.model_validate(data)
    with suppress(ValidationError):
        return AnswerResult.model_validate_json(own_words)
    if not (said := printable(_RESULT.sub("", own_words)).strip()):
        raise UnusableAnswer("The agent's answer was empty, or not in a form that I can read.")
    return AnswerResult(answer=said)


def _validated(kind: TurnKind, data: dict[str, Any]) -> Result:
    if kind == "review":
        return ReviewResult.model_validate(data)
    if kind == "setup":
        return SetupResult.model_validate(data)
    if kind == "plan" and data.get("status") not in ("ask", "failed"):
        return PlanResult.model_validate(data)
    return WorkResult.model_validate(data)


def _result_blocks(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Each block's source and JSON. The decoder finds a block's end, since its strings may hold the tags too."""
    blocks = []
    end = 0
    for opening in list(_OPENING.finditer(text))[-_MAX_BLOCKS:]:
        if opening.start() < end:
            continue
        try:
            data, stop = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
        except (ValueError, RecursionError):
            continue
        if closing := _CLOSING.match(text, stop):
            end = closing.end()
            blocks.append((text[opening.start() : end], data))
    return blocks


def read_iteration(answer: str | Result, prompt: str, promise: str, *, unattended: bool = False) -> WorkResult:
    """Reads a repeat loop's answer. Its result is optional and may ask or fail; only the promise ends it."""
    length = SUMMARY_LENGTH if unattended else PROGRESS_LENGTH
    text = answer if isinstance(answer, str) else getattr(answer, "summary", "")
    own_words = printable(text).replace(printable(prompt).strip(), "")
    said = tail(_TAGGED.sub("", _RESULT.sub("", own_words)[-10 * length :]).strip(), length)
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
    """Whether the answer makes the promise. One that follows the same line as in the prompt is an echo."""
    echoes = {found for found in _promises(printable(prompt)) if found[0]}
    return any(found[1] == _collapsed(promise) and found not in echoes for found in _promises(answer))


def _promises(text: str) -> Iterator[tuple[str, str]]:
    """Each promise in the text, with the line before it."""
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
