"""Files out of a loop's history. Nothing here needs or disturbs the working files or the index."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from core.workspace.git_process import GitError, complaint, run_git

_MOST_BYTES = 100_000_000
_MOST_LOOSE = 4096


async def written(git_dir: Path, since: str, until: str) -> list[str]:
    """The files that were added or changed between two commits."""
    options = ("-r", "-z", "--name-only", "--diff-filter=d", "--end-of-options")
    return await _git(git_dir, git_dir, ["diff-tree", *options, since, until, "--"])


async def top_level(git_dir: Path) -> list[str]:
    """The names at the root of the last commit."""
    return await _git(git_dir, git_dir, ["ls-tree", "-z", "--name-only", "HEAD"])


async def export(git_dir: Path, commit: str, paths: Iterable[str], folder: Path) -> None:
    """Fills a new folder with those of the paths that the commit has."""
    folder.mkdir()
    index = {"GIT_INDEX_FILE": f"{folder}.index"}
    await _git(folder, git_dir, ["read-tree", "--end-of-options", commit], **index)
    committed = set(await _git(folder, git_dir, ["ls-files", "-z"], **index)).intersection(paths)
    await _git(folder, git_dir, ["checkout-index", "-z", "--stdin"], committed, **index)


async def pack_if_due(git_dir: Path) -> None:
    """In place of `git gc`, which drops what no branch holds and whose own children would outlive the bot."""
    objects = git_dir / "objects"
    with suppress(OSError):
        # As in git, one of the 256 folders stands for all.
        if len([*(objects / "17").iterdir()]) * 256 > _MOST_LOOSE:
            names = "".join(f"{path.parent.name}{path.name}\n" for path in objects.glob("??/[0-9a-f]*"))
            await run_git(git_dir, git_dir, ["pack-objects", "--quiet", str(objects / "pack/pack")], names.encode(), 0)
            await run_git(git_dir, git_dir, ["prune-packed", "--quiet"], b"", 0)


async def _git(
    folder: Path, git_dir: Path, arguments: Sequence[str], names: Iterable[str] = (), /, **variables: str
) -> list[str]:
    stdin = b"".join(os.fsencode(name) + b"\0" for name in names)
    ran = await run_git(folder, git_dir, arguments, stdin, _MOST_BYTES, **variables)
    if ran.exit_code:
        raise GitError(f"The files cannot be read from {git_dir}: {complaint(ran)}")
    return [os.fsdecode(name) for name in ran.stdout.split(b"\0") if name]
