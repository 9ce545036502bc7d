"""Looking through a project's own files, past its dependencies and without following links."""

import os
from collections.abc import Iterator
from pathlib import Path

from core.workspace.files import read_inside

_FOREIGN = frozenset({"node_modules", "__pycache__", "site-packages", "bower_components"})
_FOREIGN_AT_TOP = frozenset({"venv", "vendor", "target", "build", "dist"})
_FOREIGN_MARKS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_LONGEST_SETTINGS = 1_000_000


def walk(directory: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder, as "" or a relative path that ends in a slash, with its regular files and its subfolders."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(f"{directory}/{folder}") as listing:
                entries = list(listing)
        except OSError:
            continue
        if folder and any(entry.name in _FOREIGN_MARKS for entry in entries):
            continue
        folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        yield folder, [entry.name for entry in entries if entry.is_file(follow_symlinks=False)], folders
        waiting += [f"{folder}{name}/" for name in folders if _is_own(folder, name)]


def text_of(directory: Path, name: str) -> str:
    """Empty if there is no such regular file."""
    return (read_inside(directory, name, _LONGEST_SETTINGS) or b"").decode("utf-8-sig", errors="replace")


def _is_own(parent: str, name: str) -> bool:
    return not (name.startswith(".") or name in _FOREIGN or (not parent and name in _FOREIGN_AT_TOP))
