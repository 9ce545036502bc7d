"""Checkpoints of a loop's directory, in a git directory that the agent can read and never write."""

import asyncio
import os
import stat
import sys
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from core.files import put_inside
from core.git import history
from core.git.commits import APART, Commits, Purpose
from core.git.filters import FilteredFiles
from core.git.in_process import InProcess
from core.git.process import GitError, complaint, file_mode, run_git
from core.git.rules import ProjectRules, ignored_in, literal_pattern, write_rules
from core.git.secret_files import SecretFiles
from core.git.submodules import Submodules
from core.sandbox.process import Captured
from core.tasks import in_background, in_thread

_PLACEHOLDER = ".ralphbot-placeholder"
_STORABLE = (stat.S_IFREG, stat.S_IFLNK)
_SHA256_LENGTH = 64
_MAX_SWEEPS = 5
_CUT = "\n[… the rest of the diff is left out]"
PATCHES = ("log", "-p", "-U0", "--text", "--format=", "--no-color", "--no-ext-diff", "--no-textconv")
"""What a range of commits did, for released callers. It holds whole files in memory, unlike `core.git.leaks`."""


def added_lines(patches: str) -> str:
    return "\n".join(line[1:] for line in patches.split("\n") if line.startswith("+"))


class Repository:
    """The git history of one directory. Only this object runs git there."""

    def __init__(self, directory: Path, git_dir: Path) -> None:
        self.directory, self.git_dir = directory.absolute(), git_dir.absolute()
        self._lock = asyncio.Lock()
        self._committed: tuple[str, int] | None = None
        """HEAD and the index's time as the last checkpoint left them. None once either may have changed."""
        self._exclude: Sequence[str] = ()
        self.generated: Collection[str] = ()
        self._rules: ProjectRules | None = None
        self._held: dict[str, str] = {}
        self.filtered = FilteredFiles(self.directory, self.git_dir)
        self.submodules = Submodules(self.directory, self.git_dir)
        self.secret_files: SecretFiles | None = None
        self._in_process = InProcess(self.directory, self.git_dir)
        self._forced: tuple[str, ...] = ()
        self.commits = Commits(self.git_dir, self._run, self._head, self._in_process)

    async def open(
        self, exclude: Sequence[str] = (), *, start: str = "", generated: Collection[str] = (), branch: str = "main"
    ) -> str:
        """Makes what is missing and returns HEAD. A new history's `branch` is at the borrowed commit `start`, or empty.

        `exclude` holds gitignore patterns that no checkpoint takes in. The `generated` files are treated as if the
        project ignored them, so `untracked` still lists them.
        """
        async with self._lock:
            for folder in (self.directory, self.git_dir):
                folder.mkdir(parents=True, exist_ok=True)
            self._clear_locks()
            if not all((self.git_dir / name).exists() for name in ("HEAD", "config", "objects", "refs")):
                hashes = "sha256" if len(start) == _SHA256_LENGTH else "sha1"
                options = ("--quiet", "--template=", f"--initial-branch={branch}", f"--object-format={hashes}")
                await self._run("init", *options)
            self._exclude, self.generated = tuple(exclude), frozenset(generated)
            self._write_rules()
            if not await self._head():
                await (self._run("update-ref", "HEAD", start) if start else self.commits.make("Start"))
            return await self._head()

    def follow(self, rules: ProjectRules) -> None:
        """Makes an open repository a project's checkout, which also leaves out dependency and cache folders."""
        self._rules = rules
        self._write_rules()

    async def leave_out_secret_files(self, start: Mapping[str, history.TreeEntry]) -> None:
        """Keeps each `.env` and private key out of commits, but for those among the project's files at the `start`."""
        self.secret_files = await in_thread(SecretFiles, self.directory, self.git_dir, start)
        self.secret_files.begin_at(await self._head())

    async def checkpoint(
        self,
        message: str,
        *,
        force: Sequence[str] = (),
        leave: Collection[str] = (),
        author: str = "",
        purpose: Purpose = APART,
    ) -> str:
        """Commits if anything changed, and returns HEAD. On a project, `purpose` may make that an amendment.

        No .gitignore keeps out the top-level files in `force`. The untracked files in `leave` stay untracked.
        """
        async with self._lock:
            was_committed, self._committed = self._committed == await self._head_and_index_time(), None
            if was_committed and not (leave or self.filtered.held):
                staged = await self._stage_in_process(tuple(force))
            else:
                if self.secret_files and not was_committed:
                    await self.secret_files.take_back(await self._head())
                await self.filtered.release()
                staged = await self._stage(force, leave)
                await self.filtered.protect(self._held)
            if staged or (not was_committed and await self._run("diff-index", "--cached", "--name-only", "HEAD")):
                await self.commits.make(message, purpose, author)
            return await self._note_checkpoint()

    async def finish_draft(self, message: str, purpose: Purpose) -> str:
        """Gives a draft its final message, straight after a checkpoint that found no change. Returns HEAD."""
        async with self._lock:
            await self.commits.finish(message, purpose)
            return await self._note_checkpoint()

    async def move_to(self, commit: str) -> None:
        """Makes a commit that holds the index's files the last checkpoint."""
        if self.secret_files:
            self.secret_files.note_checkpoint(commit)
        await self.git("update-ref", "HEAD", commit)

    async def _note_checkpoint(self) -> str:
        self._committed = commit, _ = await self._head_and_index_time()
        if self.secret_files:
            self.secret_files.note_checkpoint(commit)
        return commit

    async def hold_back_filtered(self) -> None:
        """Protects the edits of filtered files from a `restore`, as a checkpoint does, and commits nothing."""
        async with self._lock:
            await self.filtered.release()
            _, names = await in_thread(self._gone_and_readable, await self._changed(()))
            await self.filtered.protect(await self.filtered.among(names, self._filters))

    async def restore(self, commit: str, *, leave: Collection[str] = ()) -> None:
        """Makes the files and the index that commit's. HEAD stays, as do `leave` and what no checkpoint takes in."""
        async with self._lock:
            was_committed, self._committed = self._committed == await self._head_and_index_time(), None
            deleted_submodules = self.submodules.missing()
            # Once staged, stray files go with the rest. A .gitignore that goes may uncover more of them.
            await self._stage(leave=leave)
            for _ in range(_MAX_SWEEPS):
                await self._run("read-tree", "--reset", "-u", "--end-of-options", commit)
                if not await self._stage(leave=leave):
                    if was_committed and commit == "HEAD":
                        # The index is the last checkpoint's again, so the next one can be made in process.
                        self._committed = await self._head_and_index_time()
                    break
            await self.submodules.fill(deleted_submodules)

    async def diff(self, since: str, until: str = "HEAD", *, exclude: Sequence[str] = (), limit: int) -> str:
        """A summary and the patch, in `limit` characters at most. It neither needs nor disturbs the working files."""
        options = ("-r", "--patch", "--stat=120", "--find-renames", "--end-of-options")
        paths = [f":(top,literal,exclude){path}" for path in exclude]
        arguments = ["diff-tree", *options, since, until or "HEAD", "--", *paths]
        ran = await run_git(self.git_dir, self.git_dir, arguments, b"", 4 * (limit + 1))
        if ran.exit_code:
            raise GitError(f"The changes cannot be read from {self.git_dir}: {complaint(ran)}")
        text = ran.stdout.decode(errors="replace")
        return text if len(text) <= limit else (text[: max(limit - len(_CUT), 0)] + _CUT)[:limit]

    async def changed_files(self, since: str) -> list[str]:
        """The files that differ between that commit and HEAD, for a person to read: one that went is marked."""
        options = ("-r", "-z", "--name-status", "--end-of-options")
        async with self._lock:
            fields = _split(await self._run("diff-tree", *options, since, "HEAD", "--"))
        changes = zip(fields[::2], fields[1::2], strict=True)
        return [f"{name} (deleted)" if status == "D" else name for status, name in changes]

    async def untracked(self) -> list[str]:
        """The untracked files, with those that git ignores, but none that `open` excluded."""
        async with self._lock:
            return _split(await self._run("ls-files", "-z", "--others", *self._exclusions()))

    async def uncommitted(self) -> list[str]:
        """The files that a checkpoint would take in now."""
        async with self._lock:
            names = await self._changed(())
            secret = await self.secret_files.among(names) if self.secret_files else ()
            return [name for name in names if name not in secret]

    async def changed_in_submodules(self) -> list[str]:
        """The files of a project's submodules that were edited, added or deleted."""
        async with self._lock:
            return await self.submodules.changes(self._exclusions())

    async def read(self, commit: str, path: str, limit: int = sys.maxsize) -> bytes:
        """The first `limit` bytes of a file in a commit."""
        async with self._lock:
            return (await self._capture("cat-file", "blob", f"{commit}:{path}", limit=limit)).stdout

    async def head(self) -> str:
        async with self._lock:
            return await self._head()

    async def git(self, *args: str) -> str:
        """Any git command's output. Give `status` and `diff` --ignore-submodules=all: .gitmodules is the agent's."""
        async with self._lock:
            self._committed = None
            self._in_process.close()
            return (await self._run(*args)).decode(errors="replace")

    async def _stage_in_process(self, force: tuple[str, ...]) -> bool:
        """Stages a plain change itself, and any other through git. The index must be as the last checkpoint left it."""
        if force != self._forced:
            self._in_process.close()
        self._forced = force
        edited = await in_thread(self._in_process.edits)
        names = await self._changed(force) if edited is None else edited
        is_filtered = await self.filtered.among(names, self._filters)
        staged = None if is_filtered else await in_thread(self._in_process.stage, names, self._is_secret)
        if staged is None:
            # Only git's own listing leaves out a file that was merely touched.
            staged = await self._stage(force, listed=() if edited else names)
            await self.filtered.protect(self._held)
        return staged

    def _is_secret(self, name: str, content: bytes) -> bool:
        return bool(self.secret_files and self.secret_files.is_new_secret(name, content))

    async def _stage(self, force: Sequence[str] = (), leave: Collection[str] = (), listed: Sequence[str] = ()) -> bool:
        """Stages as `git add -A` does, which itself would run git in nested repositories with the agent's settings."""
        self._in_process.close()
        staged = False
        seen: set[str] = set()
        while True:
            names, listed = [name for name in listed or await self._changed(force) if name not in leave], ()
            folders = await in_thread(self._folders_among, names)
            if not folders - seen:
                return await self._update([name for name in names if name not in folders]) or staged
            staged |= await self._open_up(folders - seen)
            seen |= folders

    async def _changed(self, force: Sequence[str]) -> list[str]:
        # Patterns on the command line outrank every .gitignore.
        forced = [f"--exclude=!/{name}" for name in force]
        names = await self._new_and_modified(*self._exclusions(), *forced)
        if names and self._rules and self._rules.exceptions:
            # So do the exceptions, which must not let in what the project ignores.
            allowed = set(await self._new_and_modified(*forced))
            return [name for name in names if name in allowed]
        return names

    async def _new_and_modified(self, *patterns: str) -> list[str]:
        listing = ["ls-files", "-z", "--exclude-standard", *patterns]
        if self._in_process.is_small:
            return _split(await self._run(*listing, "--others", "--modified"))
        # Git would take one walk after the other.
        async with in_background(self._run(*listing, "--modified")) as modified:
            return _split(await self._run(*listing, "--others") + await modified)

    @property
    def _filters(self) -> Collection[str]:
        return self._rules.filters if self._rules else ()

    def _write_rules(self) -> None:
        self._in_process.close()
        generated = [f"/{literal_pattern(name)}" for name in sorted(self.generated)]
        write_rules(self.git_dir, [*self._excluded(), *generated], self._rules)

    def _excluded(self) -> list[str]:
        if not self._rules:
            return list(self._exclude)
        return [*ignored_in(self.directory), *self._exclude, *self._rules.exceptions]

    def _exclusions(self) -> list[str]:
        return [f"--exclude={pattern}" for pattern in self._excluded()]

    async def _open_up(self, folders: set[str]) -> bool:
        """Makes git list the files in folders that it listed whole. True if that is a change in itself."""
        if nested := {name for name in folders if name.endswith("/")}:
            # Git takes a nested repository for a plain folder once the index has an entry in it.
            empty = (await self._run("hash-object", "-w", "--stdin")).decode().strip()
            entries = _join(f"100644 {empty}\t{folder}{_PLACEHOLDER}" for folder in nested)
            await self._run("update-index", "-z", "--replace", "--index-info", stdin=entries)
        if not (tracked := folders - nested):
            return False
        # The rest were files until now, or are a project's submodules at another commit.
        index = _split(await self._run("ls-files", "-z", "--stage"))
        submodules = {entry.partition("\t")[2] for entry in index if entry.startswith("160000")}
        removed = await self._update_index(tracked - submodules, "--force-remove")
        if self._rules:
            # A commit that the agent made in a project's submodule would go with the checkout.
            return removed
        return await self._update_index(tracked & submodules) or removed

    async def _update(self, names: Sequence[str]) -> bool:
        """Updates the index on these files, but not on unreadable, filtered or secret ones. True if it changed."""
        gone, present = await in_thread(self._gone_and_readable, names)
        self._held = await self.filtered.among(present, self._filters)
        if self.secret_files and (secret := await self.secret_files.among(present)):
            # A new file that was committed may have become a key since.
            gone |= secret.intersection(_split(await self._run("ls-files", "-z")))
            present = [name for name in present if name not in secret]
        removed = await self._update_index(gone, "--force-remove")
        return await self._add([name for name in present if name not in self._held]) or removed

    async def _add(self, names: Sequence[str]) -> bool:
        if not names:
            return False
        options = ("--verbose", "--add", "--remove", "--replace", "-z", "--stdin")
        ran = await self._capture("update-index", *options, stdin=_join(names))
        if b"will be replaced by" not in ran.stderr:
            return _reports_a_change(ran.stdout)
        await self._rewrite_normalized(set(names))
        # The line ends may have been all that differed.
        return bool(await self._run("diff-index", "--cached", "--name-only", "HEAD"))

    async def _rewrite_normalized(self, names: set[str]) -> None:
        """Checks out again the files whose CRLF git has just dropped, so that no check passes on lost bytes."""
        listing = await self._run("ls-files", "-z", "--eol")
        normalized = await in_thread(self._backdate_normalized, listing, names)
        await self._run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=_join(normalized))

    def _backdate_normalized(self, listing: bytes, names: set[str]) -> list[str]:
        entries = (entry.partition("\t") for entry in _split(listing))
        lossy = (["i/lf", "w/crlf"], ["i/lf", "w/mixed"])
        normalized = [name for ends, _, name in entries if name in names and ends.split()[:2] in lossy]
        for name in normalized:
            # Git does not write a file that looks as it did when it was staged.
            os.utime(self.directory / name, (0, 0), follow_symlinks=False)
        return normalized

    async def _update_index(self, names: Collection[str], *options: str) -> bool:
        if not names:
            return False
        report = await self._run("update-index", "--verbose", *options, "-z", "--stdin", stdin=_join(names))
        return _reports_a_change(report)

    def _folders_among(self, names: Sequence[str]) -> set[str]:
        return {name for name in names if stat.S_ISDIR(file_mode(self.directory / name))}

    def _gone_and_readable(self, names: Sequence[str]) -> tuple[set[str], list[str]]:
        """Sorts the files into those that left the tree, as one behind a link has, and those that git can read."""

        @cache
        def leads_through_link(folder: str) -> bool:
            steps = Path(folder, "file").parents[:-1]
            return any(stat.S_ISLNK(file_mode(self.directory / step)) for step in steps)

        gone = {name for name in names if leads_through_link(name.rpartition("/")[0]) or self._is_gone(name)}
        return gone, [name for name in names if name not in gone and _is_readable(self.directory / name)]

    def _is_gone(self, name: str) -> bool:
        """Whether a file is missing, or of a kind that git cannot hold."""
        try:
            return stat.S_IFMT((self.directory / name).lstat().st_mode) not in _STORABLE
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)

    async def _head(self) -> str:
        """HEAD's commit, or nothing before the first. It is read from git's files where that saves a process."""
        with suppress(OSError):
            branch = _line_of(f"{self.git_dir}/HEAD").removeprefix("ref: ")
            if commit := _line_of(f"{self.git_dir}/{branch}"):
                return commit
        return (await self._run("rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")).decode().strip()

    async def _head_and_index_time(self) -> tuple[str, int]:
        with suppress(FileNotFoundError):
            return await self._head(), (self.git_dir / "index").stat().st_mtime_ns
        return await self._head(), 0

    async def _run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        return (await self._capture(*args, stdin=stdin, env=env)).stdout

    async def _capture(
        self, *args: str, stdin: bytes = b"", limit: int = sys.maxsize, env: Mapping[str, str] = {}
    ) -> Captured:
        if not self.directory.exists():
            raise GitError(f"{self.directory} was deleted.")
        if stat.S_ISDIR(file_mode(self.directory / ".git")):
            # The agent began a repository of its own. Its settings are not to be followed, nor its commits lost.
            (self.directory / ".git").rename(self.git_dir / f"set-aside-{time.time_ns()}.git")
        put_inside(self.directory, ".git", os.fsencode(f"gitdir: {self.git_dir}\n"))
        try:
            ran = await run_git(self.directory, self.git_dir, args, stdin, limit, **env)
        except asyncio.CancelledError:
            self._clear_locks()
            raise
        if ran.exit_code:
            raise GitError(f"git {args[0]} failed in {self.directory}: {complaint(ran)}")
        return ran

    def _clear_locks(self) -> None:
        """Removes the locks that a killed git left. Nothing else runs git here."""
        for lock in (*self.git_dir.glob("*.lock"), *self.git_dir.glob("refs/**/*.lock")):
            lock.unlink(missing_ok=True)


def _line_of(path: str) -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a turn reads HEAD ten times, and pathlib is slow)
        return os.fsdecode(file.read(4096)).strip()


def _reports_a_change(report: bytes) -> bool:
    return any(_PLACEHOLDER.encode() not in line for line in report.splitlines())


def _is_readable(path: Path) -> bool:
    return stat.S_ISLNK(file_mode(path)) or os.access(path, os.R_OK)


def _split(names: bytes) -> list[str]:
    return list(filter(None, os.fsdecode(names).split("\0")))


def _join(names: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*names, ""]))
