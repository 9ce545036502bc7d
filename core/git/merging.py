"""Merges another commit into a loop's history.

The merge is committed at once, with any conflict markers, so it is a checkpoint like any other. Each later checkpoint
amends it until the markers are gone.
"""

import json
import os
import stat
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict

from core.files import put_inside, remove_tree
from core.git import history
from core.git.commits import Tip
from core.git.ignored_copy import IgnoredCopy
from core.git.process import GitError, complaint, file_mode, list_names, run_git
from core.git.recovery import ThrowawayTree
from core.git.repository import Repository
from core.loop.task import Merge
from core.tasks import in_thread

_RECORD = "merge.json"
_TRIAL = "trial.json"
_SUBMODULE = "160000"
_MARKER = r"^(<{7,} |>{7,} |={7}[[:space:]]*$)"


class Merging:
    """Begins a merge, and finds the conflicts that are left."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._git_dir = repository, repository.git_dir

    @property
    def latest(self) -> Merge | None:
        with suppress(FileNotFoundError):
            fields = json.loads((self._git_dir / _RECORD).read_bytes())
            return Merge(**fields | {"conflicts": tuple(fields["conflicts"])})
        return None

    def note(self, merge: Merge) -> None:
        """Records a merge, such as one that another machine began."""
        put_inside(self._git_dir, _RECORD, json.dumps(asdict(merge)).encode())

    async def begun(self) -> Merge | None:
        """The latest merge, unless a kill came before HEAD moved to it."""
        merge = self.latest
        return merge if merge and await history.contains(self._git_dir, "HEAD", merge.theirs) else None

    async def begin(self, theirs: str, message: str) -> Merge:
        """Merges a commit whose objects the history can read. Commit first. It is safe to run again after a kill."""
        if (merge := await self.begun()) and merge.theirs == theirs:
            return merge
        repository, tree = self._repository, ThrowawayTree(self._repository)
        ours = await tree.head()
        if await history.contains(self._git_dir, ours, theirs):
            return Merge(ours, theirs, ancestor=theirs, commit=ours)
        ancestors = (await self._git("merge-base", "--all", ours, theirs)).split()
        if not ancestors:
            raise GitError("The two branches share no commit. If the repository is a shallow clone, fetch it whole.")
        # Until HEAD has moved, a kill or a cancel takes the half-merged files back.
        async with tree.opened():
            conflicts = await self.merge_files(ancestors, theirs)
            files = (await repository.git("write-tree")).strip()
            commit = await repository.commits.store(files, [ours, theirs], message)
            self.note(merge := Merge(ours, theirs, ancestors[0], commit, conflicts))
            repository.commits.note(Tip(commit, ours, is_draft=bool(conflicts)))
            await repository.move_to(commit)
        return merge

    async def unresolved(self, commit: str = "HEAD") -> list[str]:
        """The files in which that commit still holds the merge's conflict markers."""
        if not ((merge := self.latest) and merge.conflicts):
            return []
        paths = [f":(literal){path}" for path in merge.conflicts]
        left = await self._lines(commit, _MARKER, paths)
        for side in (merge.ours, merge.theirs) if left else ():
            left -= await self._lines(side, _MARKER, paths)
        # This marker is the merge's own, so it is known in a file that has moved too.
        left |= await self._lines(commit, f"^>{{7,}} {merge.theirs}")
        return sorted({path for path, _ in left})

    async def with_resolutions(self, start: str) -> str:
        """The id of that commit's tree, but with each file that conflicted as it is now. Markers cannot be run."""
        if not ((merge := self.latest) and merge.conflicts):
            return start
        changes = await history.differences(self._git_dir, start, "HEAD")
        return await history.tree_with(self._git_dir, start, [one for one in changes if one.path in merge.conflicts])

    async def merge_files(self, ancestors: Sequence[str], theirs: str) -> tuple[str, ...]:
        """Merges into the files and the index, and returns the conflicts, which it stages as they are."""
        directory = self._repository.directory
        await run_git(directory, self._git_dir, ["update-index", "-q", "--ignore-submodules", "--refresh"], b"", 0)
        # Unlike `git merge`, this makes no stash and leaves no state. The history's settings name no merge driver.
        merged = await run_git(directory, self._git_dir, ["merge-recursive", *ancestors, "--", "HEAD", theirs], b"", 0)
        unmerged = await list_names(directory, self._git_dir, ["ls-files", "-z", "--unmerged"])
        if merged.exit_code and not unmerged:
            raise GitError(f"git could not merge in {directory}: {complaint(merged)}")
        return await self._stage_conflicts(unmerged, theirs) if unmerged else ()

    async def _stage_conflicts(self, unmerged: Sequence[str], theirs: str) -> tuple[str, ...]:
        directory = self._repository.directory
        entries = [(*details.split()[:2], path) for details, _, path in (one.partition("\t") for one in unmerged)]
        paths = list(dict.fromkeys(path for _, _, path in entries))
        # A file whose place a folder has taken is written beside it, under the name of its side.
        places = [name for path in paths for name in (path, f"{path}~HEAD", f"{path}~{theirs}")]
        files = [name for name in places if stat.S_IFMT(file_mode(directory / name)) in (stat.S_IFREG, stat.S_IFLNK)]
        # Of a submodule's commits the last, which is theirs, stays.
        pins = [f"{mode} {commit}\t{path}" for mode, commit, path in entries if mode == _SUBMODULE]
        updates = {("--force-remove", "--stdin"): paths, ("--index-info",): pins, ("--add", "--stdin"): files}
        for options, names in updates.items():
            if names:
                await list_names(directory, self._git_dir, ["update-index", "-z", "--replace", *options], names)
        return tuple(dict.fromkeys([*paths, *files]))

    async def _lines(self, commit: str, pattern: str, paths: Sequence[str] = ()) -> set[tuple[str, str]]:
        found = await self._git("grep", "-z", "-I", "-E", "-e", pattern, commit, "--", *paths)
        lines = (line.removeprefix(f"{commit}:").partition("\0") for line in found.split("\n"))
        return {(path, text.strip()) for path, _, text in lines if text}

    async def _git(self, *args: str) -> str:
        """The output of a command that exits with 1 when it finds nothing."""
        ran = await run_git(self._git_dir, self._git_dir, args, b"", sys.maxsize)
        if ran.exit_code not in (0, 1):
            raise GitError(f"git {args[0]} failed in {self._git_dir}: {complaint(ran)}")
        return os.fsdecode(ran.stdout)


