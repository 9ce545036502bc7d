"""The protocol of every kind of action, and the checking of its arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from core.compat import renamed
from core.errors import UserError
from core.text import one_line

Args = dict[str, Any]


@dataclass(frozen=True)
class ActionContext:
    """An agent can write `directory`, so it is reached only through `core.files`."""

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
class ActionResult:
    text: str
    read_mail: bool = False
    bookmark: str = ""


class InDoubt(Exception):
    """It broke off where it may have taken effect."""


@renamed(scene="context")
class ActionHandler(Protocol):
    """Both methods raise UserError for what the agent should hear: bad arguments, or a plain failure."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str:
        """For the prompt: what it does, and its arguments."""

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        """Changes nothing."""

    async def perform(self, args: Args, context: ActionContext) -> ActionResult: ...


class Arguments(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid", frozen=True)

    @classmethod
    def of(cls, args: Args) -> Self:
        try:
            return cls.model_validate(args)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise UserError(f"Mend the arguments and ask again. {one_line(faults, 600)}") from None
