"""What every kind of sandbox is asked to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from core.workspace.process import Keeper, Launcher
from core.workspace.view import View


@dataclass(frozen=True)
class Policy:
    """A command reads `view` and `directory`, and writes `scratch`; also `directory`, if that is `writable`."""

    view: View
    directory: Path
    scratch: Path
    writable: bool
    network: bool


class UnavailableError(Exception):
    """Says in a few words why a back end cannot work on this machine."""


class Backend(Protocol):
    name: str

    def launcher(self, policy: Policy) -> Launcher: ...


class Unconfined:
    """Ends stray processes, and enforces nothing of the policy."""

    name = "none"

    def launcher(self, policy: Policy) -> Launcher:
        return Keeper(policy.directory)
