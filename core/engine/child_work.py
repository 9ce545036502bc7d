"""Moves work between a loop's directory and the directory of one of its child loops."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from core.engine.commit_messages import commit_message, topic_of
from core.engine.workspace import LoopWorkspace
from core.files import link_out, make_room
from core.git import history
from core.git.commits import Purpose, Tip
from core.git.user_changes import AUTHOR
from core.loop import events as e
from core.loop.state import Loop
from core.loop.task import Merge
from core.projects.dependencies import holds_packages
from core.tasks import in_thread

_MAX_SCRIPT_BYTES = 100_000


@dataclass(frozen=True)
class ChildWork:
    """Gives a child loop its files, and brings its work back as one commit. The child has no job meanwhile."""

    loop: Loop
    workspace: LoopWorkspace
    child: Loop
    childs: LoopWorkspace

    async def hand_out(self, head: str) -> None:
        """Gives the child the commit `head`, or else the merge that it was sent back with."""
        child, repository = self.child, self.childs.repository
        start = child.merge.commit if child.merge else head
        if not child.directory:
            await in_thread(self.childs.remove)
        await self.childs.open_at(child, start)
        if child.merge and child.merge.commit != child.merge.ours:
            repository.commits.note(Tip(start, child.merge.ours, topic_of(child)))
        self.childs.attachments.begin_as(self.workspace.attachments)
        await self._copy_uncommitted(self.workspace, self.childs, only_newer=bool(child.directory))

    async def merge(self) -> Merge:
        """Merges the child's work, with any conflict markers, and commits it on trial. Commit first."""
        child, workspace = self.child, self.workspace
        await self.childs.open(child)
        await history.copy_commits(self.childs.repository.git_dir, child.fork, child.head, workspace.repository.git_dir)
        theirs, ours = await self._without_views(child.head), await workspace.throwaway.head()
        await self._copy_uncommitted(self.childs, workspace, only_newer=True)
        await workspace.trial.begin()
        async with workspace.throwaway.opened():
            conflicts = await workspace.merging.merge_files([child.fork], theirs)
            purpose = Purpose("work", topic_of(child), self.loop.job_number, is_agents_message=True)
            commit = await workspace.commit(self.loop, await self._message(), purpose=purpose)
        for needed_if_sent_back in (commit, theirs):
            workspace.repository.commits.keep(needed_if_sent_back)
        return Merge(ours, theirs, child.fork, commit, conflicts)

    async def _without_views(self, commit: str) -> str:
        """The commit, less the agent's edits of the task file, which only the parent writes."""
        repository, views = self.workspace.repository, self.workspace.own_files(self.loop)
        way_back = await history.differences(repository.git_dir, commit, self.child.fork)
        if not (edits := [change for change in way_back if change.path in views]):
            return commit
        tree = await history.tree_with(repository.git_dir, commit, edits)
        return await repository.commits.store(tree, [commit], "Drop the edits of the task file")

    async def _message(self) -> str:
        """The message of the child's commit or, for several, the step's title over their subjects."""
        child = self.child
        commits = await history.log(self.workspace.repository.git_dir, f"{child.fork}..{child.head}")
        messages = {commit.subject: commit.message for commit in commits if AUTHOR not in commit.people}
        if len(messages) == 1:
            return messages.popitem()[1]
        return "\n".join([commit_message(child, "work", e.CutShort()), "", *(f"- {one}" for one in messages)]).strip()

    async def _copy_uncommitted(self, source: LoopWorkspace, target: LoopWorkspace, *, only_newer: bool) -> None:
        """Copies the work that git ignores and, where no recipe would install them, the packages."""
        work = await source.uncommitted_work()
        replaced = target.throwaway.dropped / self.child.id
        await in_thread(_copy, source.directory, target.directory, work, only_newer=only_newer, replaced=replaced)
        if not (self.loop.recipe and self.loop.recipe.command):
            listed = await source.repository.git("ls-files", "-z", "--others", "--directory")
            folders = [name for name in listed.split("\0") if name and holds_packages(source.directory / name)]
            await in_thread(_copy, source.directory, target.directory, folders, only_newer=True)


def _copy(source: Path, target: Path, names: Iterable[str], *, only_newer: bool, replaced: Path | None = None) -> None:
    """Copies files and links with their times. What they replace is kept in the folder `replaced`."""
    for name in _files_among(source, names):
        original, copy = source / name, target / name
        if only_newer and os.path.lexists(copy) and copy.lstat().st_mtime_ns >= original.lstat().st_mtime_ns:
            continue
        if replaced:
            link_out(target, name, replaced / name)
        make_room(target, name)
        shutil.copy2(original, copy, follow_symlinks=False)
        if not replaced and _may_name_its_folder(copy):
            copy.write_bytes(copy.read_bytes().replace(bytes(source), bytes(target)))
            shutil.copystat(original, copy)


def _files_among(root: Path, names: Iterable[str]) -> Iterator[str]:
    """The readable files and the links with those names, and in those that end in a slash."""
    for name in names:
        inside = (Path(folder, one) for folder, folders, files in os.walk(root / name) for one in (*folders, *files))
        for path in inside if name.endswith("/") else [root / name]:
            if path.is_symlink() or (path.is_file() and os.access(path, os.R_OK)):
                yield str(path.relative_to(root))


def _may_name_its_folder(path: Path) -> bool:
    """Whether a file of an environment is a script or a pointer, which hold absolute paths."""
    is_of_that_kind = path.parent.name in ("bin", ".bin") or path.suffix == ".pth" or "editable" in path.name
    return is_of_that_kind and not path.is_symlink() and path.stat().st_size < _MAX_SCRIPT_BYTES
