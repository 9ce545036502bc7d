"""Copies of a project's finished installs, from which a later loop gets a copy of its own.

A copy's folder has a name that is never used again, and its manifest is written last and lists every file. So a reader
gets all of it or fails, whatever a crash or another loop does meanwhile, and nothing needs a lock.
"""

import json
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from core.files import chunks_of, move_inside, remove_tree, replace_whole
from core.projects.dependencies import draft_beside
from core.projects.installed_files import DOWNLOADS, InstalledFiles, relocated

MAX_INSTALLS = 3
MAX_BYTES = 5_000_000_000
MAX_SHARE_OF_FREE_SPACE = 0.25
_MANIFEST = "manifest.json"


@dataclass
class _Manifest:
    """What a kept install holds, by the names of `InstalledFiles`."""

    own_paths: list[str]
    tops: list[str]
    folders: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    with_paths: list[str] = field(default_factory=list)
    """The files that hold one of `own_paths`, as a script's first line or an editable install does."""


@dataclass(frozen=True)
class KeptInstall:
    """One kept install. It lies where no agent can read or write, and shares no file with any loop."""

    folder: Path

    def copy_to(self, target: InstalledFiles) -> bool:
        """Gives a loop its own copy, with its own paths. False if it cannot, as when a file is in the way."""
        draft = draft_beside(target.directory)
        try:
            manifest = _Manifest(**json.loads((self.folder / _MANIFEST).read_bytes()))
            places = {name: target.locate(name) for name in manifest.tops}
            if not all(_is_free(root / relative) for root, relative in places.values()):
                return False
            remove_tree(draft)
            self._copy_files(manifest, draft, target.own_paths)
            for name, (root, relative) in places.items():
                move_inside(root, relative, draft / name)
            for folder in (self.folder, self.folder.parent):
                os.utime(folder)
        except (OSError, ValueError, TypeError):
            return False
        finally:
            remove_tree(draft)
        return True

    def _copy_files(self, manifest: _Manifest, draft: Path, new: list[bytes]) -> None:
        old = [*map(os.fsencode, manifest.own_paths)]
        for name in manifest.folders:
            (draft / name).mkdir(parents=True, exist_ok=True)
        for name, link in manifest.links.items():
            (draft / name).symlink_to(os.fsdecode(relocated(os.fsencode(link), old, new)))
        for name, size in manifest.sizes.items():
            if _copy_file(f"{self.folder}/{name}", f"{draft}/{name}") != size:
                raise ValueError(f"{name} is damaged")
        for name in manifest.with_paths:
            _relocate(draft / name, old, new)

    def remove(self) -> None:
        # Another loop may be removing it too.
        with suppress(OSError):
            (self.folder / _MANIFEST).unlink(missing_ok=True)
            remove_tree(self.folder)


class KeptInstalls:
    """A project's most recently used installs, each under a key that stands for all that went into it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, keys: Iterable[str]) -> KeptInstall | None:
        whole = [manifest.parent for key in keys for manifest in self._folder.glob(f"{key}.*/{_MANIFEST}")]
        return next(map(KeptInstall, newest_first(whole)), None)

    def keep(self, key: str, files: InstalledFiles) -> KeptInstall | None:
        """Copies an install that nothing has run in yet. None if it is too large, or would not work elsewhere."""
        kept, earlier = KeptInstall(self._folder / f"{key}.{os.urandom(8).hex()}"), self.find([key])
        try:
            kept.folder.mkdir(parents=True)
            manifest = _copy_out(files, kept.folder)
            replace_whole(kept.folder / _MANIFEST, json.dumps(vars(manifest)).encode())
            os.utime(kept.folder)
        except (OSError, ValueError):
            kept.remove()
            return None
        if earlier:
            earlier.remove()
        for folder in newest_first(self._folder.glob("*"))[MAX_INSTALLS:]:
            KeptInstall(folder).remove()
        return kept


def newest_first(paths: Iterable[Path]) -> list[Path]:
    """The paths by their times, less any that has just been removed."""
    times = {}
    for path in paths:
        with suppress(OSError):
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


def _copy_out(files: InstalledFiles, folder: Path) -> _Manifest:
    found, own_paths = list(files.walk()), files.own_paths
    limit = min(MAX_BYTES, shutil.disk_usage(folder).free * MAX_SHARE_OF_FREE_SPACE)
    if sum(status.st_size for _, _, status in found) > limit:
        raise ValueError("it is too large")
    if any(files.directory.name in name for name, _, _ in found):
        raise ValueError("a file is named after the loop")
    manifest = _Manifest([*map(os.fsdecode, own_paths)], files.tops)
    manifest.folders = [name.rpartition("/")[0] for name in manifest.tops]
    manifest.folders += [name for name, _, status in found if stat.S_ISDIR(status.st_mode)]
    for name in manifest.folders:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, path, status in found:
        if stat.S_ISLNK(status.st_mode):
            manifest.links[name] = str(path.readlink())
        elif stat.S_ISREG(status.st_mode):
            manifest.sizes[name] = _copy_file(str(path), f"{folder}/{name}")
            # Python corrects the path in its bytecode as it loads it.
            if path.suffix != ".pyc" and not name.startswith(DOWNLOADS) and _holds_any(path, own_paths):
                manifest.with_paths.append(name)
    return manifest


def _copy_file(source: str, target: str) -> int:
    """Copies a file with its mode and its time, by which Python trusts its bytecode. Returns the size."""
    with open(source, "rb", buffering=0) as original, open(target, "xb") as copy:  # noqa: PTH123 (pathlib is slow for so many)
        status = os.fstat(original.fileno())
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fchmod(copy.fileno(), status.st_mode & 0o777)
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return status.st_size


def _holds_any(path: Path, wanted: list[bytes]) -> bool:
    overlap, seen = max(map(len, wanted)), b""
    with path.open("rb") as file:
        for chunk in chunks_of(file):
            seen = seen[-overlap:] + chunk
            if any(one in seen for one in wanted):
                return True
    return False


def _relocate(path: Path, old: list[bytes], new: list[bytes]) -> None:
    before, mode = path.read_bytes(), path.stat().st_mode
    after = relocated(before, old, new)
    if b"\0" in before and len(after) != len(before):
        raise ValueError(f"a path of another length would break {path.name}")
    path.unlink()
    path.write_bytes(after)
    path.chmod(mode)


def _is_free(path: Path) -> bool:
    return path.parent.is_dir() and not os.path.lexists(path)
