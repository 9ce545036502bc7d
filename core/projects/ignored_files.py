"""Work that cannot go on a project's branch: it is kept beside the checkout, and never committed.

That is a new `.env` or private key, what git ignores, what a filter would have changed, and what lies in a submodule.
"""

import json
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from core.files import make_room, move_inside, read_inside, remove_tree, write_inside
from core.git.repository import Repository
from core.tasks import cleaning_up, in_thread
from core.text import first_few, head, printable

CAUTION = "Not proven for the branch alone"
_BY_PRODUCTS = "by-products.json"
_WORK_BEFORE = "work-before-checks.json"
_DELETED = "deleted-in-submodules.json"
_MAX_NAMED = 8
_IGNORED = "ignored by git"
_GENERATED = "made by the recipe"
_SECRET = "may hold a secret"


class IgnoredFiles:
    """Finds the work that checkpoints leave out, keeps it when the checkout goes, and explains why."""

    def __init__(self, repository: Repository, kept: Path) -> None:
        self._repository, self._directory, self.kept = repository, repository.directory, kept
        self._reasons: dict[str, str] = {}
        self._deleted: set[str] = set()

    async def names(self) -> list[str]:
        """The files that the last checkpoint left out, less dependencies, caches and by-products."""
        return await in_thread(self._without_by_products, await self._uncommitted())

    @asynccontextmanager
    async def making_by_products(self) -> AsyncIterator[list[str]]:
        """Marks what the block writes as by-products, which are no work. Yields the work that was there before."""
        work = await self.names()
        await in_thread(write_inside, self._repository.git_dir, _WORK_BEFORE, json.dumps(work).encode())
        async with cleaning_up(self.note_by_products):
            yield work

    async def note_by_products(self) -> None:
        """Ends a `making_by_products` block, such as one that a crash broke off. Without one it does nothing."""
        if (self._repository.git_dir / _WORK_BEFORE).exists():
            await in_thread(self._record_by_products, await self._uncommitted())

    def caution(self, names: list[str]) -> str:
        return printable(f"{CAUTION}: the checks also had {self._explained(names)}.")

    def summary(self, names: Sequence[str]) -> str:
        """Why what `keep` returned is not on the branch, and where it is. Empty if there is nothing."""
        return printable(f"Not on the branch: {self._explained(names)}.{self._where(names)}") if names else ""

    async def keep(self, deliverables: Iterable[str]) -> list[str]:
        """Puts the uncommitted work beside the checkout, with any deliverable that is not committed.

        Returns all that is kept, and the files that were deleted in a submodule.
        """
        named = {os.path.relpath(self._directory / path, self._directory) for path in deliverables if self._has(path)}
        if named:
            named -= {".git", *(await self._repository.git("ls-files", "-z")).split("\0")}
        return await in_thread(self._keep_all, named.union(await self.names()))

    def bring_back(self) -> None:
        """Returns the kept files to a checkout that has just been made."""
        for name in json.loads(read_inside(self._repository.git_dir, _DELETED, -1) or b"[]"):
            make_room(self._directory, name)
        for name in self.kept_files():
            make_room(self._directory, name)
            shutil.copy2(self.kept / name, self._directory / name, follow_symlinks=False)

    def forget(self) -> None:
        remove_tree(self.kept)
        (self._repository.git_dir / _DELETED).unlink(missing_ok=True)

    def _without_by_products(self, names: Iterable[str]) -> list[str]:
        made = {}
        with suppress(OSError, ValueError):
            made = json.loads((self._repository.git_dir / _BY_PRODUCTS).read_bytes())
        return [name for name in names if made.get(name) != self.stamp(name)]

    def _record_by_products(self, names: Iterable[str]) -> None:
        git_dir = self._repository.git_dir
        work = set(json.loads(read_inside(git_dir, _WORK_BEFORE, -1) or b"[]"))
        made = {name: self.stamp(name) for name in names if name not in work}
        write_inside(git_dir, _BY_PRODUCTS, json.dumps(made).encode())
        (git_dir / _WORK_BEFORE).unlink()

    async def _uncommitted(self) -> list[str]:
        """Lists the files that are not committed, and notes the reason for each."""
        untracked = await self._repository.untracked()
        return await in_thread(self._note_reasons, untracked, await self._repository.changed_in_submodules())

    def _note_reasons(self, untracked: Iterable[str], in_submodules: Iterable[str]) -> list[str]:
        generated = self._repository.generated
        reasons = {name: _GENERATED if name in generated else _IGNORED for name in untracked}
        if secret_files := self._repository.secret_files:
            reasons |= dict.fromkeys(secret_files.found.intersection(reasons), _SECRET)
        for name, driver in self._repository.filtered.held.items():
            if self.stamp(name):
                reasons[name] = f"under the git filter “{head(driver, 40)}”, which ralphbot does not run"
        self._deleted = set()
        for name in in_submodules:
            if not (self._has(name) or (self._directory / name).is_symlink() or name.endswith("/")):
                self._deleted.add(name)
            reasons[name] = "deleted in a submodule" if name in self._deleted else "in a submodule"
        self._reasons |= reasons
        return list(reasons)

    def _explained(self, names: Sequence[str]) -> str:
        by_reason: dict[str, list[str]] = {}
        for name in names:
            by_reason.setdefault(self._reason(name), []).append(name)
        return "; ".join(f"{first_few(group, _MAX_NAMED)} ({reason})" for reason, group in by_reason.items())

    def _reason(self, name: str) -> str:
        """Why a file is not committed. A nested repository is listed as its folder."""
        listed = (name, *(f"{folder}/" for folder in Path(name).parents))
        return next((self._reasons[one] for one in listed if one in self._reasons), _IGNORED)

    def _where(self, names: Sequence[str]) -> str:
        return "" if self._deleted.issuperset(names) else f" Kept in {self.kept}"

    def _keep_all(self, names: set[str]) -> list[str]:
        deleted = sorted(names & self._deleted)
        write_inside(self._repository.git_dir, _DELETED, json.dumps(deleted).encode())
        for name in sorted(names - self._deleted):
            if os.path.lexists(self._directory / name):
                self._keep(name)
        return sorted([*self.kept_files(), *deleted])

    def _keep(self, name: str) -> None:
        """Keeps a file by a hard link, since a job that runs again would commit a moved one as deleted."""
        self.kept.mkdir(parents=True, exist_ok=True)
        make_room(self.kept, name)
        try:
            os.link(self._directory / name, self.kept / name, follow_symlinks=False)
        except OSError:
            move_inside(self.kept, name, self._directory / name)

    def kept_files(self) -> list[str]:
        found = (Path(folder, name) for folder, folders, files in os.walk(self.kept) for name in (*folders, *files))
        return [str(path.relative_to(self.kept)) for path in found if path.is_symlink() or path.is_file()]

    def _has(self, path: str) -> bool:
        return read_inside(self._directory, path, 0) is not None

    def stamp(self, name: str) -> int:
        """When the file was last written, or 0 if there is none."""
        with suppress(OSError):
            return (self._directory / name).lstat().st_mtime_ns
        return 0
