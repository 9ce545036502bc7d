"""Something that an agent has asked the engine to do in the outside world."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Action:
    """`args` is a JSON object. `shown` is the whole request as a person saw it, which is all that they approved."""

    number: int
    name: str
    args: str
    shown: str = ""
    approved_by: str = ""
