"""Moves work between a loop's history and the history of one of its child loops."""

from dataclasses import dataclass
from functools import cached_property

from core.engine.commit_messages import commit_message, topic_of
from core.engine.uncommitted_files import UncommittedFiles
from core.engine.workspace import LoopWorkspace
from core.git import history
from core.git.commits import Purpose, Tip
from core.git.user_changes import AUTHOR
from core.loop import events as e
from core.loop.state import Loop
from core.loop.task import Merge
from core.tasks import in_thread


@dataclass(frozen=True)
class ChildWork:
    """Gives a child loop its files, and brings its work back as one commit. The child has no job meanwhile."""

    loop: Loop
    workspace: LoopWorkspace
    child: Loop

    @cached_property
    def _child_workspace(self) -> LoopWorkspace:
        return self.workspace.of_child(self.child)

    @property
    def _uncommitted(self) -> UncommittedFiles:
        has_recipe = bool(self.loop.recipe and self.loop.recipe.command)
        return UncommittedFiles(self.workspace, self._child_workspace, copies_packages=not has_recipe)

    async def hand_out(self, head: str) -> e.ChildPrepared:
        """Gives the child the parent's commit `head`, merged with any work that the child has."""
        child, own = self.child, self._child_workspace
        merge = None
        if not child.directory:
            await in_thread(own.remove)
        elif child.head != child.fork:
            await own.open(child)
            await self.workspace.trial.begin()
            merge = await self._merge()
            await self.workspace.trial.end(accepted=head)
        await own.open_at(child, merge.commit if merge else head)
        if merge and merge.commit != head:
            own.repository.commits.note(Tip(merge.commit, head, topic_of(child)))
        own.attachments.begin_as(self.workspace.attachments)
        await self._uncommitted.hand_out()
        return e.ChildPrepared(str(own.directory), merge)

    async def merge(self) -> e.ChildMerged:
        """Puts all of the child's work into the parent's directory, on trial. Commit first."""
        child, own = self.child, self._child_workspace
        await own.open(child)
        caution = await self._uncommitted.hand_in(await history.written(own.repository.git_dir, child.fork, child.head))
        return e.ChildMerged(await self._merge(), caution=caution)

    async def _merge(self) -> Merge:
        """Merges the child's commits, and commits that with any conflict markers."""
        child, workspace, repository = self.child, self.workspace, self.workspace.repository
        await history.copy_commits(self._child_workspace.repository.git_dir, child.fork, child.head, repository.git_dir)
        theirs, ours = await self._without_views(child.head), await workspace.throwaway.head()
        async with workspace.throwaway.opened():
            conflicts = await workspace.merging.merge_files([child.fork], theirs)
            purpose = Purpose("work", topic_of(child), self.loop.job_number, is_agents_message=True)
            commit = await workspace.commit(self.loop, await self._message(), purpose=purpose)
        for read_by_the_child in (commit, theirs):
            repository.commits.keep(read_by_the_child)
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
