"""The files of a project's submodules. They are plain files in a checkout, listed in an index of their own."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from core.files import make_inside
from core.git.process import list_names


class Submodules:
    """Writes the files of a checkout's submodules, and finds changes to them."""

    def __init__(self, directory: Path, git_dir: Path) -> None:
        self._directory, self._git_dir = directory, git_dir
        self._index = git_dir / "submodules.index"
        self._paths: list[str] = []

    async def track(self, pinned: Mapping[str, str]) -> None:
        """Takes each path's commit, outer submodules first. An empty commit stands for one that is not fetched."""
        self._paths = list(pinned)
        self._index.unlink(missing_ok=True)
        for path, commit in pinned.items():
            await self._git("update-index", "--force-remove", "--", path)
            if commit:
                await self._git("read-tree", f"--prefix={path}/", commit)

    def missing(self) -> list[str]:
        return [path for path in self._paths if not os.path.lexists(self._directory / path)]

    def empty(self) -> list[str]:
        """The submodules that have no files: in a new checkout, or because the user had not fetched them."""
        folders = {path: self._directory / path for path in self._paths}
        return [path for path, folder in folders.items() if not next(folder.glob("*"), None)]

    async def fill(self, paths: Collection[str]) -> None:
        """Writes the files of these submodules, unless the branch has dropped them."""
        for path in self._paths:
            if path in paths and await self._linked([path]):
                make_inside(self._directory, path)
                files = await self._git("ls-files", "-z", "--", f":(literal){path}")
                await self._git("checkout-index", "--force", "--index", "-z", "--stdin", names=files)

    async def changes(self, exclusions: Sequence[str]) -> list[str]:
        """The files that were edited, added or deleted. A submodule that the branch has dropped has none."""
        if not (pathspecs := [f":(literal){path}" for path in await self._linked(self._paths)]):
            return []
        return await self._git("ls-files", "-z", "--modified", "--others", *exclusions, "--", *pathspecs)

    async def _linked(self, paths: Sequence[str]) -> list[str]:
        """The paths that are, or lie in, a submodule of the checkout's own index."""
        if not paths:
            return []
        listing = ["ls-files", "-z", "--stage", "--", *(f":(literal){path}" for path in self._paths)]
        entries = await list_names(self._directory, self._git_dir, listing)
        links = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        return [path for path in paths if any(Path(path).is_relative_to(link) for link in links)]

    async def _git(self, *args: str, names: Collection[str] = ()) -> list[str]:
        return await list_names(self._directory, self._git_dir, args, names, GIT_INDEX_FILE=str(self._index))
