"""A copy of the files that git ignores, which no checkout would bring back."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from core.files import link_out, make_inside, move_inside, open_inside, remove_inside, remove_tree, replace_whole

_MAX_COPIED_BYTES = 500_000_000
"""In all. The rest is kept by hard links, which save a file from deletion and replacement but not from a write."""


class IgnoredCopy:
    """Saves a directory's ignored files in a folder, and puts them back."""

    def __init__(self, directory: Path, folder: Path) -> None:
        self._directory, self._folder = directory, folder
        self._stamps = folder / "stamps.json"

    @property
    def exists(self) -> bool:
        return self._stamps.exists()

    def save(self, names: Iterable[str]) -> None:
        remove_tree(self._folder)
        self._folder.mkdir()
        stamps = {name: self._stamp(name) for name in names}
        room = _MAX_COPIED_BYTES
        for number, name in sorted(enumerate(stamps), key=lambda numbered: stamps[numbered[1]][1:]):
            room -= sum(stamps[name][1:])
            if room < 0:
                link_out(self._directory, name, self._folder / str(number))
            else:
                self._copy(name, self._folder / str(number))
        replace_whole(self._stamps, json.dumps(stamps).encode())

    def written_since(self, names: Iterable[str]) -> list[str]:
        stamps = json.loads(self._stamps.read_bytes())
        return [name for name in names if stamps.get(name) != self._stamp(name)]

    def restore(self, names: Iterable[str]) -> None:
        """Takes the files that are ignored now. It may be repeated after a crash."""
        stamps = json.loads(self._stamps.read_bytes())
        for name in set(names).difference(stamps):
            remove_inside(self._directory, name)
        for number, (name, stamp) in enumerate(stamps.items()):
            if self._stamp(name) != stamp and os.path.lexists(copy := self._folder / str(number)):
                remove_inside(self._directory, name)
                if folder := name.rpartition("/")[0]:
                    make_inside(self._directory, folder)
                move_inside(self._directory, name, copy)
        self._stamps.unlink()
        remove_tree(self._folder)

    def _copy(self, name: str, target: Path) -> None:
        if (path := self._directory / name).is_symlink():
            shutil.copy2(path, target, follow_symlinks=False)
        if (file := open_inside(self._directory, name)) is None:
            return
        with file:
            status = os.fstat(file.fileno())
            with target.open("wb") as copy:
                shutil.copyfileobj(file, copy)
        target.chmod(status.st_mode & 0o777)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _stamp(self, name: str) -> list[int]:
        """The file's time and size, or nothing if it is gone."""
        with suppress(OSError):
            status = (self._directory / name).lstat()
            return [status.st_mtime_ns, status.st_size]
        return []
