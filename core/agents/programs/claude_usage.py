"""What Claude Code uses: priced as each reply ends, so that a budget can stop the turn, and settled at the end."""

from core.agents.programs.prices import price
from core.agents.programs.stream import Event, count_at, number_at, object_at, text_at
from core.agents.protocol import Observer, Usage

_IN_A_REPLY = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_IN_THE_RESULT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")


class Meter:
    def __init__(self, observe: Observer, *, estimate: bool) -> None:
        self._observe, self._estimate = observe, estimate
        self._reply: Event = {}
        self._input, self._output, self._usd = 0, 0, 0.0

    async def count(self, event: Event) -> None:
        """Only these partial events know a reply's output; an `assistant` event is sent before it has ended."""
        if text_at(event, "event", "type") == "message_start":
            self._reply = object_at(event, "event", "message")
        elif text_at(event, "event", "type") == "message_delta":
            fresh, cached, stored, output = (
                max(count_at(self._reply, "usage", name), count_at(event, "event", "usage", name))
                for name in _IN_A_REPLY
            )
            read = fresh + cached + stored
            usd = price(text_at(self._reply, "model"), read, output, cached=cached, stored=stored)
            await self._report(read, output, usd)

    async def settle(self, result: Event) -> None:
        """Claude Code's own total has the last word, and includes the requests that it made on the side."""
        uses = list(object_at(result, "modelUsage").values())
        *read, output = (sum(count_at(use, name) for use in uses) for name in _IN_THE_RESULT)
        if not uses:
            *read, output = (count_at(result, "usage", name) for name in _IN_A_REPLY)
        total = number_at(result, "total_cost_usd")
        rest = max(sum(read) - self._input, 0), max(output - self._output, 0), round(total and total - self._usd, 9)
        if any(rest):
            await self._report(*rest)

    async def _report(self, read: int, output: int, usd: float | None) -> None:
        self._input, self._output, self._usd = self._input + read, self._output + output, self._usd + (usd or 0)
        await self._observe(Usage(read, output, usd, self._estimate))
