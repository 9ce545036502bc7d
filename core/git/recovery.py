"""Bringing back a directory that was deleted under a loop, so that no checkpoint takes that for the loop's work."""

import os
from contextlib import suppress

from core.errors import UserError
from core.git import history
from core.git.repository import GitError, Repository


class DirectoryRecovery:
    """Detects that a loop's directory was deleted, and restores it from the last checkpoint."""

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
