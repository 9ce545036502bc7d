"""The effects that take time. A loop has at most one under way, and each is safe to run twice."""

from dataclasses import dataclass
from typing import Literal

from core.loop.verdict import Page

TurnKind = Literal["plan", "work", "review", "cleanup", "setup", "answer"]
"""An answer turn is no loop's job."""
Ending = Literal["done", "stopped", "cancelled"]


@dataclass(frozen=True)
class Action:
    """An action that an agent asked for. `args` is JSON, and `shown` is exactly what a person is asked to approve."""

    number: int
    name: str
    args: str
    shown: str = ""
    approved_by: str = ""
    interrupted: bool = False
    """Its job was cut short, so it may have begun."""


@dataclass(frozen=True)
class Prepare:
    """Make the loop's directory ready."""

    job: Literal["prepare"] = "prepare"


@dataclass(frozen=True)
class RunTurn:
    """Run one turn of an agent."""

    kind: TurnKind
    job: Literal["turn"] = "turn"


@dataclass(frozen=True)
class TakeBaseline:
    """Run the checks before any work. On a project, first find the command that installs it."""

    job: Literal["baseline"] = "baseline"


@dataclass(frozen=True)
class RunMerge:
    """Fetch the branch `merge_from` and merge it, and take what its checks find into the baseline."""

    job: Literal["merge"] = "merge"


@dataclass(frozen=True)
class RunGate:
    """Check that the work broke nothing. If `final`, also run the checks that show the goal is met."""

    final: bool
    job: Literal["judge"] = "judge"


@dataclass(frozen=True)
class RunHiddenChecks:
    """Run the reviewer's checks, with its files in place."""

    job: Literal["hidden checks"] = "hidden checks"


@dataclass(frozen=True)
class CheckPage:
    """Open a web page in a browser, and have a reviewer judge a screenshot."""

    page: Page
    job: Literal["look"] = "look"


@dataclass(frozen=True)
class RunAction:
    """Carry out an action, or ask for its approval. The job may run twice, and the action never does."""

    action: Action
    job: Literal["act"] = "act"


@dataclass(frozen=True)
class Revert:
    """Bring the files back to a commit. That is a new commit, so what is taken back stays in the history."""

    to: str
    job: Literal["revert"] = "revert"


@dataclass(frozen=True)
class Wait:
    """Sleep until a time. If `agent` was found unavailable, other loops keep off it for as long."""

    until: float
    agent: str = ""
    job: Literal["wait"] = "wait"


@dataclass(frozen=True)
class SaveForPause:
    """Commit unfinished work, so that a person can inspect it during a pause."""

    job: Literal["park"] = "park"


@dataclass(frozen=True)
class Close:
    """Finish a revert that is due, commit what is left, remove the generated files, and collect the results."""

    ending: Ending
    reason: str = ""
    job: Literal["close"] = "close"


@dataclass(frozen=True)
class PrepareChild:
    """Give a child loop its files: the last checkpoint, merged with any work that the child has."""

    child: str
    job: Literal["prepare child"] = "prepare child"


@dataclass(frozen=True)
class MergeChild:
    """Merge a child loop's work and run the gate. A merge that does not pass is taken back."""

    child: str
    final: bool
    job: Literal["merge child"] = "merge child"


@dataclass(frozen=True)
class AwaitChildren:
    """Leave the work to the child loops. Nothing runs for it. `then` is the job that follows once they are gone."""

    then: Close | None = None
    job: Literal["await children"] = "await children"


@dataclass(frozen=True)
class StartChildJob:
    """The effect that starts the job of a child loop."""

    child: str


Checking = TakeBaseline | RunMerge | MergeChild | RunGate | RunHiddenChecks | CheckPage
Job = Prepare | RunTurn | Checking | RunAction | Revert | Wait | SaveForPause | Close | PrepareChild | AwaitChildren
