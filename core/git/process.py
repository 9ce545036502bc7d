"""Running git outside the sandbox, on a working tree that an agent has written."""

import asyncio
import os
import shutil
import signal
import stat
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TypeVar

from core.errors import UserError
from core.sandbox.process import Captured, Launch, Launcher, ProcessSupervisor, capture, spawn
from core.tasks import finish_despite_cancellation, in_background, in_thread
from core.text import one_line, printable

T = TypeVar("T")

BOT = ("ralphbot", "ralphbot@localhost")
"""The name and the address in a commit that names nobody else."""
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    # Above this size git streams a file, and makes no patch of it.
    "core.bigFileThreshold": "50m",
    "core.quotePath": "false",
    "diff.ignoreSubmodules": "all",
    "submodule.recurse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "user.name": BOT[0],
    "user.email": BOT[1],
}
_FIFO_TIMEOUT = 0.5
_ROOM_FOR_ERRORS = 10_000
_MAX_LISTING_BYTES = 100_000_000


class GitError(UserError):
    """A git command failed, or git is missing."""


async def run_git(
    directory: Path, git_dir: Path, arguments: Sequence[str], stdin: bytes, limit: int, **variables: str
) -> Captured:
    """Runs git on a work tree."""
    async with in_background(_release_from_fifos(directory)):
        return await run_without_hooks(directory, arguments, _isolated(directory, git_dir) | variables, stdin, limit)


def _isolated(directory: Path, git_dir: Path) -> dict[str, str]:
    """Git's environment. Without HOME or the system's files, it reads only our settings and its own."""
    return {
        "GIT_DIR": str(git_dir),
        "GIT_WORK_TREE": str(directory),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DEFAULT_REF_FORMAT": "files",
    }


async def list_names(
    directory: Path, git_dir: Path, arguments: Sequence[str], names: Iterable[str] = (), /, **variables: str
) -> list[str]:
    """Runs a git command that reads and writes names, each ended by a NUL."""
    stdin = os.fsencode("\0".join([*names, ""]))
    ran = await run_git(directory, git_dir, arguments, stdin, _MAX_LISTING_BYTES, **variables)
    if ran.exit_code:
        raise GitError(f"The files cannot be read from {git_dir}: {complaint(ran)}")
    return os.fsdecode(ran.stdout).removesuffix("\0").split("\0") if ran.stdout else []


async def run_without_hooks(
    directory: Path, arguments: Sequence[str], env: Mapping[str, str], stdin: bytes, limit: int
) -> Captured:
    """Runs git with hooks turned off, keeping the first `limit` bytes of its output."""
    async with spawn(_launcher(), _command(directory, arguments), _environment(env)) as process:
        # A capture keeps both ends of what is too long.
        ran = await capture(process, stdin, 2 * limit + _ROOM_FOR_ERRORS)
    return replace(ran, stdout=ran.stdout[:limit])


@dataclass(frozen=True)
class GitReader:
    """Runs git commands that only read a repository, and streams their output to a function in a thread."""

    directory: Path
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_history(cls, git_dir: Path) -> "GitReader":
        return cls(git_dir, _isolated(git_dir, git_dir))

    async def read(self, arguments: Sequence[str], parse: Callable[[IO[bytes]], T], lines: Iterable[str] = ()) -> T:
        """Gives git the `lines` as input. `parse` must read to the end. If the bot dies, the broken pipe ends git."""
        with TemporaryFile("w+") as stdin, TemporaryFile() as stderr:
            await in_thread(stdin.writelines, (f"{line}\n" for line in lines))
            stdin.seek(0)
            command, env = _command(self.directory, arguments), _environment(self.env)
            git = subprocess.Popen(
                command, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
            )
            parsing = asyncio.ensure_future(in_thread(_parse_output, git, parse))
            try:
                parsed = await asyncio.shield(parsing)
            finally:
                git.kill()
                await finish_despite_cancellation(asyncio.gather(parsing, return_exceptions=True))
            if git.returncode:
                stderr.seek(0)
                ran = Captured(git.returncode, b"", stderr.read(_ROOM_FOR_ERRORS), timed_out=False)
                raise GitError(f"The commits cannot be read from {self.directory}: {complaint(ran)}")
        return parsed


def _parse_output(git: subprocess.Popen[bytes], parse: Callable[[IO[bytes]], T]) -> T:
    assert git.stdout
    with git:
        return parse(git.stdout)


def _command(directory: Path, arguments: Sequence[str]) -> list[str]:
    settings = [word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}")]
    return [_git_on(os.environ.get("PATH", os.defpath)), "-C", str(directory), *settings, *arguments]


def _environment(env: Mapping[str, str]) -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), "GIT_TERMINAL_PROMPT": "0", **env}


@cache
def _git_on(path: str) -> str:
    if not (program := shutil.which("git", path=path)):
        raise GitError("git is not installed, and checkpoints need it. Install git.")
    return program


def complaint(ran: Captured) -> str:
    message = one_line(printable((ran.stderr or ran.stdout).decode(errors="replace")), 400)
    return message or f"exit code {ran.exit_code}"


class _SetprivLauncher:
    """Starts git so that it dies with the bot, in a tenth of the time that the supervisor takes."""

    def __init__(self, program: str) -> None:
        self.prefix = [program, "--pdeathsig", "KILL"]

    def prepare(self, argv: Sequence[str], lifeline: int) -> AbstractContextManager[Launch]:
        return nullcontext(Launch([*self.prefix, *argv]))

    def interrupt(self, pid: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)


@cache
def _launcher() -> Launcher:
    if program := shutil.which("setpriv"):
        setpriv = _SetprivLauncher(program)
        if subprocess.run([*setpriv.prefix, "true"], capture_output=True).returncode == 0:
            return setpriv
    return ProcessSupervisor(Path("/"))


async def _release_from_fifos(directory: Path) -> None:
    """Opens and closes each FIFO, since git would wait for ever on one named .gitignore or the like."""
    await asyncio.sleep(_FIFO_TIMEOUT)
    fifos = await asyncio.to_thread(_fifos, directory)
    while fifos:
        for fifo in fifos:
            with suppress(OSError):
                os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
        await asyncio.sleep(0.02)


def _fifos(directory: Path) -> list[Path]:
    paths = (Path(folder, name) for folder, _, names in os.walk(directory) for name in names)
    return [path for path in paths if stat.S_ISFIFO(file_mode(path))]


def file_mode(path: Path) -> int:
    """The mode of the path itself, never of a link's target; 0 if it cannot be read."""
    try:
        return path.lstat().st_mode
    except OSError:
        return 0
