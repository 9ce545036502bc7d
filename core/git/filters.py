"""Files under a git filter, such as git-crypt's or LFS's.

No filter is ever run, so a new or edited file cannot be committed as the user's git would. It is held back instead.
"""

import json
import os
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from core.files import put_inside, read_inside
from core.git.process import file_mode, list_names
from core.tasks import in_thread

_HELD = "held-back.json"
_MAX_ATTRIBUTES_BYTES = 1_000_000
_FILES_PER_COMMAND = 200


class FilteredFiles:
    """Finds the changed files that need a git filter, and keeps them out of checkpoints."""

    def __init__(self, directory: Path, git_dir: Path) -> None:
        self._directory, self._git_dir = directory, git_dir
        self._start_index = git_dir / "filters.index"

    async def remember(self, start: str) -> None:
        """Keeps that commit's attributes in force, whatever becomes of its .gitattributes files."""
        await self._git_at_start("read-tree", start)

    @property
    def held(self) -> dict[str, str]:
        """The files that the last checkpoint held back, each with its filter."""
        with suppress(OSError, ValueError):
            return dict(json.loads((self._git_dir / _HELD).read_bytes()))
        return {}

    async def among(self, names: Sequence[str], filters: Collection[str]) -> dict[str, str]:
        """The changed files that need one of these filters, each with its filter."""
        if not (files := await in_thread(self._regular, names) if filters else []):
            return {}
        check = ("check-attr", "-z", "--stdin", "filter")
        answers = []
        if self._start_index.exists():
            answers += await self._git_at_start(*check, "--cached", names=files)
        if await in_thread(self._attributes_name_a_filter, files):
            answers += await self._git(*check, names=files)
        found = {name: value for name, value in zip(answers[::3], answers[2::3], strict=True) if value in filters}
        moved = await self._stored_already(list(found))
        return {name: value for name, value in found.items() if name not in moved}

    async def protect(self, held: Mapping[str, str]) -> None:
        """Records what was held back, and keeps `read-tree --reset` from undoing those edits."""
        if held or self.held:
            put_inside(self._git_dir, _HELD, json.dumps(held).encode())
        if held:
            tracked = held.keys() & await self._git("ls-files", "-z")
            await self._git("update-index", "--skip-worktree", "-z", "--stdin", names=tracked)

    async def release(self) -> None:
        """Lets git see the protected files again, for they may have been deleted or put back since."""
        if self.held:
            entries = await self._git("ls-files", "-z", "-t")
            protected = [entry.removeprefix("S ") for entry in entries if entry.startswith("S ")]
            await self._git("update-index", "--no-skip-worktree", "-z", "--stdin", names=protected)

    def _regular(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if stat.S_ISREG(file_mode(self._directory / name))]

    def _attributes_name_a_filter(self, files: Sequence[str]) -> bool:
        folders = {folder for name in files for folder in PurePosixPath(name).parents}
        paths = (str(folder / ".gitattributes") for folder in folders)
        return any(b"filter=" in (read_inside(self._directory, path, _MAX_ATTRIBUTES_BYTES) or b"") for path in paths)

    async def _stored_already(self, files: Sequence[str]) -> set[str]:
        """The files that copy one at the start: a pointer or a ciphertext may be moved as it is."""
        if not (files and self._start_index.exists()):
            return set()
        stored = {entry.split()[1] for entry in await self._git_at_start("ls-files", "-z", "--stage")}
        blobs: list[str] = []
        for first in range(0, len(files), _FILES_PER_COMMAND):
            (lines,) = await self._git("hash-object", "--no-filters", "--", *files[first : first + _FILES_PER_COMMAND])
            blobs += lines.split()
        return {name for name, blob in zip(files, blobs, strict=True) if blob in stored}

    async def _git(self, *args: str, names: Collection[str] = ()) -> list[str]:
        return await list_names(self._directory, self._git_dir, args, names)

    async def _git_at_start(self, *args: str, names: Collection[str] = ()) -> list[str]:
        index = os.fspath(self._start_index)
        return await list_names(self._directory, self._git_dir, args, names, GIT_INDEX_FILE=index)
