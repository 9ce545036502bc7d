"""A loop's workspace: its directory, the history beside it, and the sandbox around it."""

import hashlib
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import structlog

from core.checks.gate import Gate
from core.checks.run import remove_caches
from core.documents.launcher import DocumentCommand
from core.documents.mail_parts import is_attachment_name
from core.engine.attachments import Attachments, FileBundle, SourceFolder
from core.engine.commit_messages import CLEANUP, revert_message
from core.engine.disk_space import DiskSpace
from core.engine.installer import UNFINISHED, Installer
from core.engine.instructions import ProjectInstructions
from core.engine.mail_files import MailFiles
from core.engine.view_files import ViewFiles
from core.engine.warm_start import ProjectCaches, WarmStart
from core.files import INCOMING, path_inside, put_inside, remove_inside, remove_tree
from core.git import history
from core.git.commits import APART, DRAFT, UPKEEP, Purpose
from core.git.leaks import secrets_added
from core.git.merging import Merging, Trial
from core.git.process import GitError, GitReader
from core.git.recovery import DirectoryRecovery, ThrowawayTree
from core.git.repository import Repository
from core.git.user_changes import AUTHOR, UserChanges
from core.loop.state import Loop, child_id
from core.loop.task import Merge, Project, VaultView
from core.messages import File
from core.ports import Views
from core.projects import remote
from core.projects.checkout import Checkout
from core.projects.remote import GitLogin
from core.sandbox.access import Network
from core.sandbox.sandbox import Sandbox
from core.sandbox.shell import Shell
from core.secrets import Secrets
from core.tasks import cleaning_up, in_thread

T = TypeVar("T")
log = structlog.get_logger()

IGNORED = ("__pycache__/", ".pytest_cache/", "node_modules/", ".venv/")
DIFF_LENGTH = 60_000
SUBJECTS_SHOWN = 8


@dataclass(frozen=True)
class WorkspaceFactory:
    """The folders and services from which every loop's workspace is made. No agent can reach `home`."""

    home: Path
    workspace: Path
    sandbox: Sandbox
    views: Views
    secrets: Secrets
    check_seconds: float
    git_login: GitLogin
    require_mounted: Callable[[Path], None] = lambda _folder: None
    """Raises a UserError for a vault whose drive is gone, so that no task's directory is made in its place."""

    @cached_property
    def disk_space(self) -> DiskSpace:
        return DiskSpace([self.home, self.workspace])

    @cached_property
    def document_command(self) -> DocumentCommand:
        return DocumentCommand.under(self.workspace / "commands")

    @property
    def spool(self) -> Path:
        """The folder for files on their way in or out."""
        return self.home / "spool"

    def spooled(self, name: str, data: bytes) -> File:
        self.spool.mkdir(parents=True, exist_ok=True)
        (path := self.spool / uuid4().hex).write_bytes(data)
        return File(name, str(path))

    def folder_for(self, loop_id: str) -> Path:
        """The folder where the engine keeps a loop's baseline."""
        return self.home / "loops" / loop_id

    def caches_of(self, project: Project) -> ProjectCaches:
        return ProjectCaches(self.workspace / "caches" / folder_name(project.path))

    def directory_of(self, chat: str) -> Path:
        return self.workspace / "chats" / folder_name(chat)


def folder_of(loop: Loop) -> str:
    """The name of a loop's directory. Loops that share a directory get the same name, and a child its parent's."""
    return loop.root_id if loop.project else folder_name(loop.queue)


def _child_folder(loop_id: str) -> str:
    """A name as long as a loop's id, since a kept install can be moved only to a path of the same length."""
    return hashlib.sha256(loop_id.encode()).hexdigest()[:10]


def folder_name(key: str) -> str:
    if re.fullmatch(r"[a-z0-9]+", key):
        return key
    readable = re.sub(r"[^A-Za-z0-9]+", "-", key)[-40:].strip("-")
    return f"{readable}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:8]}"


def _is_document(path: str) -> bool:
    return path.lower().endswith((".pdf", ".docx", ".xlsx"))


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*")}


