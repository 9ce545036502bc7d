"""The effects that tell the user something. The loop's new state holds the rest of what there is to say."""

from dataclasses import dataclass

from core.loop.events import Closed
from core.loop.plan import Phase


@dataclass(frozen=True)
class Started:
    pass


@dataclass(frozen=True)
class PhaseEnded:
    phase: Phase
    following: str


@dataclass(frozen=True)
class Paused:
    pass


@dataclass(frozen=True)
class Waiting:
    reason: str
    until: float


@dataclass(frozen=True)
class Ended:
    closed: Closed


Notice = Started | PhaseEnded | Paused | Waiting | Ended
