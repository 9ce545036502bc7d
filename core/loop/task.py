"""What a loop is given besides its goal."""

from dataclasses import dataclass

from core.loop.plan import Step
from core.loop.verdict import Quality


@dataclass(frozen=True)
class Project:
    """A git repository. One with a `url` is the bot's own bare clone; `setup` installs its dependencies."""

    name: str
    path: str
    url: str = ""
    setup: str = ""


@dataclass(frozen=True)
class TaskFile:
    """A file that is the task itself. `steps` are in working order, finished ones first; `source` is its text."""

    mode: str
    title: str
    goal: str
    source: str = ""
    steps: tuple[Step, ...] = ()
    branch: str = ""
    feedback: tuple[str, ...] = ()
    quality: Quality | None = None
    promise: str = ""
    iterations_done: int = 0
    max_iterations: int | None = None


@dataclass(frozen=True)
class Place:
    """A directory in place of the chat's own, and what a loop may read around it."""

    directory: str
    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    bearings: str = ""
    """What every turn is told about it."""
