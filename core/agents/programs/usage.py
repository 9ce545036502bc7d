"""A turn's usage and its price, for programs that only count tokens or report them late."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from core.agents.programs.home import ProgramHome
from core.agents.protocol import Observer, Usage
from core.json_paths import JsonObject, parse_object

MAX_LOG_BYTES = 32 * 1024 * 1024


def price(model: str, input_tokens: int, output_tokens: int, *, cached: int = 0, stored: int = 0) -> float | None:
    """The cost in US dollars, or None for an unknown model. `cached` and `stored` are as in `Tokens`."""
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached, cache_write_tokens=stored
    )
    try:
        return float(calc_price(usage, model).total_price)
    except (LookupError, ValueError):
        return None


class Tokens(NamedTuple):
    """Token counts. Of the `input`, `cached` came from the cache and `stored` went into it."""

    input: int = 0
    output: int = 0
    cached: int = 0
    stored: int = 0


class UsageEntry(NamedTuple):
    """The usage in one line of a program's session log. Several lines may tell of the same `request`."""

    request: str
    model: str
    tokens: Tokens


@dataclass
class LogMeter:
    """Reports a turn's usage while it runs, by reading the program's session logs."""

    home: ProgramHome
    pattern: str
    read: Callable[[JsonObject], UsageEntry]
    observe: Observer
    estimate: bool = field(kw_only=True)

    def __post_init__(self) -> None:
        self._offsets: dict[str, int] = {}
        self._reported: dict[str, Tokens] = {}
        self._model = ""

    async def catch_up(self) -> None:
        for request, model, tokens in map(self.read, self._new_lines()):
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
        await self.observe(Usage(tokens.input, tokens.output, cost, self.estimate))

    def _new_lines(self) -> Iterator[JsonObject]:
        for name in self._logs():
            start = self._offsets.get(name, 0)
            added = (self.home.read(name, MAX_LOG_BYTES) or b"")[start:]
            whole_lines = added[: added.rfind(b"\n") + 1]
            self._offsets[name] = start + len(whole_lines)
            yield from map(parse_object, whole_lines.splitlines())

    def _logs(self) -> list[str]:
        try:
            return sorted(str(path.relative_to(self.home.path)) for path in self.home.path.glob(self.pattern))
        except OSError:
            return []
