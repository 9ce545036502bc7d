"""The files that a recipe left in one loop's checkout and scratch folder."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.files import chunks_of
from core.projects.dependencies import SET_UP

DOWNLOADS = ("scratch/home/.cache", "scratch/home/.npm")
"""Caches that serve any checkout as they are."""
# Installers write the time, or a hash of a path, into these.
_INCIDENTAL = frozenset({"__pycache__", "RECORD", "uv_cache.json", ".modules.yaml", "scratch/tmp", *DOWNLOADS})


@dataclass(frozen=True)
class InstalledFiles:
    """An install's files. A name begins with `checkout/` or `scratch/`, so it is the same in every loop."""

    directory: Path
    scratch: Path
    products: Sequence[str] = ()
    """The untracked files and folders of the checkout."""

    @property
    def own_paths(self) -> list[bytes]:
        """How the loop's two folders end. Every spelling of them holds that, whether absolute, resolved or a URL."""
        return [os.fsencode(f"{folder.parent.name}/{folder.name}") for folder in (self.directory, self.scratch)]

    @property
    def tops(self) -> list[str]:
        in_scratch = sorted(path.name for path in self.scratch.glob("*") if path.name != SET_UP)
        return [*(f"scratch/{name}" for name in in_scratch), *(f"checkout/{name}" for name in self.products)]

    def locate(self, name: str) -> tuple[Path, str]:
        """The folder that a name is relative to, and the path from there."""
        root, _, relative = name.partition("/")
        return self.scratch if root == "scratch" else self.directory, relative

    def walk(self, without: frozenset[str] = frozenset()) -> Iterator[tuple[str, Path, os.stat_result]]:
        """Each name with its path and status, parents first. No link is followed, and nothing unreadable skipped."""
        waiting = [(name, Path(*self.locate(name))) for name in self.tops]
        while waiting:
            name, path = waiting.pop()
            if not {path.name, name} & without:
                yield name, path, (status := path.lstat())
                if stat.S_ISDIR(status.st_mode):
                    waiting += [(f"{name}/{inner.name}", inner) for inner in sorted(path.iterdir())]

    def digest(self) -> str:
        """A hash of the contents, which two loops share if their recipes installed the same."""
        found = hashlib.sha256()
        for name, path, status in self.walk(_INCIDENTAL):
            found.update(os.fsencode(f"\0{name}\0{status.st_mode}\0"))
            for chunk in _content(path, status):
                found.update(relocated(chunk, self.own_paths, [b"checkout", b"scratch"]))
        return found.hexdigest()


def relocated(data: bytes, old: Sequence[bytes], new: Sequence[bytes]) -> bytes:
    for before, after in zip(old, new, strict=True):
        data = data.replace(before, after)
    return data


def _content(path: Path, status: os.stat_result) -> Iterator[bytes]:
    if stat.S_ISLNK(status.st_mode):
        yield bytes(path.readlink())
    elif stat.S_ISREG(status.st_mode):
        with path.open("rb") as file:
            yield from chunks_of(file)
