"""The agents by name, and which of them are out of service for now."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from core.agents.protocol import Agent

# With a fallback at work nobody is waiting, so there is no hurry to try the first choice again.
UNSTATED_HOLD = 10 * 60


@dataclass(frozen=True)
class Hold:
    until: float
    reason: str


class Roster:
    def __init__(self, make: Callable[[str], Agent], default: Callable[[], str], fallback: str = "") -> None:
        """`make` and `default` raise UserError for what is not set up, so neither is called before it is needed."""
        self._make, self._default, self._fallback = cache(make), cache(default), fallback
        self._holds: dict[str, Hold] = {}

    def name_of(self, wanted: str) -> str:
        return self._default() if wanted in ("", "auto") else wanted

    def get(self, wanted: str) -> Agent:
        return self._make(self.name_of(wanted))

    def on_duty(self, wanted: str) -> str | Hold:
        """That agent, else the fallback, else the hold that ends first."""
        names = list(filter(None, [self.name_of(wanted), self._fallback]))
        holds = {name: hold for name, hold in self._holds.items() if name in names and hold.until > time.time()}
        free = [name for name in names if name not in holds]
        return free[0] if free else min(holds.values(), key=lambda hold: hold.until)

    def stand_in(self, name: str, until: float | None, reason: str) -> str:
        """The fallback, if that is free to take over from an agent that has just become unavailable."""
        if self._fallback in ("", name) or self.on_duty(self._fallback) != self._fallback:
            return ""
        self.hold(name, Hold(max(until or time.time() + UNSTATED_HOLD, time.time() + 60), reason))
        return self._fallback

    def hold(self, name: str, hold: Hold) -> None:
        self._holds[name] = hold

    def release(self, name: str, hold: Hold) -> None:
        if self._holds.get(name) is hold:
            del self._holds[name]
