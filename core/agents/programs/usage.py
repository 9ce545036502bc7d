"""A turn's usage and its price, for programs that only count tokens or report them late."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from core.agents.programs.home import ProgramHome
from core.agents.programs.stream import Event
from core.agents.protocol import Observer, Usage

MAX_LOG_BYTES = 32 * 1024 * 1024


def price(model: str, input_tokens: int, output_tokens: int, *, cached: int = 0, stored: int = 0) -> float | None:
    """In US dollars; None for an unknown model. Of the input, `cached` came from the cache and `stored` went to it."""
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached, cache_write_tokens=stored
    )
    try:
        return float(calc_price(usage, model).total_price)
    except (LookupError, ValueError):
        return None


class Tokens(NamedTuple):
    """`cached` and `stored` are parts of `input`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    stored: int = 0


class UsageEntry(NamedTuple):
    """What a line of the log says, if anything. Several lines may tell of the same `request`."""

    request: str
    model: str
    tokens: Tokens


class LogMeter:
    def __init__(
        self, home: ProgramHome, pattern: str, read: Callable[[Event], UsageEntry], observe: Observer, *, estimate: bool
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
            added = (self._home.read(name, MAX_LOG_BYTES) or b"")[start:]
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
