"""A mode is data. Each loop carries its own copy, so a later change to a mode cannot alter a loop in flight."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    name: str
    max_failures: int
    max_iterations: int


SPRINT = Mode("sprint", max_failures=2, max_iterations=50)

MODES = {mode.name: mode for mode in (SPRINT,)}
