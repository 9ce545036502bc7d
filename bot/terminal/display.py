"""Messages on standard output and, on a real terminal, one live line of progress below them."""

import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bot.chat.texts.progress import headline
from core.loop.state import Loop
from core.messages import Message
from core.text import one_line, printable

if TYPE_CHECKING:
    from rich.status import Status


def show(message: Message) -> None:
    text = printable(message.text)
    if message.role in ("pause", "reply") and message.buttons:
        text += "\n" + "  ".join(f"[{button.command}]" for button in message.buttons)
    paths = [printable(file.origin or file.path) for file in message.files]
    print(text, *paths, sep="\n", end="\n\n", flush=True)
    for file in message.files:
        if file.origin:
            Path(file.path).unlink(missing_ok=True)


class LiveLine:
    """Shows a spinner with the running loop's progress, if the output is a terminal."""

    def __init__(self, chat: str) -> None:
        self._chat = chat
        self._shown = False

    @cached_property
    def _status(self) -> "Status":
        from rich.console import Console

        return Console(stderr=True).status("")

    def changed(self, loop: Loop) -> None:
        if loop.chat == self._chat and loop.state in ("running", "waiting"):
            self.busy_with(loop, "")
        elif loop.chat == self._chat and loop.state != "queued":
            self.close()

    def busy_with(self, loop: Loop, activity: str) -> None:
        if sys.stderr.isatty() and sys.stdout.isatty():
            from rich.text import Text

            self._status.update(Text(one_line(printable(f"{headline(loop)} {activity}"), 200), no_wrap=True))
            self._status.start()
            self._shown = True

    def close(self) -> None:
        if self._shown:
            self._status.stop()
            self._shown = False
