"""Safe access to files: in folders that an agent can write, and so that a write outlasts a crash.

Every step goes from one open folder to the next and refuses links, so nothing that the agent plants or swaps in
meanwhile leads the engine elsewhere, and no FIFO blocks it.
"""

# ruff: noqa: PTH208 (pathlib cannot list an open folder)

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path, PurePath
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO

from core.decoding import decode
from core.errors import UserError
from core.messages import File

CHUNK_BYTES = 1024 * 1024
INCOMING = ".ralphbot-incoming-"
"""How the name of a copy begins until it is whole. A crash may leave one behind."""
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def write_inside(root: Path, relative: str, data: bytes, *, executable: bool = False) -> None:
    """Replaces the file in one step, whatever is in its way."""
    with _replacing(root, relative, f".{os.urandom(8).hex()}.draft") as file:
        file.write(data)
        if executable:
            os.fchmod(file.fileno(), 0o755)


def copy_inside(root: Path, relative: str, source: Path) -> None:
    """Streams a file of the engine's to that name, and replaces what is there in one step."""
    with source.open("rb") as original, _replacing(root, relative, INCOMING + source.name) as file:
        shutil.copyfileobj(original, file, CHUNK_BYTES)


def holds_copy(root: Path, relative: str, source: Path) -> bool:
    """Whether a regular file has the same bytes as a file of the engine's."""
    if (file := open_inside(root, relative)) is None:
        return False
    with file, source.open("rb") as original:
        return all(ours == theirs for ours, theirs in zip_longest(chunks_of(original), chunks_of(file)))


@contextmanager
def _replacing(root: Path, relative: str, draft: str) -> Iterator[BinaryIO]:
    *folders, name = _names(root, relative)
    with _folder(root, folders, _force_open, unlock=True) as parent:
        try:
            _remove(parent, draft)
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb") as file:
                yield file
            if _is_folder(parent, name):
                _remove(parent, name)
            os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            _remove(parent, draft)
            raise


def put_inside(root: Path, relative: str, data: bytes) -> None:
    """Writes the file unless it holds that already."""
    if read_inside(root, relative, len(data) + 1) != data:
        write_inside(root, relative, data)


def put_record(root: Path, name: str, data: bytes) -> None:
    """Writes a small file in a folder of the engine's own, in place if its size stays.

    A kill cannot split one short write, and replacing a file makes ext4 go to the disk.
    """
    flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(root / name, flags), "wb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size == len(data) and file.write(data) == len(data):
            return
    write_inside(root, name, data)


def make_inside(root: Path, relative: str) -> None:
    """Makes sure of a real, writable folder, whatever is in its way."""
    with _folder(root, _names(root, relative), _force_open, unlock=True):
        pass


def make_room(root: Path, relative: str) -> None:
    """Frees that name, in a real folder."""
    *folders, name = _names(root, relative)
    with _folder(root, folders, _force_open, unlock=True) as parent:
        _remove(parent, name)


def move_inside(root: Path, relative: str, source: Path) -> None:
    """Renames a file or folder of the engine's to a free name in a folder that exists."""
    *folders, name = _names(root, relative)
    with _folder(root, folders, _unlock_open, unlock=True) as parent:
        os.rename(source, name, dst_dir_fd=parent)


def link_out(root: Path, relative: str, target: Path) -> None:
    """Gives a file a second name outside `root`, which outlives the first. It does nothing where it cannot."""
    with suppress(OSError, ValueError):
        *folders, name = _names(root, relative)
        with _folder(root, folders, _open) as parent:
            target.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISREG(os.lstat(name, dir_fd=parent).st_mode):
                os.link(name, target, src_dir_fd=parent, follow_symlinks=False)


def read_inside(root: Path, relative: str, limit: int) -> bytes | None:
    """The first `limit` bytes of a regular file, or None if there is none."""
    if (file := open_inside(root, relative)) is None:
        return None
    with file:
        # `read` allocates all that it is asked for.
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


def open_inside(root: Path, relative: str) -> BinaryIO | None:
    """Opens a regular file for reading, or returns None if there is none."""
    try:
        *folders, name = _names(root, relative)
        with _folder(root, folders, _open) as parent:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except (OSError, ValueError):
        return None
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk


