"""Reads files out of a loop's history. Nothing here needs or disturbs the working files or the index."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from core.git.process import GitError, GitReader, complaint, list_names, run_git
from core.tasks import in_thread

MAX_READ_BYTES = 8_000_000
_MAX_LOOSE = 4096
# A rename has two paths, of which the second is the new one.
_RAW_CHANGE = re.compile(r":\d+ (\d+) (\w+) (\w+) (?:R\d*\0[^\0]+|\w)\0([^\0]+)\0")


@dataclass(frozen=True)
class TreeEntry:
    """The mode, type and object id of one entry of `git ls-tree`, without its path."""

    mode: str
    kind: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


@dataclass(frozen=True)
class Change:
    """What one commit did to one path: its new mode, and its old and new object. Zeros stand for no file."""

    mode: str
    old: str
    new: str
    path: str

    @property
    def leaves_a_blob(self) -> bool:
        """Whether the path is then a file or a link, and is neither gone nor a submodule."""
        return self.mode.startswith(("100", "120"))


@dataclass(frozen=True)
class Commit:
    """A commit. `people` are its author and its committer, each as `Name <address>`."""

    id: str
    parents: tuple[str, ...]
    people: tuple[str, ...]
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


async def log(git_dir: Path, commits: str, *options: str) -> list[Commit]:
    """The commits of a range, oldest first, without those that a merge brought in."""
    return await _log(GitReader.of_history(git_dir), commits, *options)


async def _log(git: GitReader, commits: str, *options: str) -> list[Commit]:
    form = "--format=%H%n%P%n%an <%ae>%n%cn <%ce>%n%B"
    arguments = ["log", "-z", "--reverse", "--first-parent", form, *options, "--end-of-options", commits, "--"]
    text = await git.read(arguments, lambda output: output.read().decode(errors="replace"))
    rows = (entry.split("\n", 4) for entry in text.split("\0") if entry)
    return [Commit(row[0], tuple(row[1].split()), tuple(row[2:4]), row[4].strip()) for row in rows]


async def contains(git_dir: Path, commit: str, earlier: str) -> bool:
    return not await list_names(git_dir, git_dir, ["rev-list", "--max-count=1", f"{commit}..{earlier}", "--"])


async def changes(git: GitReader, commits: str, *, author: str = "", find_renames: bool = False) -> list[Change]:
    """The changes of a range of commits, oldest first: of all, or of those that `author` wrote or committed.

    A merge counts with what it changed on each side.
    """
    if author:
        ids = [commit.id for commit in await _log(git, commits) if author in commit.people]
    else:
        listing = ["rev-list", "--reverse", "--end-of-options", commits, "--"]
        ids = await git.read(listing, lambda output: output.read().decode().split())
    options = ["-r", "-m", "-z", "--root", "--no-commit-id", "--find-renames" if find_renames else "--no-renames"]
    return await git.read(["diff-tree", "--stdin", *options], _changes_in, ids)


async def differences(git_dir: Path, since: str, until: str) -> list[Change]:
    """The changes that lead from one commit or tree to another."""
    arguments = ["diff-tree", "-r", "-z", "--no-renames", "--end-of-options", since, until, "--"]
    return await GitReader.of_history(git_dir).read(arguments, _changes_in)


def _changes_in(raw: IO[bytes]) -> list[Change]:
    return [Change(*found.groups()) for found in _RAW_CHANGE.finditer(os.fsdecode(raw.read()))]


async def tree_with(git_dir: Path, commit: str, changes: Iterable[Change]) -> str:
    """Stores the tree that a commit would have after those changes, and returns its id."""
    index = {"GIT_INDEX_FILE": str(git_dir / "draft.index")}
    lines = await in_thread(list, (f"{change.mode} {change.new}\t{change.path}" for change in changes))
    await list_names(git_dir, git_dir, ["read-tree", "--end-of-options", commit], **index)
    await list_names(git_dir, git_dir, ["update-index", "-z", "--replace", "--index-info"], lines, **index)
    (tree,) = await list_names(git_dir, git_dir, ["write-tree"], **index)
    return tree.strip()


async def entries(git_dir: Path, commit: str, paths: Iterable[str] = ()) -> dict[str, TreeEntry]:
    """A commit's entries: all of them, or only those paths with their parent folders and their contents."""
    listing = await list_names(git_dir, git_dir, ["ls-tree", "-r", "-t", "-z", "--end-of-options", commit, *paths])
    return await in_thread(_entries_in, listing)


