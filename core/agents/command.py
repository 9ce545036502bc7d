"""Any program as an agent: the prompt on standard input, the answer on standard output."""

from core.agents.protocol import AgentCrashed, Observer, Turn
from core.text import tail

QUOTED_ERROR = 2000


class CommandAgent:
    answers_in_text = True

    def __init__(self, command: str) -> None:
        self._command = command

    async def run(self, turn: Turn, observe: Observer) -> str:
        variables = {"RALPH_TURN": turn.kind, "RALPH_STEP": str(turn.step), "RALPH_ITERATION": str(turn.iteration)}
        finished = await turn.shell.run(self._command, stdin=turn.prompt.encode(), env=variables)
        if finished.exit_code:
            said = tail(finished.stderr.strip() or finished.stdout.strip(), QUOTED_ERROR)
            raise AgentCrashed(f"The agent exited with code {finished.exit_code}" + (f":\n{said}" if said else "."))
        return finished.stdout
