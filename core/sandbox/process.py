"""A process tree that ends when its command does, when it is told to, or when the bot dies.

Each tree holds the writing end of a pipe, its lifeline. Only the bot holds the other end, so the kernel breaks the
line however the bot ends.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from core.tasks import finish_despite_cancellation

_MAX_LINE_LENGTH = 16 * 1024 * 1024
_DRAIN_SECONDS = 2


@dataclass(frozen=True)
class Launch:
    """The command line to start, and the file descriptors that it inherits."""

    argv: Sequence[str]
    descriptors: Sequence[int] = ()


class Launcher(Protocol):
    """Wraps a command so that it is confined, and so that its whole process tree can be ended."""

    def prepare(self, argv: Sequence[str], lifeline: int) -> AbstractContextManager[Launch]:
        """What to start so that `argv` runs; valid inside the context."""

    def interrupt(self, pid: int) -> None:
        """Makes that process end its tree and exit, once the lifeline is broken."""


@dataclass(frozen=True)
class ProcessSupervisor:
    """Launches through `supervisor.py`, which ends all descendants. It confines only with a Landlock ruleset."""

    directory: Path

    def prepare(self, argv: Sequence[str], lifeline: int) -> AbstractContextManager[Launch]:
        return nullcontext(Launch(self.command(argv, lifeline)))

    def command(self, argv: Sequence[str], lifeline: int, ruleset: int = -1) -> list[str]:
        program = Path(__file__).with_name("supervisor.py")
        return [sys.executable, "-I", "-S", str(program), str(lifeline), str(ruleset), str(self.directory), *argv]

    def interrupt(self, pid: int) -> None:
        """Does nothing, since the supervisor watches the lifeline."""


class _Pipes(asyncio.subprocess.SubprocessStreamProtocol):
    """A subprocess protocol that counts output and signals the exit at once, before all output is read."""

    def __init__(self) -> None:
        super().__init__(_MAX_LINE_LENGTH, asyncio.get_running_loop())
        self.exited = asyncio.Event()
        self.received = 0

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        self.received += len(data)
        super().pipe_data_received(fd, data)

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


class Process:
    """A running command with its pipes. Killing it ends all its descendants."""

    def __init__(self, transport: asyncio.SubprocessTransport, pipes: _Pipes, launcher: Launcher, lifeline: int):
        assert pipes.stdin and pipes.stdout and pipes.stderr
        self.stdin: asyncio.StreamWriter = pipes.stdin
        self.stdout: asyncio.StreamReader = pipes.stdout
        self.stderr: asyncio.StreamReader = pipes.stderr
        self._transport = transport
        self._launcher = launcher
        self._lifeline = os.fdopen(lifeline, "rb", buffering=0)
        self._pipes = pipes
        self.pid = transport.get_pid()
        self.breach = ""
        """Why it was killed, if that was for passing a resource limit."""

    @property
    def printed(self) -> int:
        return self._pipes.received

    @property
    def returncode(self) -> int | None:
        return self._transport.get_returncode()

    async def wait(self) -> int:
        """The command's exit code, or 128 plus the signal that ended it. By now no descendant is left."""
        await self._pipes.exited.wait()
        code = self.returncode or 0
        return code if code >= 0 else 128 - code

    def kill(self) -> None:
        self._lifeline.close()
        if self.returncode is None:
            self._launcher.interrupt(self.pid)

    async def close(self) -> None:
        self.kill()
        if not self._pipes.exited.is_set():
            await finish_despite_cancellation(self.wait())
        if self.stdin.transport.get_write_buffer_size():
            self.stdin.transport.abort()
        self._transport.close()


@asynccontextmanager
async def spawn(launcher: Launcher, argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Process]:
    starting = asyncio.ensure_future(_start(launcher, argv, env))
    try:
        yield await finish_despite_cancellation(starting)
    finally:
        if starting.done() and not starting.cancelled() and not starting.exception():
            await starting.result().close()


async def _start(launcher: Launcher, argv: Sequence[str], env: Mapping[str, str]) -> Process:
    ours, theirs = os.pipe()
    try:
        with launcher.prepare(argv, theirs) as launch:
            # A session of its own keeps the terminal, and its Ctrl-C, away from the command.
            transport, pipes = await asyncio.get_running_loop().subprocess_exec(
                _Pipes, *launch.argv, env=env, cwd="/", pass_fds=(theirs, *launch.descriptors), start_new_session=True
            )
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    return Process(transport, pipes, launcher, ours)


class BoundedOutput:
    """Collects the start and the end of a stream, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._size = 0

    async def fill(self, stream: asyncio.StreamReader) -> None:
        middle = self._limit // 2
        while chunk := await stream.read(256 * 1024):
            self._size += len(chunk)
            self._kept += chunk
            if (excess := len(self._kept) - self._limit) > 0:
                del self._kept[middle : middle + excess]

    def __bytes__(self) -> bytes:
        gap = f"\n[… cut from {self._size:,} bytes …]\n".encode()
        if self._size <= self._limit or self._limit < 2 * len(gap):
            return bytes(self._kept)
        head = (self._limit - len(gap)) // 2
        return bytes(self._kept[:head] + gap + self._kept[head + len(gap) :])


@dataclass(frozen=True)
class Captured:
    """The exit code and raw output of a finished process."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool


async def capture(process: Process, stdin: bytes, limit: int, timeout: float | None = None) -> Captured:
    """Feeds the process and collects its output until it exits, or is killed for taking too long."""
    stdout, stderr = BoundedOutput(limit), BoundedOutput(limit)
    timed_out = False
    readers = [asyncio.create_task(stdout.fill(process.stdout)), asyncio.create_task(stderr.fill(process.stderr))]
    try:
        process.stdin.write(stdin)
        process.stdin.close()
        try:
            async with asyncio.timeout(timeout):
                await process.wait()
        except TimeoutError:
            timed_out = True
            process.kill()
        exit_code = await process.wait()
        # Only a process outside the tree can still hold the pipes open, and it must not hold us.
        await asyncio.wait(readers, timeout=_DRAIN_SECONDS)
    finally:
        for reader in readers:
            reader.cancel()
    return Captured(exit_code, bytes(stdout), bytes(stderr), timed_out)