class Trial:
    """A change that stays only if the loop's state comes to name its commit. Otherwise the next job takes it back."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._tree = repository, ThrowawayTree(repository)
        self._record, self._copies = repository.git_dir / _TRIAL, repository.git_dir / "trial-copy"
        self._ignored = IgnoredCopy(repository.directory, self._copies)

    async def begin(self, *, ignored: Collection[str] = ()) -> None:
        """`ignored` are the uncommitted files that it will write or delete."""
        directory, tip = self._repository.directory, await self._repository.commits.tip()
        await in_thread(self._ignored.save, [name for name in ignored if os.path.lexists(directory / name)])
        before = {"head": await self._tree.head(), "tip": tip and asdict(tip), "ignored": [*ignored]}
        put_inside(self._repository.git_dir, _TRIAL, json.dumps(before).encode())

    async def end(self, *, accepted: str) -> None:
        """Goes back to where the trial began, unless it passed and made the `accepted` commit HEAD."""
        if not self._record.exists():
            return
        before = json.loads(self._record.read_bytes())
        if not (before.get("passed") and await self._tree.head() == accepted):
            if self._ignored.exists:
                await in_thread(self._ignored.restore, before["ignored"])
            await self._tree.go_back_to(before["head"])
            self._repository.commits.note(before["tip"] and Tip(**before["tip"]))
        self._record.unlink()
        await in_thread(remove_tree, self._copies)

    def note_passed(self) -> None:
        """A trial of ignored files alone makes no commit, so HEAD cannot show that it passed."""
        before = json.loads(self._record.read_bytes())
        put_inside(self._repository.git_dir, _TRIAL, json.dumps(before | {"passed": True}).encode())
