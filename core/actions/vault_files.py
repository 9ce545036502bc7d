"""Moving and deleting the vault's files. Neither ever destroys one."""

import asyncio
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pydantic import Field

from core.actions.arguments import Arguments
from core.actions.deed import Args, Assessment, Done, Scene
from core.actions.topics import VAULT_FILES
from core.actions.vault_paths import VaultPaths
from core.errors import UserError

TRASH = ".trash"


class _Move(Arguments):
    source: str = Field(alias="from")
    to: str


class _Delete(Arguments):
    path: str


@dataclass(frozen=True)
class MoveFile:
    vault: VaultPaths
    name = "move_file"
    topic = VAULT_FILES
    description = (
        'Move or rename one file of the vault. Args: {"from", "to"}, paths from the top of the vault; '
        'a "to" that ends in / is a folder.'
    )

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        with _plain_failures():
            self._ends(args)
        return Assessment(safe=True)

    async def perform(self, args: Args, scene: Scene) -> Done:
        with _plain_failures():
            source, target = self._ends(args)
            target.parent.mkdir(parents=True, exist_ok=True)
            _move(source, target)
        return Done(f"Moved to {target.relative_to(self.vault.root)}.")

    def _ends(self, args: Args) -> tuple[Path, Path]:
        move = _Move.of(args)
        source = self.vault.file(move.source)
        return source, self.vault.vacancy(move.to + source.name if move.to.endswith("/") else move.to)


@dataclass(frozen=True)
class DeleteFile:
    vault: VaultPaths
    name = "delete_file"
    topic = VAULT_FILES
    description = 'Put one file of the vault in its trash. Args: {"path"}, from the top of the vault.'

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        with _plain_failures():
            file = self.vault.file(_Delete.of(args).path)
            return Assessment(safe=False, covers=await asyncio.to_thread(self._described, file))

    async def perform(self, args: Args, scene: Scene) -> Done:
        with _plain_failures():
            file, trash = self.vault.file(_Delete.of(args).path), self.vault.root / TRASH
            if trash.is_symlink():
                raise UserError(f"The vault's {TRASH} is a link, and none is followed: make it a folder.")
            trash.mkdir(exist_ok=True)
            return Done(f"It is now {_move_into(trash, file).relative_to(self.vault.root)}.")

    def _described(self, file: Path) -> str:
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
        return (
            f"to the trash: {file.relative_to(self.vault.root)}, {file.stat().st_size:,} bytes, SHA-256 {digest[:16]}"
        )


def _move(source: Path, target: Path) -> None:
    """A rename overwrites, so the name is claimed first. A hard link would do both, but not on every disk."""
    target.touch(exist_ok=False)
    try:
        source.replace(target)
    except OSError:
        target.unlink()
        raise


def _move_into(folder: Path, file: Path) -> Path:
    target, copies = folder / file.name, count(2)
    while True:
        with suppress(FileExistsError):
            _move(file, target)
            return target
        target = folder / f"{file.stem[:50]} {next(copies)}{file.suffix}"


@contextmanager
def _plain_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"The file stays where it is ({error.strerror}): check the names and permissions.") from None
