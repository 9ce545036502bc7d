"""The files that a person sent, on their way from the spool into a loop's directory."""

import itertools
import json
import os
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from core.files import read_inside, write_inside
from core.git.process import file_mode
from core.git.repository import Repository
from core.loop.state import Loop
from core.messages import File

_NAMES = "attachments.json"


def take_in(directory: Path, files: Iterable[File], *, keep: bool = False) -> None:
    """Moves each file from the spool into the directory, once, so that a repeated job does not undo the agent's edits.

    It replaces a file of its name. Beside a folder of its name it gets a number.
    """
    for file in files:
        if (source := Path(file.path)).exists():
            directory.mkdir(parents=True, exist_ok=True)
            write_inside(directory, _free_name(directory, file.name, lambda _: True), source.read_bytes())
            if not keep:
                source.unlink()


class Attachments:
    """A loop's attachments, and the names that they got in its directory."""

    def __init__(self, repository: Repository, *, in_project: bool) -> None:
        self._directory, self._git_dir, self._in_project = repository.directory, repository.git_dir, in_project

    def take_in(self, files: Iterable[File], *, reserved: Collection[str] = ()) -> None:
        """Moves files in. In a project, a file replaces only one that was sent under the same name before."""
        for file in files:
            if Path(file.path).exists():
                name = self._name_for(file, reserved)
                write_inside(self._git_dir, _NAMES, json.dumps(self._names() | {file.name: name}).encode())
                take_in(self._directory, [replace(file, name=name)])

    def as_placed(self, loop: Loop) -> Loop:
        """The loop with each file under the name by which its agent finds it."""
        names = self._names()

        def placed(files: Iterable[File]) -> tuple[File, ...]:
            return tuple(replace(file, name=names.get(file.name, file.name)) for file in files)

        guidance = tuple(replace(one, files=placed(one.files)) for one in loop.guidance)
        return replace(loop, attachments=placed(loop.attachments), guidance=guidance)

    def _name_for(self, file: File, reserved: Collection[str]) -> str:
        data, earlier = Path(file.path).read_bytes(), self._names().get(file.name)

        def is_free(name: str) -> bool:
            if name in reserved:
                return False
            if not self._in_project or name == earlier or not os.path.lexists(self._directory / name):
                return True
            return read_inside(self._directory, name, len(data) + 1) == data

        return _free_name(self._directory, file.name, is_free)

    def _names(self) -> dict[str, str]:
        with suppress(OSError, ValueError):
            return dict(json.loads((self._git_dir / _NAMES).read_bytes()))
        return {}


def _free_name(directory: Path, wanted: str, is_free: Callable[[str], bool]) -> str:
    """The first of `a.txt`, `a-2.txt` and so on that is free, and is neither a folder's nor git's."""
    path = PurePath(wanted)
    numbered = (str(path.with_stem(f"{path.stem}-{number}")) for number in itertools.count(2))
    names = (name for name in itertools.chain([wanted], numbered) if name.casefold() != ".git")
    return next(name for name in names if not stat.S_ISDIR(file_mode(directory / name)) and is_free(name))
