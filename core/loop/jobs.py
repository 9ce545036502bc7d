"""The effects that take time. A loop has at most one under way, and each is safe to run twice."""

from dataclasses import dataclass
from typing import Literal

from core.loop.verdict import Page

TurnKind = Literal["plan", "work", "review", "cleanup", "setup"]
Ending = Literal["done", "stopped", "cancelled"]


@dataclass(frozen=True)
class Action:
    """`args` is a JSON object. `shown` is the whole request as a person saw it, which is all that they approved."""

    number: int
    name: str
    args: str
    shown: str = ""
    approved_by: str = ""


@dataclass(frozen=True)
class Prepare:
    """Make the loop's directory ready."""

    job: Literal["prepare"] = "prepare"


@dataclass(frozen=True)
class RunTurn:
    kind: TurnKind
    job: Literal["turn"] = "turn"


@dataclass(frozen=True)
class TakeBaseline:
    """Run the checks before any work. On a project, first find the recipe that makes them run."""

    job: Literal["baseline"] = "baseline"


@dataclass(frozen=True)
class RunGate:
    """Run the gate. The `final` one runs the goal checks too."""

    final: bool
    job: Literal["judge"] = "judge"


@dataclass(frozen=True)
class CheckPage:
    """Open the page in a browser, and have a reviewer judge the picture."""

    page: Page
    job: Literal["look"] = "look"


@dataclass(frozen=True)
class RunAction:
    """The job may run twice. The action never does."""

    action: Action
    job: Literal["act"] = "act"


@dataclass(frozen=True)
class Revert:
    """Bring the files back to a commit. That is a new commit, so what is taken back stays in the history."""

    to: str
    job: Literal["revert"] = "revert"


@dataclass(frozen=True)
class Wait:
    """`agent` is the one that was found unavailable. Other loops keep off it for as long as this one waits."""

    until: float
    agent: str = ""
    job: Literal["wait"] = "wait"


@dataclass(frozen=True)
class SaveForPause:
    """Leave the directory fit for a person to look at during a pause."""

    job: Literal["park"] = "park"


@dataclass(frozen=True)
class Close:
    """Save what is there, clear the views away and collect the results."""

    ending: Ending
    reason: str = ""
    job: Literal["close"] = "close"


Job = Prepare | TakeBaseline | RunTurn | RunGate | CheckPage | RunAction | Revert | Wait | SaveForPause | Close
