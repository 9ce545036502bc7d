"""Any program as an agent: the prompt on standard input, the answer on standard output."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.agents.protocol import AgentCrashed, Observer, Turn
from core.text import tail

QUOTED_ERROR = 2000


class CommandAgent:
    answers_in_text = True
    asks_permission = False

    def __init__(
        self, command: str, variables: Mapping[str, str], *, sees_pictures: bool = False, takes_all_turns: bool = False
    ) -> None:
        self._command = with_home(command)
        self.readable: Sequence[Path] = files_named_in(self._command)
        self._variables, self.sees_pictures = variables, sees_pictures
        self.takes_all_turns = takes_all_turns

    async def run(self, turn: Turn, observe: Observer) -> str:
        variables = {"RALPH_TURN": turn.kind, "RALPH_STEP": str(turn.step), "RALPH_ITERATION": str(turn.iteration)}
        finished = await turn.shell.run(self._command, stdin=turn.prompt.encode(), env={**self._variables, **variables})
        if finished.exit_code:
            said = tail(finished.stderr.strip() or finished.stdout.strip(), QUOTED_ERROR)
            raise AgentCrashed(f"The agent exited with code {finished.exit_code}" + (f":\n{said}" if said else "."))
        return finished.stdout


def files_named_in(command: str) -> list[Path]:
    """The operator's own script may lie anywhere, also in the hidden home."""
    words = ["".join(parts) for parts in re.findall(r""""(/[^"]*)"|'(/[^']*)'|(?<![^\s=])(/[^\s;|&)]+)""", command)]
    return [Path(word) for word in words if os.path.isfile(word) and not word.startswith(("/dev/", "/proc/"))]  # noqa: PTH113


def with_home(command: str) -> str:
    """Inside the sandbox the home is another folder, so a program that is named by way of it would be missing."""

    def spelt_out(match: re.Match[str]) -> str:
        path = Path.home() / match[1]
        return str(path) if path.is_file() else match[0]

    return re.sub(r"(?:(?<!\S)~|\$HOME|\$\{HOME\})/([\w./-]+)", spelt_out, command)
