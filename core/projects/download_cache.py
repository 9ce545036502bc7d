"""The downloads that a project's loops share.

Each loop works on a copy in its private home. The shared one is renewed only from an install that ran before any
work, so nothing that one loop's agent wrote reaches another loop.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from core.files import remove_tree

# Where pip, uv, Poetry, Go, npm, pnpm, yarn, Cargo, Bundler and Maven keep them, under HOME.
_FOLDERS = (
    *(".cache", "go/pkg/mod", ".npm/_cacache", ".local/share/pnpm/store", ".yarn/berry/cache"),
    *(".cargo/registry", ".cargo/git", ".bundle/cache", ".m2/repository"),
)
_STAMP = "stamp"


class DownloadCache:
    """A project's package cache, copied to each loop's HOME. Only an install before any work updates it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def copy_to(self, home: Path) -> None:
        """Copies the cache to a new home: whole or not at all, since tools trust their caches."""
        draft = home.with_name(f"{home.name}.draft")
        with suppress(OSError):
            remove_tree(draft)
            stamp = self._stamp()
            _copy(self._folder, draft)
            os.utime(self._folder)
            if stamp == self._stamp():
                draft.rename(home)
        remove_tree(draft)

    def renew_from(self, home: Path, stamp: str) -> None:
        """Replaces the cache with a home's, unless `stamp`, which stands for what was installed, is unchanged."""
        if self._stamp() == stamp:
            return
        draft, old = (self._folder.with_name(f"{self._folder.name}.{os.urandom(4).hex()}") for _ in range(2))
        with suppress(OSError):
            draft.mkdir(parents=True)
            _copy(home, draft)
            (draft / _STAMP).write_text(stamp)
            with suppress(FileNotFoundError):
                self._folder.rename(old)
            draft.rename(self._folder)
        remove_tree(draft)
        remove_tree(old)

    def _stamp(self) -> str:
        with suppress(OSError):
            return (self._folder / _STAMP).read_text()
        return ""


def _copy(source: Path, target: Path) -> None:
    """Copies the cache folders, and follows no link that an install may have put in their place."""
    real = source.parent.resolve() / source.name
    for name in _FOLDERS:
        if (real / name).is_dir() and (real / name).resolve() == real / name:
            shutil.copytree(real / name, target / name, symlinks=True)
