"""What every kind of action looks like from the engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

Args = dict[str, Any]


@dataclass(frozen=True)
class Scene:
    """An agent can write `directory`, so it is reached only through `core.workspace.files`."""

    directory: Path
    approved: bool = False
    bookmark: str = ""
    """What an action of the lane's last good run returned."""
    covers: str = ""
    """For `perform`: what `assess` has just found, and so what any approval was for."""
    secrets_in: Callable[[str], Sequence[str]] = lambda _text: ()
    """Names the chat's secrets that a text holds. Arguments come masked, but files do not."""


@dataclass(frozen=True)
class Assessment:
    """`covers` is what an approval holds fixed besides the arguments, such as the digests of attached files."""

    safe: bool
    covers: str = ""


@dataclass(frozen=True)
class Done:
    text: str
    read_mail: bool = False
    bookmark: str = ""


class InDoubt(Exception):
    """It broke off where it may have taken effect."""


class Deed(Protocol):
    """Both methods raise UserError for what the agent should hear: bad arguments, or a plain failure."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str:
        """For the prompt: what it does, and its arguments."""

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        """Changes nothing."""

    async def perform(self, args: Args, scene: Scene) -> Done: ...
