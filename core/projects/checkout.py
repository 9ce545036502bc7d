"""The working copies of a project: a loop's own checkout, and the snapshot that `verify` runs its checks in."""

import os
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from core.errors import UserError
from core.files import remove_tree, write_inside
from core.git import history
from core.git.merging import Merging
from core.git.process import GitError, file_mode, list_names
from core.git.repository import Repository
from core.git.rules import ProjectRules, exceptions_for
from core.loop.task import Merge, Project
from core.projects import remote
from core.projects.branch import Branch, Reservation, mirror_refs
from core.projects.dependencies import draft_beside, holds_packages
from core.projects.ignored_files import IgnoredFiles
from core.projects.source import GitSettings, NoRepositoryError, Source, filters_named_in, revision
from core.tasks import in_background, in_thread
from core.text import tail

_ALTERNATES = "objects/info/alternates"
_FETCH = ("-c", "protocol.file.allow=always", "fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_START = "start-commit"
_ALWAYS_CONVERTED = (":(attr:text)", ":(attr:eol=lf !text)", ":(attr:eol=crlf !text)")
_COPIED = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


async def check_project(path: Path) -> Path:
    """The root of the repository at that path, if a loop can start from it."""
    root = await _root(path)
    await _start(Source(root), "")
    return root


async def enclosing_repository(path: Path) -> Path | None:
    try:
        return await _root(path)
    except NoRepositoryError:
        return None


class Checkout:
    """Makes a loop's working copy of a project, and publishes its commits. It shares only the project's objects."""

    def __init__(self, project: Project, repository: Repository) -> None:
        self._source, self._repository = Source(Path(project.path)), repository
        self._branch = Branch(self._source, repository.git_dir.name)
        self._complete = repository.git_dir / "checked-out"
        self._wanted = ""
        self._project, self._is_clone = project, bool(project.url)
        self._merging = Merging(repository)
        kept = repository.directory.with_name(f"{repository.directory.name}.kept")
        self.ignored_files = IgnoredFiles(repository, kept)

    @property
    def readable(self) -> list[Path]:
        """The project's objects. Not its settings, which may hold a credential, nor its working files."""
        return _lenders(self._repository.git_dir / "objects")

    @property
    def hidden(self) -> list[Path]:
        """The project's own folder, which may lie where every sandbox can see it, as under /opt."""
        return [self._source.path]

    @property
    def is_complete(self) -> bool:
        """Whether the checkout is whole. It is not from the start of clearing until all files are written again."""
        return self._complete.exists() and self._repository.directory.exists()

    async def open(self, branch: str, *, start_from: str = "") -> str:
        """Makes what is missing, and returns the name that the branch got."""
        repository, self._wanted = self._repository, branch
        is_complete = self.is_complete
        # Asking for the author takes as long as five other commands.
        async with in_background(remote.author(self._source.path)) as author:
            reserved, settings = await self._open_history(start_from, is_complete=is_complete)
            repository.commits.limits, repository.commits.author = self, await author
        await self._open_files(settings, is_complete=is_complete)
        if not reserved:
            return await self.publish()
        await mirror_refs(self._source, repository, reserved.name, is_clone=self._is_clone)
        return reserved.name

    async def open_child(self, branch: str, commit: str, parent_history: Path) -> None:
        """Makes what is missing of a child loop's checkout, from a commit in its parent's history."""
        repository, is_complete = self._repository, self.is_complete
        settings = await GitSettings.of(self._source)
        self._borrow_history(settings.git_dir)
        self._borrow(parent_history / "objects")
        await repository.open(start=commit, branch=branch)
        repository.commits.limits, repository.commits.author = self, await remote.author(self._source.path)
        await self._open_files(settings, is_complete=is_complete)
        await mirror_refs(self._source, repository, branch, is_clone=self._is_clone)

    async def _open_files(self, settings: GitSettings, *, is_complete: bool) -> None:
        repository = self._repository
        if not is_complete:
            await repository.git("read-tree", "HEAD")
        await self._follow(settings.rules())
        if not is_complete:
            await self._write_files()
        else:
            await repository.submodules.fill(repository.submodules.empty())

    async def _open_history(self, start_from: str, *, is_complete: bool) -> tuple[Reservation | None, GitSettings]:
        repository = self._repository
        reserved, settings = await self._branch.reservation(), await GitSettings.of(self._source)
        if not is_complete:
            self._complete.unlink(missing_ok=True)
            await in_thread(remove_tree, repository.directory)
        if not reserved and not (repository.git_dir / "HEAD").exists():
            start = await _start(self._source, start_from)
            await self._fetch_missing_files(settings, start)
            reserved = await self._branch.reserve(self._wanted, start)
        elif reserved and not is_complete:
            await self._fetch_missing_files(settings, reserved.commit)
        self._borrow_history(settings.git_dir)
        await (repository.open(start=reserved.commit, branch=reserved.name) if reserved else repository.open())
        return reserved, settings

    async def open_copy(self, *, branch: str = "", commit: str = "", history: Path | None = None) -> None:
        """Writes the files of a project's branch, or of a commit in a loop's `history`. It reserves no branch."""
        self._borrow_history(await self._source.git_dir())
        if history:
            self._borrow(history / "objects")
        await self._repository.open(start=commit or await _start(self._source, branch))
        await self._repository.git("read-tree", "--reset", "-u", "HEAD")

    async def publish(self) -> str:
        """Brings the loop's commits to the project, but none with conflict markers. Returns their branch."""
        reserved = await self._branch.reservation()
        if await self.is_unresolved("HEAD"):
            head = (await self._repository.git("rev-parse", "HEAD^")).strip()
        else:
            await self._repository.commits.mark_published()
            head = await self._descending_from(reserved.commit if reserved else "")
        if not reserved or reserved.commit != head:
            await self._source.git(*_FETCH, str(self._repository.git_dir), "HEAD")
        published = await (
            self._branch.advance(reserved, head) if reserved else self._branch.reserve(self._wanted, head)
        )
        if not reserved or published.name != reserved.name:
            await mirror_refs(self._source, self._repository, published.name, is_clone=self._is_clone)
        return published.name

    async def current_branch(self) -> str:
        """The branch that the project itself is on. Empty if it is on none."""
        return await self._source.git("branch", "--show-current")

    async def _descending_from(self, published: str) -> str:
        """HEAD, merged with the published commit if that was pushed or built on after it had been amended."""
        repository = self._repository
        head = await repository.head()
        if not (published and repository.commits.was_replaced(published) and await self.is_shared(published)):
            return head
        if not await history.contains(repository.git_dir, head, published):
            head = await repository.commits.store("HEAD^{tree}", [head, published], f"Merge commit '{published[:12]}'")
            await repository.move_to(head)
        return head

    async def is_shared(self, commit: str) -> bool:
        return await self._branch.is_shared(commit)

    async def is_unresolved(self, commit: str) -> bool:
        return bool(await self._merging.unresolved(commit))

    async def merge(self, branch: str, login: remote.GitLogin) -> Merge:
        """Fetches a branch of origin and merges it. Open the checkout again afterwards."""
        if not (merge := await self._merging.begun()):
            ref = f"refs/ralphbot/fetched/{self._repository.git_dir.name}"
            theirs = await remote.fetch_branch(self._project, branch, ref, login)
            settings = await GitSettings.of(self._source)
            if settings.is_partial_clone:
                with suppress(GitError):
                    ancestor = (await self._repository.git("merge-base", "HEAD", theirs)).strip()
                    await self._fetch_missing_files(settings, ancestor)
            await self._fetch_missing_files(settings, theirs)
            merge = await self._merging.begin(theirs, f"Merge branch '{branch}'")
        # The other side's files are the project's own from now on, such as a key for its tests.
        write_inside(self._repository.git_dir, _START, merge.commit.encode())
        return merge

    def clear(self) -> None:
        """Removes the working files and keeps the history."""
        self._complete.unlink(missing_ok=True)
        remove_tree(self._repository.directory)
        remove_tree(draft_beside(self._repository.directory))

    async def _fetch_missing_files(self, settings: GitSettings, commit: str) -> None:
        if settings.is_partial_clone:
            await remote.fetch_missing_files(self._source.path, commit)

    async def _write_files(self) -> None:
        await self._repository.git("read-tree", "--reset", "-u", "HEAD")
        await self._repository.submodules.fill(self._repository.submodules.empty())
        await in_thread(self.ignored_files.bring_back)
        if self.ignored_files.kept.exists():
            await self._repository.hold_back_filtered()
        self._complete.touch()
        await in_thread(self.ignored_files.forget)

    async def _follow(self, rules: ProjectRules) -> None:
        """Gives the repository the user's rules, with those that follow from the commit it started at."""
        repository, start = self._repository, await self._start_commit()
        entries = await history.entries(repository.git_dir, start)
        await repository.leave_out_secret_files(entries)
        filters = filters_named_in(rules.global_attributes) | filters_named_in(rules.local_attributes)
        for path, entry in entries.items():
            if entry.is_file and path.rpartition("/")[2] == ".gitattributes":
                filters |= filters_named_in(await history.content(repository.git_dir, entry))
        if filters:
            await repository.filtered.remember(start)
        pinned = await self._borrow_submodules(entries, Path())
        await repository.submodules.track(pinned)
        exceptions = await in_thread(exceptions_for, (path for path, entry in entries.items() if entry.kind != "blob"))
        rules = replace(rules, filters=rules.filters | filters, exceptions=exceptions)
        repository.follow(rules)
        repository.follow(replace(rules, verbatim=[*pinned, *await self._stored_with_crlf()]))

    async def _start_commit(self) -> str:
        git_dir = self._repository.git_dir
        if not (git_dir / _START).exists():
            write_inside(git_dir, _START, (await self._repository.head()).encode())
        return (git_dir / _START).read_text().strip()

    async def _stored_with_crlf(self) -> list[str]:
        """The files that were committed against the line-end rules. Git would take them for edited."""
        listing = ["ls-files", "-z", "--eol", "--", *_ALWAYS_CONVERTED]
        lines = await list_names(self._repository.directory, self._repository.git_dir, listing)
        return [line.partition("\t")[2] for line in lines if line.startswith(("i/crlf", "i/mixed"))]

    def _borrow_history(self, theirs: Path) -> None:
        ours = self._repository.git_dir
        self._borrow(theirs / "objects")
        if (theirs / "shallow").exists():
            write_inside(ours, "shallow", (theirs / "shallow").read_bytes())
        else:
            (ours / "shallow").unlink(missing_ok=True)

    def _borrow(self, objects: Path) -> None:
        self._repository.git_dir.mkdir(parents=True, exist_ok=True)
        lenders = dict.fromkeys([objects, *_lenders(objects), *filter(Path.exists, self.readable)])
        write_inside(self._repository.git_dir, _ALTERNATES, b"".join(bytes(path) + b"\n" for path in lenders))

    async def _borrow_submodules(self, entries: dict[str, history.TreeEntry], folder: Path) -> dict[str, str]:
        """Each submodule's commit by its path. One that the user has not fetched has none, and stays empty."""
        pinned = {}
        for name, entry in entries.items():
            if entry.kind != "commit":
                continue
            path = folder / name
            module = Source(self._source.path / path)
            pinned[str(path)] = await module.commit(entry.id) if (module.path / ".git").exists() else ""
            if pinned[str(path)]:
                self._borrow(await module.git_dir() / "objects")
                pinned |= await self._borrow_submodules(await history.entries(self._repository.git_dir, entry.id), path)
        return pinned


async def _root(path: Path) -> Path:
    source = Source(Path(os.path.realpath(os.path.expanduser(path))))  # noqa: PTH111 (pathlib raises on ~nobody-here)
    with suppress(GitError):  # Outside a work tree there is no top level.
        is_inside, _, top = (await source.git("rev-parse", "--is-inside-work-tree", "--show-toplevel")).partition("\n")
        if is_inside == "true":
            return Path(top)
    git_dir = await source.git_dir()
    return git_dir.parent if git_dir.name == ".git" else git_dir


async def _start(source: Source, branch: str) -> str:
    if commit := await source.commit(revision(branch)):
        return commit
    if branch:
        raise UserError(f"The branch {branch} is no longer in {source.path}. Bring it back, or start a new loop.")
    raise UserError(f"{source.path} has no commit yet. Make a first commit there, for the loop to start from.")


def _lenders(objects: Path) -> list[Path]:
    """The object folders that this one borrows from, directly or not."""
    found = [objects]
    for folder in found:
        with suppress(OSError):
            lines = os.fsdecode((folder / "info/alternates").read_bytes()).splitlines()
            paths = [(folder / line).resolve() for line in lines if line and not line.startswith("#")]
            found += [path for path in paths if path not in found]
    return found[1:]


async def take_snapshot(root: Path, copy: Path, *, without: Path) -> list[Path]:
    """Copies the tree, less dependencies, caches and the folder `without`. Returns what git must read there."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if (path := Path(folder, name)) in (root / ".git", without) or _is_spare(path)]

    # A copy, because Landlock cannot guard a .git inside a folder that may be written.
    source = Source(root)
    own_git_dir = await source.git("rev-parse", "--absolute-git-dir")
    try:
        await in_thread(shutil.copytree, root, copy, symlinks=True, ignore=left_out)
    except OSError as error:
        raise UserError(f"{root} cannot be copied for the checks: {tail(str(error), 300)}. Mend that first.") from error
    write_inside(copy, ".git", os.fsencode(f"gitdir: {own_git_dir}\n"))
    return [await source.git_dir()]


def _is_spare(path: Path) -> bool:
    kind = stat.S_IFMT(file_mode(path))
    if kind not in _COPIED or (kind != stat.S_IFLNK and not os.access(path, os.R_OK)):
        return True
    return path.name == "__pycache__" or holds_packages(path) or os.access(path / "CACHEDIR.TAG", os.F_OK)
