"""Hashes that tell whether installed programs and packages have changed."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_CACHES = ("__pycache__", ".cache")
# Beside a folder of PATH: the machine's packages, and those of the version that a shim leads to.
_BESIDE_PROGRAMS = (
    *("lib/python*/*-packages", "lib/node_modules", "lib/node_modules/*"),
    *("versions/*/lib/python*/site-packages", "installs/*"),
)


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode(errors="backslashreplace")).hexdigest()[:32]


def of_machine(search_path: str) -> str:
    """Changes when a program on that PATH is replaced, or a package is installed for one."""
    programs = [Path(folder) for folder in search_path.split(os.pathsep) if folder.startswith("/")]
    prefixes = dict.fromkeys(folder.parent for folder in programs)
    packages = sorted(folder for prefix in prefixes for pattern in _BESIDE_PROGRAMS for folder in prefix.glob(pattern))
    entries = [_stamp(entry) for folder in (*programs, *packages) for entry in _listed(folder)]
    return digest(entries, [_time_of(prefix / "version") for prefix in prefixes])


def of_folders(folders: Iterable[Path]) -> str:
    """Changes when a file in these folders is added, removed or written."""
    return digest([_stamp(entry) for folder in folders for entry in _all_under(folder)])


def _all_under(folder: Path) -> Iterator[os.DirEntry[str]]:
    waiting = [folder]
    while waiting:
        for entry in _listed(waiting.pop()):
            yield entry
            if entry.is_dir(follow_symlinks=False):
                waiting.append(Path(entry))


def _listed(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted((entry for entry in entries if entry.name not in _CACHES), key=lambda entry: entry.name)
    return []


def _stamp(entry: os.DirEntry[str]) -> tuple[str, int]:
    """A folder's own time says nothing, since Python writes its bytecode there."""
    return entry.path, 0 if entry.is_dir(follow_symlinks=False) else _time_of(entry)


def _time_of(path: os.PathLike[str]) -> int:
    with suppress(OSError):
        return os.lstat(path).st_mtime_ns
    return 0
