"""Finds the edits in a small directory from its files' sizes and times, in less time than git takes to start."""

import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_ENTRIES = 1000
_COARSEST_TICK_NS = 2 * 10**9


@dataclass(frozen=True)
class Stamps:
    """What `lstat` said of everything in a directory, by each entry's name and kind."""

    taken_at: int
    entries: dict[tuple[str, int], tuple[int, ...]]

    @classmethod
    def of(cls, directory: Path) -> "Stamps | None":
        """None if the directory holds too much, or cannot be read whole."""
        stamps, folders = cls(time.time_ns(), {}), [""]
        with suppress(OSError):
            for folder in folders:
                with os.scandir(f"{directory}/{folder}") as entries:
                    for entry in entries:
                        if len(stamps.entries) == MAX_ENTRIES:
                            return None
                        name, status = folder + entry.name, entry.stat(follow_symlinks=False)
                        stamp = (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)
                        if (kind := stat.S_IFMT(status.st_mode)) == stat.S_IFDIR:
                            folders.append(f"{name}/")
                        stamps.entries[name, kind] = stamp
            return stamps
        return None

    def edited_since(self, earlier: "Stamps") -> list[str] | None:
        """The files that may have been edited, or None if git might now list other names than it did."""
        if self.entries.keys() != earlier.entries.keys():
            return None
        # A second write within one tick of the file system's clock leaves the same stamp.
        settled = earlier.taken_at - _COARSEST_TICK_NS
        changed = (key for key, stamp in earlier.entries.items() if stamp != self.entries[key] or stamp[0] > settled)
        names = [name for name, kind in changed if kind != stat.S_IFDIR]
        # On macOS, git may spell a name with accents differently from the file system.
        return None if any("/.git" in f"/{name}".lower() or not name.isascii() for name in names) else names
