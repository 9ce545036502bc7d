"""Which files of a vault an action may touch.

No agent can write these folders, and no action makes a link, so a path that was checked stays what it was.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from core.actions.vault_layout import FILES, FOLDERS
from core.errors import UserError
from core.text import printable
from core.workspace.files import path_inside


class VaultPaths:
    def __init__(self, root: Path, reserved: Iterable[Path]) -> None:
        """`reserved` are further places to keep out of, should they lie in the vault."""
        self.root, self._reserved = root, tuple(reserved)

    def file(self, given: str) -> Path:
        if not (path := self._allowed(given)).is_file():
            raise UserError(f"{given} is not a file in the vault: give one file's path from the vault's top.")
        return path

    def vacancy(self, given: str) -> Path:
        if (path := self._allowed(given)).exists():
            raise UserError(f"{given} exists already, and nothing is overwritten: choose another name.")
        return path

    def _allowed(self, given: str) -> Path:
        if printable(given) != given or "\n" in given or not (relative := path_inside(self.root, given)):
            raise UserError(f"{given!r} is not a path inside the vault: give one such as Notes/idea.md.")
        names = PurePath(relative).parts
        if any(name.startswith(".") for name in names):
            raise UserError(f"{given} is hidden, or in a hidden folder: leave those alone.")
        if any(_folded(names[: len(place)]) == _folded(place) for place in self._closed()):
            raise UserError(f"{given} is kept by ralphbot, as control files and final invoices are: leave it alone.")
        if any(self.root.joinpath(*names[: depth + 1]).is_symlink() for depth in range(len(names))):
            raise UserError(f"{given} leads through a link, and none is followed: give a real path.")
        return self.root / relative

    def _closed(self) -> list[tuple[str, ...]]:
        places = [place.resolve() for place in (*(self.root / name for name in FOLDERS + FILES), *self._reserved)]
        inside = [place.relative_to(self.root).parts for place in places if place.is_relative_to(self.root)]
        return [*((name,) for name in FOLDERS + FILES), *inside]


def _folded(names: Sequence[str]) -> list[str]:
    """As the laxest disk that the vault may be synced to compares them."""
    return [unicodedata.normalize("NFKC", name).casefold().rstrip(". ") for name in names]