def _entries_in(listing: list[str]) -> dict[str, TreeEntry]:
    return {path: TreeEntry(*details.split()) for details, _, path in (line.partition("\t") for line in listing)}


async def content(git_dir: Path, entry: TreeEntry) -> bytes:
    """The start of a file as it is stored: enough for settings or a view."""
    return (await run_git(git_dir, git_dir, ["cat-file", "blob", entry.id], b"", MAX_READ_BYTES)).stdout


async def store(git_dir: Path, data: bytes) -> str:
    """Stores the content of a file, and returns its id."""
    return (await run_git(git_dir, git_dir, ["hash-object", "-w", "--stdin"], data, 100)).stdout.decode().strip()


async def written(git_dir: Path, since: str, until: str) -> list[str]:
    """The files that were added or changed between two commits."""
    options = ("-r", "-z", "--name-only", "--diff-filter=d", "--end-of-options")
    return await list_names(git_dir, git_dir, ["diff-tree", *options, since, until, "--"])


async def top_level(git_dir: Path) -> list[str]:
    """The names at the root of the last commit."""
    return await list_names(git_dir, git_dir, ["ls-tree", "-z", "--name-only", "HEAD"])


async def conflict(git_dir: Path, one: str, other: str) -> bool:
    """Whether merging two commits would leave conflicts. A git older than 2.38 cannot tell, and raises GitError."""
    arguments = ["merge-tree", "--write-tree", "--name-only", "--end-of-options", one, other]
    ran = await run_git(git_dir, git_dir, arguments, b"", MAX_READ_BYTES)
    if ran.exit_code not in (0, 1) or not ran.stdout:
        raise GitError(f"git could not try the merge: {complaint(ran)}")
    return bool(ran.exit_code)


async def export(git_dir: Path, commit: str, paths: Iterable[str], folder: Path) -> None:
    """Fills a new folder with those of the paths that the commit has."""
    folder.mkdir()
    index = {"GIT_INDEX_FILE": f"{folder}.index"}
    await list_names(folder, git_dir, ["read-tree", "--end-of-options", commit], **index)
    committed = set(await list_names(folder, git_dir, ["ls-files", "-z"], **index)).intersection(paths)
    await list_names(folder, git_dir, ["checkout-index", "-z", "--stdin"], committed, **index)


async def copy_commits(git_dir: Path, since: str, until: str, lender: Path) -> None:
    """Copies the commits between two into the history from which this one borrows."""
    arguments = ["pack-objects", "--quiet", "--revs", "--local", "--non-empty", str(lender / "objects/pack/pack")]
    ran = await run_git(git_dir, git_dir, arguments, f"{until}\n^{since}\n".encode(), 100)
    if ran.exit_code:
        raise GitError(f"The commits in {git_dir} cannot be copied: {complaint(ran)}")


async def pack_if_due(git_dir: Path) -> None:
    """Packs loose objects. `git gc` would drop what no branch holds, and its children would outlive the bot."""
    objects = git_dir / "objects"
    with suppress(OSError):
        # As git does, estimate the number of loose objects from one of their 256 folders.
        if len([*(objects / "17").iterdir()]) * 256 > _MAX_LOOSE:
            loose = (f"{path.parent.name}{path.name}\n" for path in objects.glob("??/[0-9a-f]*"))
            names = await in_thread("".join, loose)
            await run_git(git_dir, git_dir, ["pack-objects", "--quiet", str(objects / "pack/pack")], names.encode(), 0)
            await run_git(git_dir, git_dir, ["prune-packed", "--quiet"], b"", 0)
