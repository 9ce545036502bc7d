"""A running program's output as events, one JSON object to a line. None of it is trusted to have the right shape."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from core.agents.protocol import AgentCrashed
from core.json_paths import JsonObject, parse_object
from core.sandbox.process import Process
from core.sandbox.shell import BadCommandError, Shell
from core.tasks import in_background
from core.text import printable, tail

GRACE_SECONDS = 2.0
KEPT_ERROR = 4000


class EventStream:
    """A running program's output, as events that `async for` gives until the program exits.

    A line of standard error comes as `{"type": "stderr", "text": line}`, and `stderr` keeps the last of them.
    """

    def __init__(self, process: Process) -> None:
        self._process = process
        self._events: asyncio.Queue[JsonObject | None] = asyncio.Queue(16)
        self.stderr = ""

    def __aiter__(self) -> "EventStream":
        return self

    async def __anext__(self) -> JsonObject:
        if (event := await self._events.get()) is None:
            self._events.put_nowait(None)
            raise StopAsyncIteration
        return event

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def send(self, message: JsonObject) -> None:
        self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def end_input(self, text: str = "") -> None:
        self._process.stdin.write(text.encode(errors="replace"))
        self._process.stdin.close()

    async def finish(self) -> None:
        """Gives the program a moment to exit by itself after its result, which some never do."""
        self._process.stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                async for _ in self:
                    pass

    async def pump(self) -> None:
        async with asyncio.TaskGroup() as readers:
            readers.create_task(self._read_events())
            readers.create_task(self._read_errors())
        await self._process.wait()
        await self._events.put(None)

    async def _read_events(self) -> None:
        async for line in _lines(self._process.stdout):
            if event := parse_object(line):
                await self._events.put(event)

    async def _read_errors(self) -> None:
        async for line in _lines(self._process.stderr):
            text = printable(tail(line, KEPT_ERROR))
            self.stderr = tail(self.stderr + text, KEPT_ERROR)
            await self._events.put({"type": "stderr", "text": text.rstrip()})


@asynccontextmanager
async def streaming(shell: Shell, command: str | Sequence[str], env: Mapping[str, str]) -> AsyncIterator[EventStream]:
    """Starts a program and streams its events. Leaving the context ends it and all that it started."""
    try:
        async with shell.start(command, env=env) as process:
            stream = EventStream(process)
            try:
                async with in_background(stream.pump()):
                    yield stream
            finally:
                if process.breach and not isinstance(sys.exception(), asyncio.CancelledError):
                    raise AgentCrashed(process.breach)
    except BadCommandError as error:
        raise AgentCrashed(str(error)) from error


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[str]:
    while True:
        try:
            line = await reader.readline()
        except ValueError:  # Longer than the reader's limit, and dropped by it.
            continue
        if not line:
            return
        yield line.decode(errors="replace")
        await asyncio.sleep(0)  # A flood must not starve the other loops.
