"""Puts a loop's directory back to its last checkpoint: after it was deleted, and after checks have run in it."""

import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from core.errors import UserError
from core.files import link_out
from core.git import history
from core.git.ignored_copy import IgnoredCopy
from core.git.process import GitError
from core.git.repository import Repository
from core.tasks import cleaning_up, in_thread


class DirectoryRecovery:
    """Detects that a loop's directory was deleted, and restores it, so that no checkpoint takes that for work."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._directory = repository.directory
        self._marker = repository.git_dir / "restoring"
        """Exists during a restore. After a crash, a half-restored directory would look like any other."""

    @property
    def has_history(self) -> bool:
        return (self._repository.git_dir / "HEAD").exists()

    async def is_needed(self) -> bool:
        """Whether the directory is gone, or was made again without its .git link and any committed name."""
        if self._marker.exists() or not self._directory.exists():
            return True
        if os.path.lexists(self._directory / ".git") or not self.has_history:
            return False
        names = await history.top_level(self._repository.git_dir)
        return bool(names) and not any(os.path.lexists(self._directory / name) for name in names)

    def begin(self) -> None:
        self._marker.parent.mkdir(parents=True, exist_ok=True)
        self._marker.touch()

    async def finish(self, *, files_are_back: bool) -> None:
        if not files_are_back:
            await self._repository.git("read-tree", "--reset", "-u", "HEAD")
        self._marker.unlink()

    async def require(self, commit: str) -> None:
        with suppress(GitError):
            await self._repository.git("cat-file", "-e", commit)
            return
        raise UserError(
            f"The checkpoints of {self._directory} are gone from {self._repository.git_dir}, so the loop cannot go on. "
            "Bring that folder back from a backup, or /cancel and start again."
        )


class ThrowawayTree:
    """Undoes what checks write. It uses no copy, as installed packages point at the directory."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._marker = repository.git_dir / "throwaway"
        self._ignored = IgnoredCopy(repository.directory, repository.git_dir / "ignored-copy")
        self.dropped = repository.git_dir.with_name(f"{repository.git_dir.name}.dropped")
        """Where dropped files are kept. It is beside the history, since an agent can read that."""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Restores HEAD after the block however that ends, so commit first. Ignored files stay as the block left them.

        After a crash, `recover` restores it.
        """
        self._marker.touch()
        async with cleaning_up(self.recover):
            yield
            await self._restore()

    async def recover(self) -> None:
        """Drops what a block that broke off had written."""
        if self._marker.exists():
            await in_thread(self._set_aside, await self._repository.uncommitted())
            await self._switch_to("HEAD")
            if self._ignored.exists:
                await self._repository.restore("HEAD")
                await self.set_aside()
                await in_thread(self._ignored.restore, await self._repository.untracked())
            await self._restore()

    async def go_back_to(self, commit: str) -> None:
        """Makes that commit HEAD, and the files its own. What was not committed is set aside."""
        self._marker.touch()
        await self._repository.move_to(commit)
        await self.recover()

    async def written(self) -> list[str]:
        """The files that have been written inside `trying`, but for installed packages and caches."""
        ignored = await in_thread(self._ignored.written_since, await self._repository.untracked())
        return [*await self._repository.uncommitted(), *ignored]

    async def set_aside(self) -> None:
        """Keeps what `trying` is about to drop, since a person may have written some of it."""
        await in_thread(self._set_aside, await self.written())

    def _set_aside(self, names: list[str]) -> None:
        folder = self.dropped / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        for name in names:
            link_out(self._repository.directory, name, folder / name)

    async def _restore(self) -> None:
        await self._repository.restore("HEAD")
        self._marker.unlink()

    @asynccontextmanager
    async def at(self, commit: str) -> AsyncIterator[None]:
        """Makes the tracked files that commit's for the block. Use it inside `opened`."""
        await self._switch_to(commit)
        yield
        await self._switch_to("HEAD")

    @asynccontextmanager
    async def trying(self, changes: Sequence[history.Change] = ()) -> AsyncIterator[None]:
        """Makes the files HEAD's with those changes, and afterwards undoes the block's work on ignored files too.

        Use it inside `opened`. What the block writes among installed packages and caches stays.
        """
        repository = self._repository
        await repository.restore("HEAD")
        await in_thread(self._ignored.save, await repository.untracked())
        if changes:
            await self._switch_to(await history.tree_with(repository.git_dir, "HEAD", changes))
        yield
        await self._switch_to("HEAD")
        await repository.restore("HEAD")
        await in_thread(self._ignored.restore, await repository.untracked())

    async def changes_to(self, commit: str) -> list[history.Change]:
        """The changes that lead from HEAD to that commit or tree."""
        return await history.differences(self._repository.git_dir, "HEAD", commit)

    async def content(self, blob: str) -> bytes:
        """The start of a stored file. Empty for the id that stands for no file."""
        entry = history.TreeEntry("", "blob", blob)
        return await history.content(self._repository.git_dir, entry) if blob.strip("0") else b""

    async def store(self, data: bytes) -> str:
        return await history.store(self._repository.git_dir, data)

    async def tracked(self) -> list[str]:
        """The files in which a write is undone."""
        names = (await self._repository.git("ls-files", "-z")).split("\0")
        held = self._repository.filtered.held
        return [name for name in names if name and name not in held]

    async def head(self) -> str:
        return await self._repository.head()

    async def changed_files(self) -> list[str]:
        """The tracked files that have been written since it was opened."""
        return [name for name in (await self._repository.git("ls-files", "-z", "--modified")).split("\0") if name]

    async def text_at(self, commit: str, path: str) -> str:
        """The start of a file's text in a commit. Empty if it has no such file."""
        with suppress(GitError):
            data = await self._repository.read(commit, path, history.MAX_READ_BYTES)
            return data.decode("utf-8-sig", errors="replace")
        return ""

    async def _switch_to(self, commit: str) -> None:
        # Not `restore`: under an older .gitignore, that would sweep away files which are ignored now.
        await self._repository.git("read-tree", "--reset", "-u", commit)
