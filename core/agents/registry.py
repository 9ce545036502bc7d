"""The agents by name, and which of them are out of service for now."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import structlog

from core.agents.protocol import Agent
from core.compat import renamed
from core.errors import UserError
from core.loop.jobs import TurnKind

log = structlog.get_logger()

# With a fallback at work nobody is waiting, so there is no hurry to try the first choice again.
DEFAULT_COOLDOWN = 10 * 60


@dataclass(frozen=True)
class Cooldown:
    until: float
    reason: str


@renamed(on_duty="select")
class AgentRegistry:
    def __init__(
        self, make: Callable[[str], Agent], default: Callable[[], str], locate: Callable[[Agent], str], fallback: str
    ) -> None:
        """The three functions raise UserError for what is not set up, so none is called before it is needed."""
        self._make, self._default, self._fallback = cache(make), cache(default), fallback
        self._locate, self._no_fallback_until = locate, 0.0
        self._holds: dict[str, Cooldown] = {}

    def name_of(self, wanted: str) -> str:
        return self._default() if wanted in ("", "auto") else wanted

    def get(self, wanted: str) -> Agent:
        return self._make(self.name_of(wanted))

    def require(self, wanted: str) -> None:
        """Raises UserError unless that agent is set up and installed."""
        self._locate(self.get(wanted))

    def asks_permission(self, wanted: str) -> bool:
        return self.get(wanted).asks_permission

    def takes_setup_turns(self, wanted: str) -> bool:
        """An agent that does not say so was written for the other four kinds of turn."""
        return getattr(self.get(wanted), "takes_all_turns", False)

    def pass_over_fallback(self, cure: str) -> None:
        """For a while only, since a person may mend it."""
        log.warning("the fallback agent cannot work", agent=self._fallback, error=cure)
        self._no_fallback_until = time.time() + DEFAULT_COOLDOWN

    def select(self, wanted: str, *, guarded: bool = False, kind: TurnKind = "work") -> str | Cooldown:
        """That agent, else the fallback, else the hold that ends first."""
        name = self.name_of(wanted)
        if not (hold := self._hold_on(name)):
            return name
        if not (other := self._other(name, wanted, guarded, kind)):
            return hold
        return min(hold, its, key=lambda each: each.until) if (its := self._hold_on(other)) else other

    def relief(
        self, name: str, wanted: str, until: float | None, reason: str, *, guarded: bool, kind: TurnKind = "work"
    ) -> str | Cooldown | None:
        """For an agent that has just become unavailable: the one that takes over, or what holds that one too."""
        if not (other := self._other(name, wanted, guarded, kind)):
            return None
        if hold := self._hold_on(other):
            return hold
        self.hold(name, Cooldown(max(until or time.time() + DEFAULT_COOLDOWN, time.time() + 60), reason))
        return other

    def hold(self, name: str, hold: Cooldown) -> None:
        self._holds[name] = hold

    def release(self, name: str, hold: Cooldown) -> None:
        if self._holds.get(name) is hold:
            del self._holds[name]

    def _hold_on(self, name: str) -> Cooldown | None:
        return hold if (hold := self._holds.get(name)) and hold.until > time.time() else None

    def _other(self, name: str, wanted: str, guarded: bool, kind: TurnKind) -> str:
        """The first choice and the fallback relieve each other, if the fallback knows the turn and keeps the guard."""
        if name != (first := self.name_of(wanted)):
            return first
        if self._fallback in ("", name) or time.time() < self._no_fallback_until:
            return ""
        try:
            self.require(self._fallback)
        except UserError as error:
            self.pass_over_fallback(str(error))
            return ""
        if kind == "setup" and not self.takes_setup_turns(self._fallback):
            return ""
        loses_guard = guarded and self.get(first).asks_permission and not self.get(self._fallback).asks_permission
        return "" if loses_guard else self._fallback
