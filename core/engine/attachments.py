"""The files that pass between a person and a loop's directory: attachments on their way in, and copies to send."""

import itertools
import json
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from core.documents.searching import searchable
from core.files import copy_inside, discard, holds_copy, open_inside, read_inside, write_inside
from core.git.process import file_mode
from core.git.repository import Repository
from core.loop.state import Loop
from core.messages import MAX_FILE_BYTES, File
from core.secrets import Secrets
from core.text import printable

_NAMES = "attachments.json"
_SHARED = "shared-attachments.json"
MAX_LOOSE_FILES = 5
ZIP_NAME = "files.zip"
TOO_BIG = "over Telegram's 50 MB"


def take_in(directory: Path, files: Iterable[File], *, keep: bool = False) -> None:
    """Moves each file from the spool into the directory, once, so that a repeated job does not undo the agent's edits.

    It replaces a file of its name. Beside a folder of its name it gets a number.
    """
    for file in files:
        if (source := Path(file.path)).exists():
            directory.mkdir(parents=True, exist_ok=True)
            copy_inside(directory, _free_name(directory, file.name, lambda _: True), source)
            if not keep:
                source.unlink()


class Attachments:
    """A loop's attachments, and the names that they got in its directory."""

    def __init__(self, repository: Repository, *, in_project: bool) -> None:
        self._directory, self._git_dir, self._in_project = repository.directory, repository.git_dir, in_project

    def take_in(self, files: Iterable[File], *, reserved: Collection[str] = (), share: bool = False) -> None:
        """Moves files in. In a project, a file replaces only one that was sent under the same name before.

        With `share`, each stays in the spool for the loop's parent, children or siblings.
        """
        for file in self.awaited(files):
            name = self._name_for(file, reserved)
            write_inside(self._git_dir, _NAMES, json.dumps(self._names() | {file.name: name}).encode())
            take_in(self._directory, [replace(file, name=name)], keep=share)
            if share:
                write_inside(self._git_dir, _SHARED, json.dumps([*self._shared(), Path(file.path).name]).encode())

    def awaited(self, files: Iterable[File]) -> list[File]:
        """Those that have not been taken in yet."""
        return [file for file in files if Path(file.path).exists() and Path(file.path).name not in self._shared()]

    def begin_as(self, parents: "Attachments") -> None:
        """Counts the files that the parent has taken in as a child loop's own."""
        for record in (_NAMES, _SHARED):
            if data := read_inside(parents._git_dir, record, -1):
                write_inside(self._git_dir, record, data)

    def _shared(self) -> list[str]:
        return list(json.loads(read_inside(self._git_dir, _SHARED, -1) or b"[]"))

    def as_placed(self, loop: Loop) -> Loop:
        """The loop with each file under the name by which its agent finds it."""
        names = self._names()

        def placed(files: Iterable[File]) -> tuple[File, ...]:
            return tuple(replace(file, name=names.get(file.name, file.name)) for file in files)

        guidance = tuple(replace(one, files=placed(one.files)) for one in loop.guidance)
        return replace(loop, attachments=placed(loop.attachments), guidance=guidance)

    def _name_for(self, file: File, reserved: Collection[str]) -> str:
        earlier = self._names().get(file.name)

        def is_free(name: str) -> bool:
            if name in reserved:
                return False
            if not self._in_project or name == earlier or not os.path.lexists(self._directory / name):
                return True
            return holds_copy(self._directory, name, Path(file.path))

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


@dataclass(frozen=True)
class SourceFolder:
    """A folder to take files from. `label` and a file's path tell a person where the original is."""

    folder: Path
    label: str


@dataclass
class FileBundle:
    """Copies of the files that go out with a message. `unsent` names what was left out, each with the reason."""

    chat: str
    secrets: Secrets
    spooled: Callable[[str, bytes], File]
    files: list[File] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)

    def pack(self, paths: Iterable[str], sources: Sequence[SourceFolder]) -> None:
        """Copies each file from the first source that has it. Many files, or two of one name, go as a zip."""
        found = {path: source for path in paths if (source := self._source_of(path, sources))}
        if len(found) > MAX_LOOSE_FILES or len({Path(path).name for path in found}) < len(found):
            self._zip(found)
            return
        for path, source in found.items():
            if copy := self._copy(path, source):
                self.files.append(copy)

    def _source_of(self, path: str, sources: Sequence[SourceFolder]) -> SourceFolder | None:
        for source in sources:
            if read_inside(source.folder, path, 0) is not None:
                return source
        masked_name = any(f"${name}" in path for name in self.secrets.of(self.chat))
        self._leave_out(path, "its name holds a secret" if masked_name else "no such file here")
        return None

    def _copy(self, path: str, source: SourceFolder) -> File | None:
        """A copy in the spool, if the file may be sent. The copy is what is checked, as an agent may be writing."""
        if (original := open_inside(source.folder, path)) is None:
            self._leave_out(path, "no such file here")
            return None
        copy = self._new_file(Path(path).name, source.label + path)
        with original, Path(copy.path).open("wb+") as file:
            if (size := os.fstat(original.fileno()).st_size) <= MAX_FILE_BYTES:
                shutil.copyfileobj(original, file)
            if max(size, file.tell()) > MAX_FILE_BYTES:
                self._leave_out(path, f"{TOO_BIG}; it is at {source.label}{path}")
            elif names := self._secrets_in(path, file):
                self._leave_out(path, f"it holds the secret {min(names)}")
            else:
                return copy
        discard([copy])
        return None

    def _secrets_in(self, path: str, file: BinaryIO) -> Collection[str]:
        if not self.secrets.of(self.chat):
            return ()
        return self.secrets.counter(self.chat)(itertools.chain([os.fsencode(f"{path}\n")], searchable(file)))

    def _zip(self, found: dict[str, SourceFolder]) -> None:
        zipped = self._new_file(ZIP_NAME, next(iter(found.values())).label)
        with Path(zipped.path).open("wb") as content, ZipFile(content, "w", ZIP_DEFLATED) as archive:
            for path, source in found.items():
                if content.tell() <= MAX_FILE_BYTES and (copy := self._copy(path, source)):
                    archive.write(copy.path, printable(path))
                    discard([copy])
        if Path(zipped.path).stat().st_size > MAX_FILE_BYTES:
            self._leave_out(ZIP_NAME, f"{TOO_BIG}; ask for one file with /files NAME")
        elif archive.namelist():
            self.files.append(zipped)
            return
        discard([zipped])

    def _new_file(self, name: str, origin: str) -> File:
        return replace(self.spooled(printable(name), b""), origin=printable(origin))

    def _leave_out(self, path: str, reason: str) -> None:
        self.unsent.append(printable(f"{path} ({reason})"))
