"""Actions, for a loop on a worker: the bot carries them out."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.cluster import cargo
from bot.cluster import questions as q
from bot.cluster.line import Question
from core.loop import events as e
from core.loop.action import Action
from core.loop.state import Loop
from core.messages import MOST_FILE_BYTES
from core.workspace.files import read_inside, write_inside

Ask = Callable[[Question[Any]], Awaitable[Any]]


@dataclass
class RemoteDesk:
    """The bot's desk, as a worker reaches it."""

    ask: Ask
    offers: dict[str, Mapping[str, str]] = field(default_factory=dict)

    async def offered(self, loop: Loop) -> Mapping[str, str]:
        return self.offers.get(loop.id, {})

    async def act(self, loop: Loop, action: Action, directory: Path) -> e.ActionOutcome:
        named = {text: read_inside(directory, text, MOST_FILE_BYTES + 1) for text in _texts(json.loads(action.args))}
        files = {path: cargo.to_text(data) for path, data in named.items() if data is not None and path[0] != "/"}
        acted: q.Acted = await self.ask(q.CarryOut(loop.id, loop.job_number, files))
        for path, content in acted.files.items():
            write_inside(directory, path, cargo.to_bytes(content))
        outcome: e.ActionOutcome = cargo.unpack(acted.outcome)
        return outcome


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
