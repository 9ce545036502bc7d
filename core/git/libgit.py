"""Writes blobs, the index and commits through libgit2.

The history is opened as a bare repository, so the library never reads a file of the agent's. Importing this module is
slow, and sets the library's options for the whole process.
"""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pygit2
from pygit2.enums import ConfigLevel, FileMode, RepositoryOpenFlag

from core.files import write_inside

for _level in (ConfigLevel.SYSTEM, ConfigLevel.XDG, ConfigLevel.GLOBAL):
    pygit2.settings.search_path[_level] = ""
pygit2.settings.cache_max_size(8 * 1024 * 1024)
pygit2.settings.mwindow_size = 1024 * 1024
pygit2.settings.mwindow_mapped_limit = 16 * 1024 * 1024
pygit2.settings.mwindow_file_limit = 64

_BARE = RepositoryOpenFlag.BARE | RepositoryOpenFlag.NO_SEARCH | RepositoryOpenFlag.NO_DOTGIT
_32_BITS = 0xFFFF_FFFF


class History:
    """An open history. Its methods block, and only one thread may use it at a time."""

    def __init__(self, git_dir: Path) -> None:
        self._git_dir, self._repository = git_dir, pygit2.Repository(git_dir, _BARE)
        self._index = self._repository.index
        self.has_file_modes = self._repository.config.get_bool("core.filemode")

    def tracks(self, name: str) -> bool:
        return name in self._index

    def stage(self, files: Mapping[str, tuple[os.stat_result, bytes]]) -> bool:
        """Writes these files to the index. True if that changed one."""
        index, changed = self._index, False
        for name, (status, content) in files.items():
            entry = _Entry(name, self._repository.create_blob(content), status)
            changed |= name not in index or index[name] != entry
            index.add(entry)
        # The index remembers the trees, so that the next commit need not work out those that stay.
        index.write_tree()
        index.write()
        return changed

    def commit(self, message: str, author: tuple[str, str], committer: tuple[str, str], *, amend: bool) -> None:
        """Commits the index. An amended commit keeps its author and, if `message` is empty, its message."""
        repository, tree = self._repository, self._index.write_tree()
        head, by = repository.head, pygit2.Signature(*committer)
        text = _tidied(message) if message else None
        if amend:
            commit = repository.amend_commit(head.target, None, committer=by, message=text, tree=tree)
        else:
            commit = repository.create_commit(None, pygit2.Signature(*author), by, text or "", tree, [head.target])
        # Replacing a file may wait for the disk, and the library would hold Python's lock meanwhile.
        write_inside(self._git_dir, head.name, f"{commit}\n".encode())


def _tidied(message: str) -> str:
    """The message as `git commit` stores it."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip(" \t\r") for line in message.split("\n"))) + "\n"


class _Entry(pygit2.IndexEntry):
    """An index entry with the file's size and times. Without them git would read the file at every listing."""

    def __init__(self, name: str, blob: pygit2.Oid, status: os.stat_result) -> None:
        super().__init__(name, blob, FileMode.BLOB_EXECUTABLE if status.st_mode & stat.S_IXUSR else FileMode.BLOB)
        self._status = status

    def _to_c(self) -> Any:
        entry: Any
        (entry, path), status = super()._to_c(), self._status
        entry.ctime.seconds, entry.ctime.nanoseconds = divmod(status.st_ctime_ns, 10**9)
        entry.mtime.seconds, entry.mtime.nanoseconds = divmod(status.st_mtime_ns, 10**9)
        entry.dev, entry.ino = status.st_dev & _32_BITS, status.st_ino & _32_BITS
        entry.uid, entry.gid, entry.file_size = status.st_uid, status.st_gid, status.st_size
        return entry, path
