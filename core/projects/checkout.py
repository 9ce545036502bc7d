"""A loop's own checkout of a project. Its history borrows the project's objects, and shares nothing else."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from core.errors import UserError
from core.loop.task import Project
from core.projects.branch import Branch
from core.projects.leftovers import Leftovers
from core.projects.source import NoRepositoryError, Source
from core.workspace.files import read_inside, remove_tree, write_inside
from core.workspace.git import Repository

_ALTERNATES = "objects/info/alternates"
_FETCH = ("-c", "protocol.file.allow=always", "fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_HEADER_LENGTH = 100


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


async def read_project_file(project: Project, relative: str, *, ref: str = "", limit: int) -> bytes | None:
    """The first `limit` bytes of a file on the branch `ref`. With no branch: of the user's own copy, else of HEAD's."""
    path = Path(project.path)
    if not ref and not project.url and (data := read_inside(path, relative, limit)) is not None:
        return data
    asked = f"{_revision(ref)}:{relative}\n"
    options = ("--batch=%(objecttype) %(objectsize)", "--follow-symlinks")
    found = await Source(path).output("cat-file", *options, stdin=asked, limit=limit + _HEADER_LENGTH)
    header, _, data = found.partition(b"\n")
    kind, _, size = header.partition(b" ")
    return data[: min(int(size), limit)] if kind == b"blob" else None


class Checkout:
    def __init__(self, project: Project, repository: Repository) -> None:
        self._source, self._repository = Source(Path(project.path)), repository
        self._branch = Branch(self._source, repository.git_dir.name)
        self._complete = repository.git_dir / "checked-out"
        self._wanted = ""
        self.leftovers = Leftovers(repository, repository.directory.with_name(f"{repository.directory.name}.kept"))

    @property
    def readable(self) -> list[Path]:
        """The project's objects. Not its settings, which may hold a credential, nor its working files."""
        return _lenders(self._repository.git_dir / "objects")

    @property
    def hidden(self) -> list[Path]:
        """A project may lie in a folder that every sandbox shows, such as /opt."""
        return [self._source.path]

    async def open(self, branch: str, *, start_from: str = "") -> str:
        """Makes what is missing, and returns the name that the branch got."""
        repository, self._wanted = self._repository, branch
        is_complete = self._complete.exists() and repository.directory.exists()
        claim = await self._branch.claim()
        if not is_complete:
            self._complete.unlink(missing_ok=True)
            await asyncio.to_thread(remove_tree, repository.directory)
            await asyncio.to_thread(self.leftovers.bring_back)
        if not claim and not (repository.git_dir / "HEAD").exists():
            claim = await self._branch.reserve(branch, await _start(self._source, start_from))
        await self._borrow_history()
        await repository.open(start=claim.commit if claim else "")
        if not is_complete:
            await repository.git("read-tree", "--reset", "-u", "HEAD")
            await self._fill_submodules("HEAD", Path())
            await repository.git("read-tree", "--reset", "HEAD")
            self._complete.touch()
            await asyncio.to_thread(self.leftovers.forget)
        return claim.name if claim else await self.publish()

    async def publish(self) -> str:
        """Brings the loop's commits to the project, and returns the branch that holds them."""
        head = (await self._repository.git("rev-parse", "HEAD")).strip()
        claim = await self._branch.claim()
        if not claim or claim.commit != head:
            await self._source.git(*_FETCH, str(self._repository.git_dir), "HEAD")
        return (await (self._branch.advance(claim, head) if claim else self._branch.reserve(self._wanted, head))).name

    def clear(self) -> None:
        """The working files go, and the history stays."""
        self._complete.unlink(missing_ok=True)
        remove_tree(self._repository.directory)

    async def _borrow_history(self) -> None:
        theirs, ours = await self._source.git_dir(), self._repository.git_dir
        self._borrow(theirs / "objects")
        if (theirs / "shallow").exists():
            write_inside(ours, "shallow", (theirs / "shallow").read_bytes())
        else:
            (ours / "shallow").unlink(missing_ok=True)

    def _borrow(self, objects: Path) -> None:
        self._repository.git_dir.mkdir(parents=True, exist_ok=True)
        lenders = dict.fromkeys([objects, *_lenders(objects), *filter(Path.exists, self.readable)])
        write_inside(self._repository.git_dir, _ALTERNATES, b"".join(bytes(path) + b"\n" for path in lenders))

    async def _fill_submodules(self, commit: str, folder: Path) -> None:
        """With plain files, from those that the user has fetched. The others stay empty, as they are for the user."""
        git = self._repository.git
        for entry in (await git("ls-tree", "-r", "-d", "-z", commit)).split("\0"):
            if not entry.startswith("160000"):
                continue
            details, _, name = entry.partition("\t")
            pinned, path = details.split()[-1], folder / name
            module = Source(self._source.path / path)
            if (module.path / ".git").exists() and await module.commit(pinned):
                self._borrow(await module.git_dir() / "objects")
                await git("update-index", "--force-remove", "--", str(path))
                await git("read-tree", "-u", f"--prefix={path}/", pinned)
                await self._fill_submodules(pinned, path)


async def _root(path: Path) -> Path:
    source = Source(Path(os.path.realpath(os.path.expanduser(path))))  # noqa: PTH111 (pathlib raises on ~nobody-here)
    if await source.git("rev-parse", "--is-inside-work-tree") == "true":
        return Path(await source.git("rev-parse", "--show-toplevel"))
    git_dir = await source.git_dir()
    return git_dir.parent if git_dir.name == ".git" else git_dir


async def _start(source: Source, branch: str) -> str:
    if commit := await source.commit(_revision(branch)):
        return commit
    if branch:
        raise UserError(f"The branch {branch} is no longer in {source.path}. Bring it back, or start a new loop.")
    raise UserError(f"{source.path} has no commit yet. Make a first commit there, for the loop to start from.")


def _revision(branch: str) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def _lenders(objects: Path) -> list[Path]:
    """The object folders that this one borrows from, directly or not."""
    found = [objects]
    for folder in found:
        with suppress(OSError):
            lines = os.fsdecode((folder / "info/alternates").read_bytes()).splitlines()
            paths = [(folder / line).resolve() for line in lines if line and not line.startswith("#")]
            found += [path for path in paths if path not in found]
    return found[1:]
