"""A hook that puts each command to `permit`, for programs whose stream has no way to ask.

The hook runs inside our sandbox, so question and answer pass as files in the scratch folder.
"""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from core.agents.protocol import Turn
from core.files import read_inside, remove_inside, write_inside
from core.json_paths import parse_object, text_at
from core.tasks import in_background

FOLDER = "questions"
MAX_FILE_BYTES = 4_000_000
POLL_INTERVAL = 0.05

# Only exit code 2 stops the command, so every failure must end in that, and before the program's own timeout.
_SCRIPT = b"""
cd "${0%/*}" && name=$(mktemp XXXXXXXX) && cat >"$name" && echo "$name" >>queue || {
    echo "Refused: the guard cannot be asked." >&2; exit 2
}
looks=0
until [ -e "$name.answer" ]; do
    [ $((looks += 1)) -gt 400 ] && { echo "Refused: the guard did not answer." >&2; exit 2; }
    sleep 0.05
done
[ -s "$name.answer" ] || exit 0
cat "$name.answer" >&2
exit 2
"""
_SHELL = b"""#!/bin/sh
for command; do :; done
printf %s "$command" | /bin/sh "${0%/*}/ask.sh" || exit 2
exec "$(command -v bash || echo /bin/sh)" "$@"
"""


@asynccontextmanager
async def asking_hook(turn: Turn) -> AsyncIterator[str]:
    """The line of shell for a program to run before each command, with the tool call as JSON on standard input."""
    async with _answering(turn, lambda call: text_at(parse_object(call), "tool_input", "command")) as script:
        yield f"/bin/sh {shlex.quote(str(script))} || exit 2"


@asynccontextmanager
async def asking_shell(turn: Turn) -> AsyncIterator[Path]:
    """A `bash` that asks first, for a program that has no hooks but lets its shell be chosen."""
    async with _answering(turn, str) as script:
        write_inside(turn.shell.scratch, f"{FOLDER}/bash", _SHELL)
        shell = script.with_name("bash")
        shell.chmod(0o700)
        yield shell


@asynccontextmanager
async def _answering(turn: Turn, read: Callable[[str], str]) -> AsyncIterator[Path]:
    scratch = turn.shell.scratch
    remove_inside(scratch, FOLDER)
    write_inside(scratch, f"{FOLDER}/ask.sh", _SCRIPT)
    try:
        async with in_background(_keep_answering(turn, read)):
            yield scratch / FOLDER / "ask.sh"
    finally:
        remove_inside(scratch, FOLDER)


async def _keep_answering(turn: Turn, read: Callable[[str], str]) -> None:
    scratch = turn.shell.scratch
    answered = 0
    while True:
        await asyncio.sleep(POLL_INTERVAL)
        queue = read_inside(scratch, f"{FOLDER}/queue", MAX_FILE_BYTES) or b""
        for name in re.findall(r"(?m)^([a-zA-Z0-9]{8})\n", queue.decode(errors="replace"))[answered:]:
            question = read_inside(scratch, f"{FOLDER}/{name}", MAX_FILE_BYTES) or b""
            command = read(question.decode(errors="replace"))
            refusal = await turn.permit(command) if command else "Refused: the guard cannot read this command."
            write_inside(scratch, f"{FOLDER}/{name}.answer", refusal.encode(errors="replace"))
            answered += 1
            await asyncio.sleep(0)
