"""Copies what no commit carries between a loop's directory and a child loop's: ignored work, and packages."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.engine.workspace import LoopWorkspace
from core.files import link_out, make_inside, make_room, read_inside, remove_inside, write_inside
from core.projects.dependencies import holds_packages
from core.tasks import in_thread
from core.text import first_few, printable

_HANDED_OUT = "handed-out.json"
_INSTALLS_AT_HOME = ("home/.local", "home/.cargo", "home/.gem", "home/go")
_MAX_SCRIPT_BYTES = 100_000
_NAMED = 8

Stamps = dict[str, list[int]]
"""Each file's time and size, or nothing for a deleted one. A copy has the stamp of its original."""


@dataclass(frozen=True)
class UncommittedFiles:
    """Compares both directories with what the child was given, so that only a change travels."""

    parent: LoopWorkspace
    child: LoopWorkspace
    copies_packages: bool
    """No recipe would install them."""

    async def hand_out(self) -> None:
        """Gives the child the parent's changes, but for the files that it has changed itself."""
        given = self._given()
        own = await _changes(self.child, given)
        new = {name: stamp for name, stamp in (await _changes(self.parent, given)).items() if name not in own}
        await in_thread(_copy, self.parent.directory, self.child.directory, new)
        write_inside(self.child.repository.git_dir, _HANDED_OUT, json.dumps(given | new).encode())
        await self._copy_folders(self.parent, self.child)

    async def hand_in(self, written: Iterable[str]) -> str:
        """Begins the parent's trial with the child's changes. Returns a sentence on any that replace another step's.

        `written` are the child's committed files, among which it may have made a repository.
        """
        parent, given = self.parent, self._given()
        new, others = await _changes(self.child, given), await _changes(parent, given)
        clashes = await in_thread(self._differing, [name for name in new if others.get(name)])
        kept = parent.throwaway.dropped / self.child.directory.name
        for name in clashes:
            link_out(parent.directory, name, kept / name)
        await parent.trial.begin(ignored=new)
        await in_thread(_copy, self.child.directory, parent.directory, new)
        await self._copy_folders(
            self.child, parent, {f"{up}/.git" for name in written for up in Path(name).parents[:-1]}
        )
        clash = f"Several steps wrote {first_few(clashes, _NAMED)}, which git ignores. The earlier version is in {kept}"
        return printable(clash) if clashes else ""

    def _given(self) -> Stamps:
        return dict(json.loads(read_inside(self.child.repository.git_dir, _HANDED_OUT, -1) or b"{}"))

    def _differing(self, names: Iterable[str]) -> list[str]:
        ours, theirs = self.parent.directory, self.child.directory
        return [name for name in names if read_inside(ours, name, -1) != read_inside(theirs, name, -1)]

    async def _copy_folders(self, source: LoopWorkspace, target: LoopWorkspace, more: Iterable[str] = ()) -> None:
        """Copies the empty folders, the folders in `more`, and the packages. Of two files the newer one stays."""
        listed = await source.repository.git("ls-files", "-z", "--others", "--directory")
        folders = [name.removesuffix("/") for name in listed.split("\0") if name.endswith("/")]
        await in_thread(_make_empty_folders, source.directory, target.directory, folders)
        packages = [name for name in folders if self.copies_packages and holds_packages(source.directory / name)]
        await in_thread(_update, source.directory, target.directory, [*packages, *more])
        if self.copies_packages:
            await in_thread(_update, source.scratch, target.scratch, _INSTALLS_AT_HOME)


async def _changes(workspace: LoopWorkspace, given: Stamps) -> Stamps:
    def changed(work: list[str]) -> Stamps:
        directory = workspace.directory
        gone = [name for name in given if not _stamp(directory / name)]
        stamps = {name: _stamp(directory / name) for name in [*gone, *_with_contents(directory, work)]}
        return {name: stamp for name, stamp in stamps.items() if stamp != given.get(name)}

    return await in_thread(changed, await workspace.uncommitted_work())


def _stamp(path: Path) -> list[int]:
    with suppress(OSError):
        status = path.lstat()
        return [status.st_mtime_ns, status.st_size]
    return []


def _with_contents(root: Path, names: Iterable[str]) -> Iterator[str]:
    """The names, with each folder's files and links in its place."""
    for name in names:
        if not _is_folder_inside(root, name):
            yield name
            continue
        for folder, folders, files in os.walk(root / name):
            links = [one for one in folders if Path(folder, one).is_symlink()]
            yield from (str(Path(folder, one).relative_to(root)) for one in (*links, *files))


def _is_folder_inside(root: Path, name: str) -> bool:
    """Whether it is a folder, and no link leads there."""
    return (root / name).is_dir() and (root / name).resolve() == root.resolve() / name


def _copy(source: Path, target: Path, names: Iterable[str]) -> None:
    """Makes each name in the target what it is in the source: a file, a link or nothing."""
    for name in names:
        original, copy = source / name, target / name
        if not (_is_folder_inside(source, str(Path(name).parent)) and os.path.lexists(original)):
            remove_inside(target, name)
        elif original.is_symlink():
            make_room(target, name)
            copy.symlink_to(str(original.readlink()).replace(str(source), str(target)))
            shutil.copystat(original, copy, follow_symlinks=False)
        elif original.is_file() and os.access(original, os.R_OK):
            make_room(target, name)
            shutil.copy2(original, copy)


def _update(source: Path, target: Path, folders: Iterable[str]) -> None:
    """Copies the newer files of those folders, and makes the scripts among them point at their new place."""
    names = _with_contents(source, (name for name in folders if _is_folder_inside(source, name)))
    newer = [name for name in names if _stamp(source / name)[:1] > _stamp(target / name)[:1]]
    if newer:
        target.mkdir(parents=True, exist_ok=True)
    _copy(source, target, newer)
    for name in filter(_may_hold_a_path, newer):
        text = read_inside(target, name, _MAX_SCRIPT_BYTES)
        if text and len(text) < _MAX_SCRIPT_BYTES and bytes(source) in text:
            write_inside(target, name, text.replace(bytes(source), bytes(target)))
            shutil.copystat(source / name, target / name)


def _may_hold_a_path(name: str) -> bool:
    path = Path(name)
    return path.parent.name in ("bin", ".bin") or path.suffix == ".pth" or "editable" in path.name


def _make_empty_folders(source: Path, target: Path, tops: Iterable[str]) -> None:
    for top in (name for name in tops if not holds_packages(source / name)):
        for folder, folders, files in os.walk(source / top):
            name = Path(folder).relative_to(source)
            if not (folders or files or any(_is_no_folder(target / one) for one in (name, *name.parents))):
                make_inside(target, str(name))


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
