"""What an agent can say at the end of a turn. Small slips of form are forgiven, since each refusal costs a turn."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from core.loop.verdict import Page
from core.text import printable


def _as_text(value: object) -> object:
    return "\n".join(map(str, value)) if isinstance(value, list) else value


def _text_or_nothing(value: object) -> object:
    parts = value if isinstance(value, list) else [value]
    return _as_text(value) if all(isinstance(part, str) for part in parts) else ""


def _step_numbers(value: object) -> object:
    """The numbers, or None if any is something else. That step then stays in order."""
    words = [str(one).strip().lower().removeprefix("step ") for one in (value if isinstance(value, list) else [value])]
    return [*map(int, words)] if all(word.isdecimal() and len(word) < 9 for word in words) else None


Text = Annotated[str, BeforeValidator(lambda value: printable(value) if isinstance(value, str) else value)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class _Lenient(BaseModel):
    """A model that takes numbers for text, and null for a missing field."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class PlannedStep(_Lenient):
    """One step of a plan."""

    title: Text
    description: Annotated[Text, BeforeValidator(_as_text)] = ""
    phase: Text = ""
    criteria: Texts = []
    needs: Annotated[
        list[int] | None,
        BeforeValidator(_step_numbers),
        Field(validation_alias=AliasChoices("needs", "dependsOn", "depends_on", "after")),
    ] = None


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


class Evidence(_Lenient):
    """What shows that a criterion is met."""

    criterion: Text = ""
    proof: Text = ""


class ActionRequest(_Lenient):
    """An action for the engine to carry out."""

    name: Text
    args: dict[str, Any] = {}


class ProposedReplacement(_Lenient):
    """An outdated check's exact command, and the command to run in its place."""

    old: Text
    new: Text = ""


class WorkResult(_Lenient):
    """How the turn went. A question, from any kind of turn, is the status `ask`."""

    status: Literal["done", "continue", "failed", "ask", "obsolete"]
    summary: Text = ""
    substeps: Texts = []
    notes: Annotated[Text, BeforeValidator(_as_text)] = ""
    files: Texts = []
    choices: Texts = []
    strategy: Text = ""
    evidence: list[Annotated[Evidence, BeforeValidator(lambda e: {"proof": e} if isinstance(e, str) else e)]] = []
    checks: Texts = []
    replace_checks: list[ProposedReplacement] = []
    secret: Text = ""
    page: Page | None = None
    actions: list[ActionRequest] = []
    report: Annotated[Text, BeforeValidator(_text_or_nothing)] = ""
    commit: Annotated[Text, BeforeValidator(_text_or_nothing)] = ""


class ReviewResult(_Lenient):
    """Whether the work meets its criteria, and the commands and files with which the engine can check that."""

    approved: bool
    findings: Texts = []
    checks: Texts = []
    files: Texts = []
    withdraw: Texts = []


class SetupResult(_Lenient):
    """The command that gets a clean checkout ready, and the commands that then run its tests."""

    setup: Text
    checks: Texts = []


class AnswerResult(_Lenient):
    """The answer to a user's question, or the word that the message asks for work."""

    answer: Annotated[Text, BeforeValidator(_as_text)] = ""
    request: bool = False

    @model_validator(mode="after")
    def _says_something(self) -> "AnswerResult":
        if not (self.answer or self.request):
            raise ValueError("the answer is empty")
        return self


Result = PlanResult | WorkResult | ReviewResult | SetupResult
"""The result of a loop's turn."""
