"""Stages and commits a small, plain change without starting git.

A change is plain if each of its files is a regular file that git would store byte for byte. Every other change goes
through git, and so does whatever the library cannot do, such as a SHA-256 history.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from core.files import open_inside
from core.git.stamps import Stamps

if TYPE_CHECKING:
    from core.git.libgit import History

log = structlog.get_logger()

# The library holds Python's lock while it compresses a file, and no cancellation stops it.
MAX_FILES = 32
MAX_BYTES = 256 * 1024


def import_library() -> None:
    """Imports the library ahead of the first checkpoint. If that fails, checkpoints go through git."""
    with suppress(Exception):
        import_module("core.git.libgit")


class InProcess:
    """The part of a repository that works in the bot's own process. Call its methods in a thread, one at a time."""

    def __init__(self, directory: Path, git_dir: Path) -> None:
        self._directory, self._git_dir = directory, git_dir
        self._history: History | None = None
        self.is_small = True
        """False once the directory has held too much for stamps."""
        self._looked_at: Stamps | None = None
        self._staged_at: Stamps | None = None
        """The stamps from before the last change was staged, which left out only what git ignores."""

    @property
    def is_open(self) -> bool:
        """Whether it staged the last change, so that it has the index at hand."""
        return self._history is not None

    def close(self) -> None:
        """Call this before git changes the index, and when the rules for ignoring change."""
        self._history = self._staged_at = None

    def edits(self) -> list[str] | None:
        """The tracked files that may have been edited since `stage`, or None if git must list the changes."""
        earlier, self._staged_at = self._staged_at, None
        self._looked_at = now = Stamps.of(self._directory) if self.is_small else None
        self.is_small = now is not None
        if not (now and earlier and self._history) or (names := now.edited_since(earlier)) is None:
            return None
        return list(filter(self._history.tracks, names))

    def stage(self, names: Sequence[str], is_secret: Callable[[str, bytes], bool]) -> bool | None:
        """Takes every change since `edits`. Returns whether the index changed, or None if it is left to git."""
        if (changed := self._stage(names, is_secret)) is not None:
            self._staged_at = self._looked_at
        return changed

    def _stage(self, names: Sequence[str], is_secret: Callable[[str, bytes], bool]) -> bool | None:
        if not names:
            return False
        files = self._read(names)
        if not files or any(b"\r" in content or is_secret(name, content) for name, (_, content) in files.items()):
            return None
        with self._or_else_git():
            from core.git.libgit import History

            self._history = self._history or History(self._git_dir)
            if self._history.has_file_modes:
                return self._history.stage(files)
        return None

    def commit(self, message: str, author: tuple[str, str], committer: tuple[str, str], *, amend: bool) -> bool:
        """Commits what it staged. False if that is left to git."""
        assert self._history
        with self._or_else_git():
            self._history.commit(message, author, committer, amend=amend)
            return True
        return False

    def _read(self, names: Sequence[str]) -> dict[str, tuple[os.stat_result, bytes]] | None:
        if len(names) > MAX_FILES:
            return None
        files, room = {}, MAX_BYTES
        for name in names:
            if (file := open_inside(self._directory, name)) is None:
                return None
            with file:
                status = os.fstat(file.fileno())
                if (room := room - status.st_size) < 0:
                    return None
                files[name] = status, file.read(status.st_size)
        return files

    @contextmanager
    def _or_else_git(self) -> Iterator[None]:
        """Leaves a failure to git, which either gets further or names the cause as it does everywhere else."""
        try:
            yield
        except Exception as error:
            log.debug("a checkpoint is left to git", history=str(self._git_dir), reason=repr(error))
            self.close()
