"""The modes that a loop can run in. Each loop carries its own copy, so a later change to a mode cannot alter it."""

from dataclasses import dataclass

from core.loop.verdict import Grade, Quality


@dataclass(frozen=True)
class Mode:
    """How a loop plans, asks, retries and ends."""

    name: str
    max_failures: int
    max_iterations: int
    plans: bool = True
    """Without a plan, every turn gets the same prompt, and only the promise asks for the gate."""
    supervised: bool = False
    """The start and the plan wait for approval, nothing destructive runs, and no action is offered."""
    stories: bool = False
    """Steps have criteria, are shown in prd.json, and may leave no red test behind."""
    critic: str = "none"
    cleans_up: bool = False
    quality: Quality = "production"
    gives_up: bool = False
    """A run of failures stops the loop, where it would otherwise pause."""
    retry_seconds: float = 0
    """The wait after a failure. It doubles with each one in a row."""
    proof: Grade = "unverified"
    """The lowest grade with which the loop may end."""
    critic_is_default: bool = False
    """Nobody asked for the reviewer, so only an agent that takes every kind of turn may be given a review."""


SPRINT = Mode("sprint", max_failures=2, max_iterations=50)
REPEAT = Mode("repeat", max_failures=3, max_iterations=0, plans=False)
PRD = Mode("prd", max_failures=3, max_iterations=100, stories=True, critic="architect", cleans_up=True)
GUARDED = Mode("guarded", max_failures=3, max_iterations=10, supervised=True, gives_up=True)
VAULT = Mode("vault", max_failures=4, max_iterations=50, gives_up=True, retry_seconds=2)

# The modes that a message may choose.
MODES = {mode.name: mode for mode in (SPRINT, REPEAT, PRD, GUARDED)}
