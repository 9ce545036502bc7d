"""What every kind of sandbox must enforce: the files that a command may read and write, and its network."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from core.sandbox.process import Launcher, ProcessSupervisor

_MAX_LINKS = 40


@dataclass(frozen=True)
class FileView:
    """Of the shown and hidden paths above a file, the nearest decides. All of them are real paths."""

    hidden: frozenset[Path]
    shown: frozenset[Path] = frozenset()
    links: Mapping[Path, str] = field(default_factory=dict, hash=False)
    """The links on the way to what is shown, and their targets."""

    def shows(self, path: Path) -> bool:
        return _shows(self.shown, self.hidden, path)

    def including(self, paths: Iterable[Path]) -> "FileView":
        """A path that is itself hidden stays out."""
        shown, links = set(self.shown), dict(self.links)
        found = {trace(path, links) for path in paths}
        for path in sorted(found - self.hidden - {Path("/")}):
            if not _shows(shown, self.hidden, path):
                shown.add(path)
        return FileView(self.hidden, frozenset(shown), links)

    def holes(self) -> list[Path]:
        """The hidden paths that a shown folder would give away."""
        return [path for path in self.hidden if self.shows(path.parent)]


def _shows(shown: set[Path] | frozenset[Path], hidden: frozenset[Path], path: Path) -> bool:
    for step in lineage(path):
        if step in shown or step in hidden:
            return step in shown
    return False


@lru_cache(maxsize=256)
def lineage(path: Path) -> tuple[Path, ...]:
    """The path and its parents. Every turn asks for the same ones, and pathlib is slow to make them."""
    return (path, *path.parents)


def trace(path: Path, links: dict[Path, str]) -> Path:
    """The real path. The links that lead to it are noted in `links`."""
    if os.path.realpath(path) == str(path):
        return path
    real, ahead, followed = Path("/"), list(path.absolute().parts), 0
    while ahead:
        name = ahead.pop(0)
        step = real.parent if name == ".." else real / name
        if followed < _MAX_LINKS and step.is_symlink():
            target = step.readlink()
            links[step], ahead, followed = str(target), [*target.parts, *ahead], followed + 1
        else:
            real = step
    return real


@dataclass(frozen=True)
class Policy:
    """A command reads `view` and `directory`, and writes `scratch`; also `directory`, if that is `writable`."""

    view: FileView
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
        return ProcessSupervisor(policy.directory)
