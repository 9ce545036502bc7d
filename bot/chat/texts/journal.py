"""A loop's journal as a person reads it."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from core.text import one_line
from storage.sqlite.loops import Entry

LINE_LENGTH = 300
_UNREMARKABLE = ("Spent", "Completed", "CameDue", "Prepared")
_WORDING = {"Told": "you said", "PlanResult": "planned", "WorkResult": "worked", "ReviewResult": "reviewed"}
_TELLING = ("status", "summary", "title", "text", "error", "reason", "command", "problems", "findings", "by")


def readable(entries: Iterable[Entry]) -> str:
    """Times are in UTC."""
    return "\n".join(line for entry in entries if entry.kind not in _UNREMARKABLE and (line := _line(entry)))


def _line(entry: Entry) -> str:
    event = json.loads(entry.event)
    what = _what(entry.kind, event.get("outcome", event))
    return what and f"{datetime.fromtimestamp(entry.at, UTC):%m-%d %H:%M:%S} {one_line(what, LINE_LENGTH)}"


def _what(kind: str, facts: dict[str, Any]) -> str:
    if kind == "Verdict":
        ran = "; ".join(f"{one['check']['command']}: {one['outcome']}" for one in facts["ran"])
        return ran and f"checked {ran}. {facts['problems']}"
    name = _WORDING.get(kind) or re.sub(r"(?<=.)(?=[A-Z])", " ", kind).lower()
    told = ["; ".join(fact) if isinstance(fact, list) else fact for key in _TELLING if (fact := facts.get(key))]
    return ": ".join([name, *told])
