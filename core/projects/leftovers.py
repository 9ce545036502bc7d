"""Work that a project's .gitignore keeps off the branch. It may hold a secret, so it is kept and never committed."""

import json
import os
import shutil
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from core.text import head, printable
from core.workspace.files import make_inside, move_inside, read_inside, remove_tree, write_inside
from core.workspace.git import Repository

CAUTION = "Not proven for the branch alone"
_BY_PRODUCTS = "by-products.json"
_NAMED = 3


class Leftovers:
    def __init__(self, repository: Repository, kept: Path) -> None:
        self._repository, self._directory, self.kept = repository, repository.directory, kept

    async def names(self) -> list[str]:
        """After a checkpoint: the files that it left out, less dependencies, caches and by-products."""
        made = {}
        with suppress(OSError, ValueError):
            made = json.loads((self._repository.git_dir / _BY_PRODUCTS).read_bytes())
        return [name for name in await self._repository.untracked() if made.get(name) != self._stamp(name)]

    @asynccontextmanager
    async def making_by_products(self) -> AsyncIterator[list[str]]:
        """What set-up or a check makes, it can make again. Yields the leftovers that were there before."""
        work = await self.names()
        yield work
        made = {name: self._stamp(name) for name in {*await self._repository.untracked()}.difference(work)}
        write_inside(self._repository.git_dir, _BY_PRODUCTS, json.dumps(made).encode())

    def caution(self, names: list[str]) -> str:
        some = ", ".join(head(name, 100) for name in names[:_NAMED])
        more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
        return printable(f"{CAUTION}: git ignores {some}{more}, which the checks could use. Kept in {self.kept}")

    async def keep(self, deliverables: Iterable[str]) -> list[str]:
        """Moves them out of the checkout, with any deliverable that is not committed. Returns all that is kept."""
        named = {os.path.relpath(self._directory / path, self._directory) for path in deliverables if self._has(path)}
        if named:
            named -= {".git", *(await self._repository.git("ls-files", "-z")).split("\0")}
        for name in sorted(named.union(await self.names())):
            if os.path.lexists(source := self._directory / name):
                self.kept.mkdir(parents=True, exist_ok=True)
                if Path(name).parent.name:
                    make_inside(self.kept, str(Path(name).parent))
                move_inside(self.kept, name, source)
        found = (Path(folder, name) for folder, _, files in os.walk(self.kept) for name in files)
        return sorted(str(path.relative_to(self.kept)) for path in found)

    def bring_back(self) -> None:
        """Into a checkout that is about to be made."""
        if self.kept.exists():
            shutil.copytree(self.kept, self._directory, symlinks=True)

    def forget(self) -> None:
        remove_tree(self.kept)

    def _has(self, path: str) -> bool:
        return read_inside(self._directory, path, 0) is not None

    def _stamp(self, name: str) -> int:
        with suppress(OSError):
            return (self._directory / name).lstat().st_mtime_ns
        return 0
