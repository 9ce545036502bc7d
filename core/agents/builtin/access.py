"""Calling `sandboxed.py` through a shell, so that no path or address of the model's is opened by the bot itself."""

import base64
import json
import sys
from importlib.resources import files
from pathlib import Path

from pydantic_ai.exceptions import ToolFailed

from core.agents.builtin.sandboxed import MAX_BYTES
from core.sandbox.shell import Shell
from core.text import printable, tail

TIMEOUT_SECONDS = 90
# The bot's own Python may lie in a folder that the sandbox hides.
_ANY_PYTHON = 'if [ -x "$0" ]; then exec "$0" "$@"; else exec python3 "$@"; fi'


async def through(shell: Shell, operation: str, **arguments: object) -> bytes:
    source = files(__package__).joinpath("sandboxed.py").read_text(encoding="utf-8")
    python = str(Path(sys.executable).resolve())
    finished = await shell.run(
        ["sh", "-c", _ANY_PYTHON, python, "-I", "-S", "-c", source, operation],
        stdin=json.dumps(arguments).encode(),
        timeout=TIMEOUT_SECONDS,
        limit=2 * MAX_BYTES,
    )
    if finished.timed_out:
        raise ToolFailed(f"No answer within {TIMEOUT_SECONDS} seconds.")
    if finished.exit_code:
        raise ToolFailed(printable(tail(finished.stderr.strip(), 1000)) or f"Exit code {finished.exit_code}.")
    return base64.b64decode(finished.stdout)
