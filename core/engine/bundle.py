"""A loop's files made ready to send: copies that are safe from whatever runs in its directory next."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from core.files import read_inside
from core.messages import MAX_FILE_BYTES, File
from core.secrets import Secrets
from core.text import printable

MAX_LOOSE_FILES = 5
ZIP_NAME = "files.zip"
TOO_BIG = "over Telegram's 50 MB"


@dataclass(frozen=True)
class SourceFolder:
    """A folder to take files from. `label` and a file's path tell a person where the original is."""

    folder: Path
    label: str


@dataclass
class FileBundle:
    """The files that go out with a message. `unsent` names what was left out, each with the reason."""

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
            if (data := self._content(path, source)) is not None:
                self._add(Path(path).name, data, source.label + path)

    def _source_of(self, path: str, sources: Sequence[SourceFolder]) -> SourceFolder | None:
        for source in sources:
            if read_inside(source.folder, path, 0) is not None:
                return source
        masked_name = any(f"${name}" in path for name in self.secrets.of(self.chat))
        self._leave_out(path, "its name holds a secret" if masked_name else "no such file here")
        return None

    def _content(self, path: str, source: SourceFolder) -> bytes | None:
        data = read_inside(source.folder, path, MAX_FILE_BYTES + 1) or b""
        if len(data) > MAX_FILE_BYTES:
            self._leave_out(path, f"{TOO_BIG}; it is at {source.label}{path}")
        elif names := self.secrets.names_in(self.chat, f"{path}\n{data.decode(errors='replace')}"):
            self._leave_out(path, f"it holds the secret {names[0]}")
        else:
            return data
        return None

    def _zip(self, found: dict[str, SourceFolder]) -> None:
        content = BytesIO()
        with ZipFile(content, "w", ZIP_DEFLATED) as archive:
            for path, source in found.items():
                if content.tell() <= MAX_FILE_BYTES and (data := self._content(path, source)) is not None:
                    archive.writestr(printable(path), data)
        if content.tell() > MAX_FILE_BYTES:
            self._leave_out(ZIP_NAME, f"{TOO_BIG}; ask for one file with /files NAME")
        elif archive.namelist():
            self._add(ZIP_NAME, content.getvalue(), next(iter(found.values())).label)

    def _add(self, name: str, data: bytes, origin: str) -> None:
        self.files.append(replace(self.spooled(printable(name), data), origin=printable(origin)))

    def _leave_out(self, path: str, reason: str) -> None:
        self.unsent.append(printable(f"{path} ({reason})"))
