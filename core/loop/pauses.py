"""The rule for each reason to pause: who is told, who may answer, and which answers fit."""

from dataclasses import dataclass
from typing import Literal

from core.loop.state import Loop, PauseReason
from core.loop.verdict import Check

Answer = Literal["approve", "reject", "yes", "no", "always", "dollars", "duration"]
"""`yes` and `no` let those words stand for `approve` and `reject`. `dollars` and `duration` are a new limit.
`always` approves for later loops too."""


@dataclass(frozen=True)
class PauseRule:
    """How one kind of pause is announced and answered. Any pause can also be resumed, skipped, undone or cancelled."""

    answers: tuple[Answer, ...] = ()
    text_is: Literal["guidance", "answer", "secret"] = "guidance"
    asks: Literal["nobody", "its chat", "the owner too"] = "its chat"
    only_owner_approves: bool = False
    reminds: bool = True
    is_for_all_steps: bool = False
    """Where steps run in parallel, the answer also serves the others that wait for the same."""


_YES_OR_NO: tuple[Answer, ...] = ("approve", "reject", "yes", "no")

PAUSE_RULES: dict[PauseReason, PauseRule] = {
    "question": PauseRule(text_is="answer"),
    "secret": PauseRule(("reject",), text_is="secret", is_for_all_steps=True),
    "start": PauseRule(_YES_OR_NO),
    "plan": PauseRule(("approve", "reject", "yes")),  # A "no" asks for another plan.
    "command": PauseRule(_YES_OR_NO),
    "checks": PauseRule(_YES_OR_NO),
    "action": PauseRule(_YES_OR_NO, asks="the owner too", only_owner_approves=True),
    "hosts": PauseRule((*_YES_OR_NO, "always"), asks="the owner too", only_owner_approves=True, is_for_all_steps=True),
    "doubt": PauseRule(("reject",), asks="the owner too"),
    "cycle": PauseRule(asks="nobody", reminds=False),
    "budget": PauseRule((*_YES_OR_NO, "dollars")),
    "time": PauseRule((*_YES_OR_NO, "duration")),
    "daily": PauseRule(_YES_OR_NO, only_owner_approves=True, is_for_all_steps=True),
    "setup": PauseRule(("approve",)),
    "review": PauseRule(("approve",)),
    "failures": PauseRule(),
    "idle": PauseRule(),
    "blocked": PauseRule(is_for_all_steps=True),
    "skipped": PauseRule(),
    "undone": PauseRule(),
    "asked": PauseRule(reminds=False),
}


def rule_of(loop: Loop) -> PauseRule:
    """The rule of the loop's pause. A loop that is not paused asks nobody and takes only guidance."""
    return PAUSE_RULES[loop.pause.reason] if loop.pause else PauseRule(asks="nobody")


def accepts(loop: Loop, answer: Answer) -> bool:
    """Whether the answer fits the loop's pause. Missing or weakened tests and a low grade can be approved at any."""
    verdict = loop.at_pause.verdict if loop.pause else None
    can_be_excused = bool(verdict and (verdict.excusable or verdict.below_grade))
    return answer in rule_of(loop).answers or (answer == "approve" and can_be_excused)


def droppable(loop: Loop) -> list[Check]:
    """The failing checks that the loop's pause offers to drop."""
    is_stuck = loop.pause and loop.pause.reason in ("failures", "idle", "skipped")
    failing = loop.at_pause.failing_checks
    return [check for check in loop.checks if is_stuck and check in failing]


def must_be_read(loop: Loop) -> bool:
    """Whether an answer counts only from someone who was sent the pause. It does where an answer grants something."""
    rule = rule_of(loop)
    return bool(rule.answers) or rule.text_is != "guidance" or accepts(loop, "approve")


def question_of(loop: Loop) -> str:
    """The key of the loop's pause, LOOP.NUMBER, which its messages and their buttons carry."""
    return f"{loop.id}.{loop.pause_number}" if loop.pause else ""
