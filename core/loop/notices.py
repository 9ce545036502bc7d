"""The effects that tell the user something. The loop's new state holds the rest of what there is to say."""

from dataclasses import dataclass
from typing import Literal

from core.loop.events import Closed, PageChecked, Unavailable
from core.loop.jobs import Action
from core.loop.plan import Phase
from core.loop.state import Approval
from core.loop.task import Recipe


@dataclass(frozen=True)
class Started:
    pass


@dataclass(frozen=True)
class Cautioned:
    """The baseline has cautions, and the start message went out before it was taken."""


@dataclass(frozen=True)
class PhaseEnded:
    phase: Phase
    following: str


@dataclass(frozen=True)
class Paused:
    reminder: bool = False


@dataclass(frozen=True)
class Preapproved:
    approval: Approval


@dataclass(frozen=True)
class PageSeen:
    step: int
    seen: PageChecked


@dataclass(frozen=True)
class Waiting:
    reason: str
    until: float


@dataclass(frozen=True)
class FallbackUsed:
    outage: Unavailable


@dataclass(frozen=True)
class Acted:
    """For the record: it was carried out, failed or was refused."""

    action: Action
    outcome: str
    lapsed: bool = False
    """Nobody approved it in time."""


@dataclass(frozen=True)
class Ended:
    closed: Closed


Notice = Started | Cautioned | PhaseEnded | Paused | Preapproved | PageSeen | Waiting | FallbackUsed | Acted | Ended


@dataclass(frozen=True)
class Remember:
    """Told to nobody now: it is kept for the user's later loops."""

    kind: Literal["note", "failure", "progress"]
    text: str


@dataclass(frozen=True)
class RecipeFound:
    """Told to nobody: it is stored with the project, along with the commands of the baseline."""

    recipe: Recipe
    checks: tuple[str, ...]


Record = Remember | RecipeFound
