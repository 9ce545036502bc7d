"""Running git outside the sandbox, on a working tree that an agent has written."""

import asyncio
import os
import shutil
import signal
import stat
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from core.errors import UserError
from core.sandbox.process import Captured, Launch, Launcher, ProcessSupervisor, capture, spawn
from core.tasks import in_background
from core.text import one_line, printable

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "diff.ignoreSubmodules": "all",
    "submodule.recurse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "user.name": "ralphbot",
    "user.email": "ralphbot@localhost",
}
_FIFO_TIMEOUT = 0.5
_ROOM_FOR_ERRORS = 10_000
_MAX_LISTING_BYTES = 100_000_000


class GitError(UserError):
    """A git command failed, or git is missing."""


async def run_git(
    directory: Path, git_dir: Path, arguments: Sequence[str], stdin: bytes, limit: int, **variables: str
) -> Captured:
    """Runs git on a work tree. Without HOME or the system's files, it reads only our settings and its own."""
    env = {
        "GIT_DIR": str(git_dir),
        "GIT_WORK_TREE": str(directory),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DEFAULT_REF_FORMAT": "files",
        **variables,
    }
    async with in_background(_release_from_fifos(directory)):
        return await run_without_hooks(directory, arguments, env, stdin, limit)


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
    path = os.environ.get("PATH", os.defpath)
    program = _git_on(path)
    env = {"PATH": path, "GIT_TERMINAL_PROMPT": "0", **env}
    settings = [word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}")]
    async with spawn(_launcher(), [program, "-C", str(directory), *settings, *arguments], env) as process:
        # A capture keeps both ends of what is too long.
        ran = await capture(process, stdin, 2 * limit + _ROOM_FOR_ERRORS)
    return replace(ran, stdout=ran.stdout[:limit])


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
