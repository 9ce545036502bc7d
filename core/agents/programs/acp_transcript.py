"""What an Agent Client Protocol session has said, called and spent so far."""

import shlex

from core.agents.programs.prices import price
from core.agents.programs.stream import Event, at, count_at, list_at, number_at, text_at
from core.agents.protocol import Activity, Usage
from core.text import one_line, printable, tail

LONGEST_ANSWER = 1_000_000
LONGEST_ACTIVITY = 200


class Transcript:
    def __init__(self) -> None:
        self._calls: dict[str, Event] = {}
        self._usd = 0.0
        self.answer = ""
        """The latest message."""
        self.has_last_word = False
        """Whether no tool was called after it."""

    def add(self, update: Event) -> Activity | Usage | None:
        match text_at(update, "sessionUpdate"):
            case "agent_message_chunk" if text := text_at(update, "content", "text"):
                goes_on = self.has_last_word and not at(update, "_meta", "reset")
                self.answer, self.has_last_word = tail(self.answer + text, LONGEST_ANSWER) if goes_on else text, True
            case "tool_call":
                self.has_last_word = False
                return self._activity(update)
            case "tool_call_update":
                return self._activity(update)
            case "usage_update" if text_at(update, "cost", "currency") == "USD":
                if (more := number_at(update, "cost", "amount") - self._usd) > 0:
                    self._usd += more
                    return Usage(cost_usd=more)
        return None

    def command_of(self, call: Event) -> str:
        """Empty unless the call runs one. A request may leave out what an earlier update has told."""
        self.has_last_word = False
        call = self._merged(call)
        return _command_in(call) or (text_at(call, "title") if call.get("kind", "execute") == "execute" else "")

    def usage_in(self, response: Event) -> Usage | None:
        fresh, output = count_at(response, "usage", "inputTokens"), count_at(response, "usage", "outputTokens")
        cached, stored = (count_at(response, "usage", name) for name in ("cachedReadTokens", "cachedWriteTokens"))
        # Programs differ on whether the input includes the cache's share. The total tells.
        apart = count_at(response, "usage", "totalTokens") >= fresh + output + cached + stored
        taken_in = fresh + cached + stored if apart else fresh
        output += count_at(response, "usage", "thoughtTokens")
        if not taken_in and not output:
            return None
        named = [text_at(each, "model") for each in list_at(response, "_meta", "quota", "model_usage")]
        model = named[-1] if named else ""
        cost = price(model, taken_in, output, cached=cached, stored=stored) if model and not self._usd else None
        return Usage(taken_in, output, 0.0 if self._usd else cost)

    def _activity(self, update: Event) -> Activity | None:
        before = _summary(self._calls.get(text_at(update, "toolCallId"), {}))
        now = _summary(self._merged(update))
        if update.get("status") in ("completed", "failed"):
            del self._calls[text_at(update, "toolCallId")]
        return Activity(now) if now != before else None

    def _merged(self, update: Event) -> Event:
        name = text_at(update, "toolCallId")
        news = {field: update[field] for field in ("title", "kind", "rawInput") if update.get(field)}
        self._calls[name] = {**self._calls.get(name, {}), **news}
        return self._calls[name]


def _command_in(call: Event) -> str:
    if words := list_at(call, "rawInput", "command"):
        return shlex.join(map(str, words))
    return text_at(call, "rawInput", "command") or text_at(call, "rawInput", "cmd")


def _summary(call: Event) -> str:
    return one_line(printable(_command_in(call) or text_at(call, "title")), LONGEST_ACTIVITY)
