"""Recognises destructive commands, deploys and publishing.

It stops careless commands. An agent that tries to get round it can, with a script or another language.
"""

from pathlib import Path

from core.agents.guard.rules import DELETES, TOO_DEEP, Danger, dangers_of, deletes_work
from core.agents.guard.script import commands_in
from core.sandbox.environment import private


def danger_in(command: str, directory: Path, scratch: Path) -> Danger | None:
    """The worst thing that this line of shell would do when run in `directory`."""
    found: list[Danger] = []
    try:
        commands = commands_in(command, {**private(scratch), "PWD": str(directory)})
    except RecursionError:
        return TOO_DEEP
    for each in commands:
        found += dangers_of(each)
        if deletes_work(each, directory, scratch):
            found.append(DELETES)
    return max(found, key=lambda danger: danger.reaches_out, default=None)
