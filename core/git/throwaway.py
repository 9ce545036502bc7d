"""A loop's directory while checks or an install run in it. What they write is dropped, also after a crash."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from core.git.repository import GitError, Repository


class ThrowawayTree:
    """Undoes what checks write. It uses no copy, as installed packages point at the directory. Ignored files stay."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._marker = repository.git_dir / "throwaway"

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Restores HEAD after the block, so commit first. If the block breaks off, `recover` does it."""
        self._marker.touch()
        yield
        await self._repository.restore("HEAD")
        self._marker.unlink()

    async def recover(self) -> None:
        if self._marker.exists():
            async with self.opened():
                await self._switch_to("HEAD")

    @asynccontextmanager
    async def at(self, commit: str) -> AsyncIterator[None]:
        """Makes the tracked files that commit's for the block. Use it inside `opened`."""
        await self._switch_to(commit)
        yield
        await self._switch_to("HEAD")

    async def head(self) -> str:
        return (await self._repository.git("rev-parse", "HEAD")).strip()

    async def changed_files(self) -> list[str]:
        """The tracked files that have been written since it was opened."""
        return [name for name in (await self._repository.git("ls-files", "-z", "--modified")).split("\0") if name]

    async def text_at(self, commit: str, path: str) -> str:
        """A file's text in a commit. Empty if it has no such file."""
        with suppress(GitError):
            return (await self._repository.read(commit, path)).decode("utf-8-sig", errors="replace")
        return ""

    async def _switch_to(self, commit: str) -> None:
        # Not `restore`: under an older .gitignore, that would sweep away files which are ignored now.
        await self._repository.git("read-tree", "--reset", "-u", commit)
