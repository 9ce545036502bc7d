"""An action that is a command of the operator's. What the agent wrote reaches it only on standard input."""

import json
from dataclasses import dataclass

from core.actions.declared import Command
from core.actions.deed import Args, Assessment, Done, InDoubt, Scene
from core.errors import UserError
from core.hiding import hidden, secrets_among
from core.text import duration, tail
from core.workspace.shell import Shell

OUTPUT_BYTES, ERROR_LENGTH = 20_000, 1000


@dataclass(frozen=True)
class CommandDeed:
    name: str
    declared: Command
    shell: Shell

    @property
    def description(self) -> str:
        return self.declared.description

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        return Assessment(self.declared.safe)

    async def perform(self, args: Args, scene: Scene) -> Done:
        declared, stdin = self.declared, json.dumps(args, ensure_ascii=False).encode(errors="replace") + b"\n"
        ran = await self.shell.run(
            declared.command, stdin=stdin, env=declared.env, timeout=declared.timeout, limit=OUTPUT_BYTES
        )
        if ran.timed_out:
            raise InDoubt(f"Its command was still running after {duration(declared.timeout)}, and was ended.")
        secrets = secrets_among(self.shell.env, declared.env)
        stdout, stderr = hidden(ran.stdout, secrets).strip(), hidden(ran.stderr, secrets).strip()
        if ran.exit_code:
            last_words = tail(stderr or stdout, ERROR_LENGTH) or "it printed nothing"
            raise UserError(f"Its command exited with {ran.exit_code}: {last_words}")
        return Done(stdout or "It printed nothing.")
