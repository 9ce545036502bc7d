"""Usage while a turn runs, for programs whose stream gives it only at the end. Their session logs have it sooner."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from core.agents.programs.home import Home
from core.agents.programs.prices import price
from core.agents.programs.stream import Event
from core.agents.protocol import Observer, Usage

LARGEST_LOG = 32 * 1024 * 1024


class Tokens(NamedTuple):
    """`cached` and `stored` are parts of `input`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    stored: int = 0


class Entry(NamedTuple):
    """What a line of the log says, if anything. Several lines may tell of the same `request`."""

    request: str
    model: str
    tokens: Tokens


class LogMeter:
    def __init__(
        self, home: Home, pattern: str, read: Callable[[Event], Entry], observe: Observer, *, estimate: bool
    ) -> None:
        self._home, self._pattern, self._read, self._observe, self._estimate = home, pattern, read, observe, estimate
        self._offsets: dict[str, int] = {}
        self._reported: dict[str, Tokens] = {}
        self._model = ""

    async def catch_up(self) -> None:
        for request, model, tokens in map(self._read, self._new_lines()):
            self._model = model or self._model
            if request and any(tokens) and request not in self._reported:
                self._reported[request] = tokens
                await self._report(self._model, tokens)

    async def settle(self, total: Tokens, model: str) -> None:
        """Reports what the stream's total has beyond the logs. `model` is for when they named none."""
        await self.catch_up()
        columns = zip(total, *self._reported.values(), strict=True)
        if any(rest := Tokens(*(max(whole - sum(parts), 0) for whole, *parts in columns))):
            await self._report(self._model or model, rest)

    async def _report(self, model: str, tokens: Tokens) -> None:
        cost = price(model, tokens.input, tokens.output, cached=tokens.cached, stored=tokens.stored)
        await self._observe(Usage(tokens.input, tokens.output, cost, self._estimate))

    def _new_lines(self) -> Iterator[Event]:
        for name in self._logs():
            start = self._offsets.get(name, 0)
            added = (self._home.read(name, LARGEST_LOG) or b"")[start:]
            whole_lines = added[: added.rfind(b"\n") + 1]
            self._offsets[name] = start + len(whole_lines)
            for line in whole_lines.splitlines():
                with suppress(ValueError, RecursionError):
                    if isinstance(event := json.loads(line), dict):
                        yield event

    def _logs(self) -> list[str]:
        try:
            return sorted(str(path.relative_to(self._home.path)) for path in self._home.path.glob(self._pattern))
        except OSError:
            return []
