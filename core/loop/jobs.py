"""The effects that take time. A loop has at most one under way, and each is safe to run twice."""

from dataclasses import dataclass
from typing import Literal

TurnKind = Literal["plan", "work"]
Ending = Literal["done", "stopped", "cancelled"]


@dataclass(frozen=True)
class Prepare:
    """Make the loop's directory ready."""

    job: Literal["prepare"] = "prepare"


@dataclass(frozen=True)
class RunTurn:
    kind: TurnKind
    job: Literal["turn"] = "turn"


@dataclass(frozen=True)
class Wait:
    until: float
    job: Literal["wait"] = "wait"


@dataclass(frozen=True)
class Park:
    """Leave the directory fit for a person to look at during a pause."""

    job: Literal["park"] = "park"


@dataclass(frozen=True)
class Close:
    """Save what is there, clear the views away and collect the results."""

    ending: Ending
    reason: str = ""
    job: Literal["close"] = "close"


Job = Prepare | RunTurn | Wait | Park | Close