def is_vacant(folder: Path) -> bool:
    """Whether the folder is missing or shows no entry, as where a drive is not mounted."""
    try:
        with os.scandir(folder) as entries:
            return all(entry.name.startswith(".") for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return True


def path_inside(root: Path, path: str) -> str:
    """The path's normal form relative to `root`, or nothing if it leads outside. Links are not looked at."""
    try:
        return "/".join(_names(root, path))
    except ValueError:
        return ""


def remove_inside(root: Path, relative: str) -> None:
    """Removes whatever has that name, and the folders that this leaves empty."""
    *folders, name = _names(root, relative)
    with suppress(FileNotFoundError, NotADirectoryError), _folder(root, folders, _unlock_open, unlock=True) as parent:
        _remove(parent, name)
    with suppress(OSError):
        while folders:
            name = folders.pop()
            with _folder(root, folders, _open) as parent:
                os.rmdir(name, dir_fd=parent)


def remove_tree(path: Path) -> None:
    """Removes a tree of any depth and permissions. It need not exist."""
    with suppress(FileNotFoundError), _folder(path.parent, (), _open) as parent:
        _remove(parent, path.name)


def _names(root: Path, relative: str) -> tuple[str, ...]:
    if {"", ".", ".."}.isdisjoint(names := tuple(relative.split("/"))):
        return names
    path = PurePath(os.path.normpath(root.absolute() / relative))
    for base in (os.path.normpath(root.absolute()), root.resolve()):
        if path.parent.is_relative_to(base):
            return path.relative_to(base).parts
    raise ValueError(f"{relative!r} is not inside {root}")


@contextmanager
def _folder(
    root: Path, names: Sequence[str], enter: Callable[[int, str], int], *, unlock: bool = False
) -> Iterator[int]:
    if unlock and (mode := root.stat().st_mode) & 0o700 != 0o700:
        root.chmod(mode | 0o700)
    current = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            inner = enter(current, name)
            os.close(current)
            current = inner
        yield current
    finally:
        os.close(current)


def _open(parent: int, name: str) -> int:
    return os.open(name, _FOLDER, dir_fd=parent)


def _unlock_open(parent: int, name: str) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if not stat.S_ISDIR(mode):
        raise NotADirectoryError(name)
    if mode & 0o700 != 0o700:
        os.chmod(name, mode | 0o700, dir_fd=parent, follow_symlinks=False)
    return _open(parent, name)


def _force_open(parent: int, name: str) -> int:
    if not _is_folder(parent, name):
        _remove(parent, name)
        os.mkdir(name, dir_fd=parent)
    return _unlock_open(parent, name)


def _is_folder(parent: int, name: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
    except FileNotFoundError:
        return False


def _remove(parent: int, name: str) -> None:
    if not _is_folder(parent, name):
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        return
    top = _unlock_open(parent, name)
    try:
        while entries := os.listdir(top):
            for entry in entries:
                _remove_entry(top, entry)
    finally:
        os.close(top)
    os.rmdir(name, dir_fd=parent)


def _remove_entry(top: int, name: str) -> None:
    """Removes one entry. Its subfolders move up to `top`, so that no depth exhausts the stack or the descriptors."""
    if not _is_folder(top, name):
        os.unlink(name, dir_fd=top)
        return
    folder = _unlock_open(top, name)
    try:
        for entry in os.listdir(folder):
            if _is_folder(folder, entry):
                os.close(_unlock_open(folder, entry))
                os.rename(entry, os.urandom(8).hex(), src_dir_fd=folder, dst_dir_fd=top)
            else:
                os.unlink(entry, dir_fd=folder)
    finally:
        os.close(folder)
    os.rmdir(name, dir_fd=top)


def replace_whole(path: Path, data: bytes) -> None:
    """Replaces a file atomically. Only its owner can read the new one."""
    with NamedTemporaryFile(dir=path.parent, suffix=".draft", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def read_settings_file(path: Path, *, missing_ok: bool = False) -> str:
    """The text of one of the operator's own files. One that cannot be read is a UserError."""
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError | NotADirectoryError):
            return ""
        raise UserError(f"Cannot read {path} ({error.strerror}): make it a file that you may read.") from None
    if text is None:
        raise UserError(f"{path} is not text: save it as UTF-8.")
    return text


def discard(files: Iterable[File]) -> None:
    """Deletes the bot's own copies of these files."""
    for file in files:
        Path(file.path).unlink(missing_ok=True)


def to_keys(value: object, keys: Mapping[str, str]) -> dict[str, Any]:
    """An object's fields under their stored keys. `keys` maps each key to its field."""
    return {key: getattr(value, field) for key, field in keys.items()}


def from_keys(stored: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """The stored values by field. A key that an older version did not write is left to the field's default."""
    return {field: stored[key] for key, field in keys.items() if key in stored}


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
