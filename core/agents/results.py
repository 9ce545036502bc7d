"""Finding the result in an agent's text answer."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from core.loop.jobs import TurnKind
from core.loop.results import PlanResult, Result, ReviewResult, SetupResult, WorkResult
from core.text import tail

QUOTED_ANSWER = 600


class UnusableAnswer(Exception):
    pass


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
    raise UnusableAnswer(f"The agent gave no usable result ({problem}). Its answer ended:\n{ending}")


def _validated(kind: TurnKind, data: dict[str, Any]) -> Result:
    if kind == "review":
        return ReviewResult.model_validate(data)
    if kind == "setup":
        return SetupResult.model_validate(data)
    if kind == "plan" and data.get("status") not in ("ask", "failed"):
        return PlanResult.model_validate(data)
    return WorkResult.model_validate(data)


_OPENING = re.compile(r"<result>\s*(?:```(?:json)?\s*)?(?=\{)")
_CLOSING = re.compile(r"\s*(?:```\s*)?</result>")
_MOST_BLOCKS = 50


def _result_blocks(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Each block's source and JSON. The decoder finds a block's end, since its strings may hold the tags too."""
    blocks, end = [], 0
    for opening in list(_OPENING.finditer(text))[-_MOST_BLOCKS:]:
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
