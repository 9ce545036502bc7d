"""A new folder for a program's configuration in each turn, with a copy of its login and nothing else of the user's."""

import asyncio
import json
import os
import re
import tomllib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from core.agents.protocol import AgentMisconfigured
from core.decoding import decode
from core.files import make_inside, read_inside, remove_inside, replace_whole, write_inside
from core.json_paths import JsonObject, parse_object
from core.tasks import in_background
from core.text import one_line

FOLDER = "agent"
MAX_LOGIN_BYTES = 256 * 1024
POLL_INTERVAL = 2
_RENEWED_FIELD = re.compile(r"(access|refresh|id)(_?token)?|(refresh_?token_?)?expir\w*|last_refresh", re.IGNORECASE)
_TOKEN = re.compile(r"[\w.~+/=:-]{1,16384}", re.ASCII)

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


@dataclass(frozen=True)
class LoginFile:
    """A program's login or settings file: `~/folder/name`, or `name` in the folder that `moved_by` names."""

    folder: str
    name: str
    moved_by: str = ""

    def original(self, variables: Mapping[str, str]) -> Path:
        return Path.home() / os.path.expanduser(variables.get(self.moved_by) or self.folder) / self.name  # noqa: PTH111


class ProgramHome:
    """A program's temporary home for one turn, with copies of the user's logins. The commands' HOME stays."""

    def __init__(self, scratch: Path) -> None:
        self.path = scratch / FOLDER
        self._scratch = scratch
        self.logins: dict[str, bytes] = {}
        """The copied files, by their path in here."""
        self._originals: dict[str, Path] = {}

    def write(self, relative: str, text: str) -> Path:
        write_inside(self._scratch, f"{FOLDER}/{relative}", text.encode(errors="replace"))
        return self.path / relative

    def read(self, relative: str, limit: int) -> bytes | None:
        return read_inside(self._scratch, f"{FOLDER}/{relative}", limit)

    def folder(self, relative: str) -> Path:
        make_inside(self._scratch, f"{FOLDER}/{relative}")
        return self.path / relative

    def tokens(self) -> list[str]:
        return [text for login in self.logins.values() for text in _texts(parse_object(login)) if len(text) >= 20]

    def borrow(self, relative: str, original: Path) -> None:
        try:
            content = original.read_bytes()
        except OSError:
            return
        write_inside(self._scratch, f"{FOLDER}/{relative}", content)
        self.logins[relative] = content
        self._originals[relative] = original.resolve()

    def return_renewed(self) -> None:
        """Writes renewed tokens back. Renewing spends the old one, so the user would be logged out otherwise."""
        for relative, lent in self.logins.items():
            old, new = parse_object(lent), parse_object(self.read(relative, MAX_LOGIN_BYTES) or b"")
            if old == new or not _only_renewed(old, new):
                continue
            original = self._originals[relative]
            content = json.dumps(new).encode()
            with suppress(OSError):
                if original.read_bytes() == lent:
                    replace_whole(original, content)
                    self.logins[relative] = content


@asynccontextmanager
async def fresh_home(
    scratch: Path, logins: Sequence[LoginFile], variables: Mapping[str, str]
) -> AsyncIterator[ProgramHome]:
    scratch.mkdir(parents=True, exist_ok=True)
    remove_inside(scratch, FOLDER)
    make_inside(scratch, FOLDER)
    home = ProgramHome(scratch)
    home.path.chmod(0o700)
    for login in logins:
        home.borrow(f"{login.folder}/{login.name}", login.original(variables))
    try:
        async with in_background(_keep_returning(home)):
            yield home
    finally:
        home.return_renewed()
        remove_inside(scratch, FOLDER)


async def _keep_returning(home: ProgramHome) -> None:
    """Returns renewed tokens now and then, since other turns need them before this one ends."""
    while home.logins:
        await asyncio.sleep(POLL_INTERVAL)
        home.return_renewed()


def _only_renewed(old: object, new: object, field: str = "") -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_only_renewed(old[name], new[name], name) for name in old)
    if old == new:
        return True
    alike = {type(old), type(new)} in ({str}, {int}, {float}, {int, float})
    return alike and bool(_RENEWED_FIELD.fullmatch(field) and _TOKEN.fullmatch(str(new)))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for inner in value.values():
            yield from _texts(inner)


def read_settings(path: Path) -> JsonObject:
    """Reads TOML, or JSON with comments. A missing file counts as empty."""
    try:
        text = decode(path.read_bytes()) or ""
        return tomllib.loads(text) if path.suffix == ".toml" else loose_json(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise AgentMisconfigured(f"{path} cannot be read ({one_line(str(error), 200)}). Mend or remove it.") from error


def loose_json(text: str) -> JsonObject:
    settings = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")
    return settings if isinstance(settings, dict) else {}


def pick_variables(names: Iterable[object], settings: Mapping[str, str]) -> dict[str, str]:
    return {name: settings[name] for name in names if isinstance(name, str) and name in settings}