class LoopWorkspace:
    """One loop's directory, with its git history, its views and its sandboxed shells."""

    offline = False
    """Released callers set this to close the network. The engine passes `network` to each shell instead."""

    def __init__(self, workspaces: WorkspaceFactory, loop: Loop) -> None:
        self._workspaces, self._loop = workspaces, loop
        self.spooled, self.sandbox = workspaces.spooled, workspaces.sandbox
        project = loop.project
        checkout = workspaces.workspace / "checkouts" / (_child_folder(loop.id) if loop.is_child else loop.id)
        own = checkout if project or loop.is_child else workspaces.directory_of(loop.queue)
        self.directory = Path(loop.place.directory) if loop.place else own
        self.branch = loop.branch
        self.repository = Repository(self.directory, workspaces.workspace / "history" / own.name)
        self.folder, self.is_child = folder_of(loop), loop.is_child
        self._parent_history = self.repository.git_dir.with_name(self.folder) if self.is_child else None
        self.recovery = DirectoryRecovery(self.repository)
        self.instructions = ProjectInstructions(self.repository, workspaces.views.decoded)
        self.scratch = workspaces.workspace / "scratch" / own.name
        self._checkout = Checkout(project, self.repository) if project else None
        self.throwaway = ThrowawayTree(self.repository)
        self.user_changes = UserChanges(self.repository)
        self.merging = Merging(self.repository)
        self.trial = Trial(self.repository)
        self.ignored_files = self._checkout.ignored_files if self._checkout else None
        self.installer = self._make_installer(loop)
        self.attachments = Attachments(self.repository, in_project=bool(project))
        self._view_files = ViewFiles(workspaces.views, self.directory)
        self._earlier_log = ""
        self._subjects: list[str] | None = None

    def _make_installer(self, loop: Loop) -> Installer | None:
        if not (loop.project and self.ignored_files):
            return None
        workspaces, caches = self._workspaces, self._workspaces.caches_of(loop.project)
        warm_start = WarmStart(
            caches,
            self.repository,
            self.scratch,
            self.sandbox,
            workspaces.secrets,
            loop.chat,
            workspaces.check_seconds,
        )
        return Installer(
            loop.project,
            loop.recipe,
            repository=self.repository,
            ignored_files=self.ignored_files,
            scratch=self.scratch,
            warm_start=warm_start,
            shell=self._shell,
            apply_exclusions=self._open_repository,
        )

    def of_child(self, child: Loop) -> "LoopWorkspace":
        return LoopWorkspace(self._workspaces, child)

    async def open(self, loop: Loop) -> None:
        """Makes the directory and its history. One that was deleted comes back as of its last checkpoint."""
        self._loop = loop
        for folder in loop.place.readable if loop.place else ():
            self._workspaces.require_mounted(Path(folder))
        is_half_cleared = self._checkout is not None and not self._checkout.is_complete
        if is_lost := bool(loop.directory) and (is_half_cleared or await self.recovery.is_needed()):
            log.info("restoring the directory from its last checkpoint", loop=loop.id, directory=loop.directory)
            self.recovery.begin()
            await in_thread(self.clear)
        await self._open_history()
        if loop.head:
            await self.recovery.require(loop.head)
        if is_lost:
            await self.recovery.finish(files_are_back=bool(self._checkout))

    async def open_at(self, child: Loop, commit: str) -> None:
        """Opens a child loop's directory, and makes it hold that commit of its parent's."""
        await self.open(replace(child, head=commit))
        await self.throwaway.go_back_to(commit)

    async def drop_interrupted_checks(self) -> None:
        """Drops what a check or an install had written when the bot died."""
        await self.throwaway.recover()
        if self.ignored_files:
            await self.ignored_files.note_by_products()

    async def is_intact(self) -> bool:
        return self.recovery.has_history and not await self.recovery.is_needed()

    async def _open_history(self) -> None:
        loop, workspaces = self._loop, self._workspaces
        if self._parent_history:
            await self._borrow_from_parent(self._parent_history)
        elif loop.project and self._checkout:
            if not loop.directory:
                await remote.refresh(loop.project, workspaces.git_login)
            self.branch = await self._checkout.open(loop.branch, start_from=loop.start_from)
        if loop.merge:
            self.merging.note(loop.merge)
        if self._checkout:
            await self._view_files.avoid_files_of(self.repository.git_dir, loop.base or "HEAD", loop)
        await self._open_repository()
        if loop.mode.stories:
            with suppress(GitError):
                path = self._view_files.path_of(workspaces.views.log)
                earlier = await self.repository.read(loop.base or "HEAD", path)
                self._earlier_log = await in_thread(workspaces.views.decoded, earlier)

    async def _borrow_from_parent(self, parent_history: Path) -> None:
        # On a worker that has taken over, the child may come first.
        (parent_history / "objects").mkdir(parents=True, exist_ok=True)
        if self._checkout:
            await self._checkout.open_child(self._loop.branch, self._loop.head, parent_history)
            return
        self.repository.git_dir.mkdir(parents=True, exist_ok=True)
        put_inside(self.repository.git_dir, "objects/info/alternates", bytes(parent_history / "objects") + b"\n")
        await self.repository.open(start=self._loop.head)

    async def _open_repository(self) -> None:
        if self.installer:
            await self.installer.dependencies.survey()
        unwanted = self.installer.dependencies.exclude if self.installer else IGNORED
        generated = self.installer.generated if self.installer else ()
        await self.repository.open([*self._view_files.exclude, f"/{INCOMING}*", *unwanted], generated=generated)

    async def shell(
        self,
        *,
        writable: bool,
        readable: Sequence[Path] = (),
        network: Network = True,
        for_checks: bool = False,
        vault: VaultView | None = None,
    ) -> Shell:
        """A sandboxed shell in the directory, with the project's dependencies in place."""
        if self.installer:
            await self.installer.ensure(network=network)
        command = self._workspaces.document_command
        readable = [*readable, *command.install()]
        shell = command.on_path_of(self._shell(network, writable=writable, readable=readable, vault=vault))
        if for_checks or not shell.network:
            return shell
        # Under this variable an agent's `uv add` would install nothing.
        return replace(shell, env={name: value for name, value in shell.env.items() if name != "UV_NO_SYNC"})

    @property
    def search_path(self) -> str:
        return self._shell(network=True).env["PATH"]

    def _shell(
        self, network: Network, *, writable: bool = True, readable: Sequence[Path] = (), vault: VaultView | None = None
    ) -> Shell:
        network = False if self.offline else network
        shell = partial(self.sandbox.shell, self.directory, self.scratch, writable=writable, network=network)
        readable = [
            self.repository.git_dir,
            *([self._parent_history / "objects"] if self._parent_history else []),
            *readable,
        ]
        if place := self._loop.place or vault:
            readable += map(Path, place.readable)
            return shell(readable=readable, hidden=[*map(Path, place.hidden)], env=self.secrets)
        if not (self._checkout and self.installer):
            return shell(readable=readable, env=self.secrets)
        dependencies = self.installer.dependencies
        readable += [*self._checkout.readable, *dependencies.readable]
        return shell(readable=readable, hidden=self._checkout.hidden, env={**self.secrets, **dependencies.env})

    @property
    def secrets(self) -> Mapping[str, str]:
        return self._workspaces.secrets.of(self._loop.chat)

    def masked(self, value: T) -> T:
        return self._workspaces.secrets.masked(self._loop.chat, value)

    def objection_to(self, checks: Iterable[str]) -> str:
        return self._workspaces.secrets.objection_to(self._loop.chat, checks)

    async def leaked(self, loop: Loop) -> tuple[str, ...]:
        """The secrets that the loop's commits hold, even if a later one took them out again."""
        if not (self.secrets and loop.base):
            return ()
        git = GitReader.of_history(self.repository.git_dir)
        return await secrets_added(git, [f"{loop.base}..HEAD"], self._workspaces.secrets.counter(loop.chat))

    async def gate(self, *, network: Network = True, vault: VaultView | None = None) -> Gate:
        folder = self._workspaces.folder_for(self._loop.root_id)
        shell = await self.shell(writable=True, network=network, for_checks=True, vault=vault)
        quality = self._loop.mode.quality
        return Gate(shell, folder, timeout=self._workspaces.check_seconds, quality=quality, tree=self.throwaway)

    async def start_of_work(self, gate: Gate) -> str:
        """The files that the work began from. What the user has changed since then counts among them."""
        start = await self.user_changes.on_top_of(await gate.starting_commit() or self._loop.base)
        return await self.merging.with_resolutions(start)

    @asynccontextmanager
    async def running_checks(self) -> AsyncIterator[list[str]]:
        """Drops what is written inside the block, so commit first. Yields the loop's work that git ignores."""
        by_products: AbstractAsyncContextManager[list[str]]
        by_products = self.ignored_files.making_by_products() if self.ignored_files else nullcontext([])
        async with by_products as ignored, self.throwaway.opened():
            yield ignored

    @asynccontextmanager
    async def leaving_no_trace(self) -> AsyncIterator[None]:
        """Like `running_checks`, and also clears the caches and temporary files that would show a reviewer's checks."""
        were_there = await in_thread(_names_in, self.scratch / "tmp")
        async with cleaning_up(partial(in_thread, self._clear_traces, were_there)), self.running_checks():
            yield

    def _clear_traces(self, temporary_files: set[str]) -> None:
        remove_caches(self.directory, ["__pycache__", ".pytest_cache"])
        for name in _names_in(self.scratch / "tmp") - temporary_files:
            remove_inside(self.scratch, f"tmp/{name}")

    @property
    def learnings(self) -> str:
        return self._workspaces.views.learnings(self._earlier_log)

    @property
    def task_file(self) -> str:
        """Where the agent can read the file that the loop's steps came from. Empty if there is none."""
        view = self._workspaces.views.task_file(self._loop)
        return view and self._view_files.path_of(view)

    def show(self, loop: Loop) -> list[str]:
        """Writes the views, and returns the paths of those that are committed."""
        views = self._workspaces.views.render(loop, self._earlier_log)
        if loop.is_child:
            views = {path: text for path, text in views.items() if path in self._workspaces.views.passing}
        return self._view_files.write({path: self.masked(text) for path, text in views.items()})

    async def take_in(self, files: Iterable[File], *, share: bool = False) -> None:
        views = self._workspaces.views
        reserved = [*views.passing, *(views.staying if self._loop.mode.stories else ())]
        paths = [*map(self._view_files.path_of, reserved), self.task_file]
        await in_thread(self.attachments.take_in, files, reserved=paths, share=share)

    async def commit(self, loop: Loop, message: str, *, leave: Collection[str] = (), purpose: Purpose = APART) -> str:
        """Makes a checkpoint. It rewrites the views first, so that an agent's edit of one is never committed."""
        staying = await in_thread(self.show, loop)
        return await self.repository.checkpoint(self.masked(message), force=staying, leave=leave, purpose=purpose)

    async def recent_subjects(self, loop: Loop) -> list[str]:
        """The subjects of the latest commits before the loop's own, newest first."""
        if self._subjects is None:
            options = (f"--max-count={SUBJECTS_SHOWN}", "--no-merges", "--format=%s")
            self._subjects = (await self.repository.git("log", *options, loop.base, "--")).splitlines()
        return self._subjects

    async def draft_message(self, topic: str) -> str:
        """The message of the last commit, if more work on that topic would amend it."""
        tip = await self.repository.commits.tip()
        if not (tip and tip.is_draft and tip.topic == topic):
            return ""
        return (await history.log(self.repository.git_dir, f"{tip.commit}^!"))[0].message

    async def merge(self, loop: Loop) -> Merge:
        if not self._checkout:
            raise GitError(f"There is no project whose branch {loop.merge_from} could be merged.")
        merge = await self._checkout.merge(loop.merge_from, self._workspaces.git_login)
        await self.open(loop)
        return merge

    async def revert(self, loop: Loop, commit: str) -> str:
        """Takes back the work since that commit, keeps the user's changes, and returns the new HEAD."""
        changes, repository = self.user_changes, self.repository
        was_interrupted = changes.work_is_uncommitted
        changes.begin_work()
        # The revert of a .gitignore may uncover these. They must neither be swept away nor be committed as work.
        theirs = await changes.ignored()
        views = await in_thread(self.show, loop) if was_interrupted else ()
        await repository.checkpoint(UNFINISHED, force=views, leave=theirs, purpose=DRAFT)
        # A draft or a cleanup is taken off the branch, and needs no commit that reverts it.
        purpose = Purpose("revert", CLEANUP)
        dropped = await repository.commits.amended_by(purpose)
        later = await history.log(repository.git_dir, f"{commit}..{'HEAD^' if dropped else 'HEAD'}")
        message = revert_message([each for each in later if AUTHOR not in each.people])
        await repository.restore(await changes.on_top_of(commit), leave=theirs)
        head = await self.commit(loop, message, leave=theirs, purpose=purpose if later or dropped else UPKEEP)
        return await changes.commit() if theirs else head

    async def diff(self, loop: Loop, limit: int = DIFF_LENGTH) -> str:
        if self._checkout and self.recovery.has_history:
            await self._view_files.avoid_files_of(self.repository.git_dir, loop.base, loop)
        text = await self.repository.diff(loop.start_of_work, loop.head, exclude=self.own_files(loop), limit=limit)
        return self._workspaces.secrets.marked(loop.chat, text)

    async def started_on(self) -> str:
        """The branch that the project is on, unless the loop carries on from an earlier loop's."""
        return await self._checkout.current_branch() if self._checkout and not self._loop.start_from else ""

    def own_files(self, loop: Loop) -> list[str]:
        return [self._view_files.path_of(view) for view in self._workspaces.views.render(loop, "")]

    async def publish(self) -> None:
        if self._checkout and not self._parent_history:
            self.branch = await self._checkout.publish()

    def clear(self) -> None:
        """Removes a project's checkout, or the temporary views from a chat's directory."""
        if self._checkout:
            self._checkout.clear()
            remove_tree(self.scratch)
        elif self.directory.exists():
            self._view_files.remove_passing()

    def remove(self) -> None:
        """Removes all of a child loop's files."""
        remove_tree(self.directory)
        self.clear()
        remove_tree(self.scratch)
        remove_tree(self.repository.git_dir)

    def discard(self, *, last_in_its_place: bool) -> None:
        """Deletes the loop's files for good, except shared ones and those that were kept off its branch."""
        remove_tree(self._workspaces.folder_for(self._loop.id))
        for child in self._loop.children:
            if child.head == child.fork:
                self.of_child(self._loop.as_child(child)).remove()
        for serial in range(1, self._loop.child_count + 1):
            name = _child_folder(child_id(self._loop.id, serial))
            for path in (self.repository.git_dir, self.scratch):
                remove_tree(path.with_name(name))
        if self._checkout:
            self._checkout.clear()
        if self._checkout or (self._loop.place and last_in_its_place):
            remove_tree(self.repository.git_dir)
            remove_tree(self.throwaway.dropped)
            remove_tree(self.scratch)

    async def produced(self, loop: Loop) -> list[str]:
        """The files that its results named, then the others that it wrote."""
        written = await history.written(self.repository.git_dir, loop.start_of_work, loop.head) if loop.base else []
        return await in_thread(self._normal, [*loop.files, *written])

    async def list_mail_files(self, loop: Loop, head: str) -> None:
        """Keeps what it wrote after reading mail on record for the later loops of the chat's directory."""
        if loop.project or loop.lane:
            return
        may_hold_mail = loop.has_read_mail and loop.base
        written = await history.written(self.repository.git_dir, loop.base, head) if may_hold_mail else []
        await in_thread(MailFiles(self._workspaces.home, folder_of(loop)).update, self.directory, written)

    async def to_send(self, loop: Loop, head: str) -> list[str]:
        """The files for its last message: those that its results named and, if none is a document, those that it made.

        On a project, a document may be a mere part of the repository.
        """
        if loop.project or not loop.base or any(map(_is_document, loop.files)):
            return list(loop.files)
        placed = self.attachments.as_placed(loop)
        received = {file.name for guidance in placed.guidance for file in guidance.files}
        written = await history.written(self.repository.git_dir, loop.base, head)
        if "save_attachments" in loop.carried_out:
            received.update(filter(is_attachment_name, written))
        return [*loop.files, *(path for path in written if _is_document(path) and path not in received)]

    async def uncommitted_work(self) -> list[str]:
        """The files that no checkpoint takes in, less packages, caches and by-products."""
        return await (self.ignored_files.names() if self.ignored_files else self.repository.untracked())

    async def off_branch(self) -> list[str]:
        """The files of a project's loop that no commit holds: in its checkout, or kept once that is gone."""
        if not (self._checkout and self.ignored_files):
            return []
        if self._checkout.is_complete and self.directory.exists():
            return await self.repository.untracked()
        return await in_thread(self.ignored_files.kept_files)

    async def send_out(self, paths: Iterable[str], commit: str) -> FileBundle:
        """Copies files for sending: from the directory, or from `commit` if the checkout is gone."""
        paths = await in_thread(self._normal, paths)
        bundle = FileBundle(self._loop.chat, self._workspaces.secrets, self.spooled)
        if not (paths and self.ignored_files) or self.directory.exists():
            await in_thread(bundle.pack, paths, [SourceFolder(self.directory, f"{self.directory}/")])
            return bundle
        # In the spool, what a crash leaves is cleared by age.
        (folder := self._workspaces.spool / uuid4().hex).mkdir(parents=True)
        try:
            branch = SourceFolder(folder / "files", f"{self.branch}:")
            kept = self.ignored_files.kept
            await history.export(self.repository.git_dir, commit, paths, branch.folder)
            await in_thread(bundle.pack, paths, [SourceFolder(kept, f"{kept}/"), branch])
        finally:
            await in_thread(remove_tree, folder)
        return bundle

    def _normal(self, paths: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(path_inside(self.directory, path) or path for path in paths))
