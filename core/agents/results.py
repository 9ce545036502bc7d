"""The results that agents give, and how one is found in a text answer."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from core.loop.jobs import TurnKind
from core.text import printable, tail

QUOTED_ANSWER = 600


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_text(value: object) -> object:
    return "\n".join(map(str, value)) if isinstance(value, list) else value


Text = Annotated[str, BeforeValidator(lambda value: printable(value) if isinstance(value, str) else value)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]


class _Lenient(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class PlannedStep(_Lenient):
    title: Text
    phase: Text = ""
    criteria: Texts = []


class PlanResult(_Lenient):
    """The steps that reach the goal."""

    title: Text = ""
    steps: list[Annotated[PlannedStep, BeforeValidator(lambda s: {"title": s} if isinstance(s, str) else s)]]
    checks: Texts = []

    @model_validator(mode="after")
    def _has_titled_steps(self) -> "PlanResult":
        if not self.steps or not all(step.title for step in self.steps):
            raise ValueError("a plan needs at least one step, and each step a title")
        return self


class WorkResult(_Lenient):
    """How the turn went. A question, from any kind of turn, is the status `ask`."""

    status: Literal["done", "continue", "failed", "ask", "obsolete"]
    summary: Text = ""
    substeps: Texts = []
    notes: Annotated[Text, BeforeValidator(_as_text)] = ""
    files: Texts = []
    choices: Texts = []
    strategy: Text = ""


Result = PlanResult | WorkResult


class UnusableAnswer(Exception):
    pass


def read_result(kind: TurnKind, answer: str, prompt: str) -> Result:
    """The last result in an answer, not counting any that merely repeats the prompt."""
    own_words = answer.replace(prompt.strip(), "")
    problem = "it has no <result>JSON</result>"
    for source, data in reversed(_result_blocks(own_words)):
        if source in prompt:
            continue
        try:
            return _validated(kind, data)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'result'}: {first['msg']}"
            break
    ending = tail(answer.strip(), QUOTED_ANSWER) or "(nothing)"
    raise UnusableAnswer(f"The agent gave no usable result ({problem}). Its answer ended:\n{ending}")


def _validated(kind: TurnKind, data: dict[str, Any]) -> Result:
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
