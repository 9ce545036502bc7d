"""From lines of input to messages. A secret is read whole and kept off the screen."""

import re
import select
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TextIO

_LOCAL_MODES = 3


PASTE_GAP = 0.1
_OPEN_PEM = re.compile(r"-----BEGIN [A-Z0-9 ]+-----\s*$")


class Echo:
    def __init__(self) -> None:
        self._hidden = False

    def hide(self, hidden: bool) -> None:
        if hidden == self._hidden:
            return
        self._hidden = hidden
        # Standard input may be no terminal, or one that has been closed.
        with suppress(termios.error):
            modes = termios.tcgetattr(sys.stdin)
            modes[_LOCAL_MODES] = modes[_LOCAL_MODES] & ~termios.ECHO | (0 if hidden else termios.ECHO)
            termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)


def messages(lines: TextIO, secret_is_due: Callable[[], bool]) -> Iterator[str]:
    """A PEM block is read to its END line. On a terminal, so is the rest of a paste that holds a secret."""
    text, in_pem = "", False
    for line in lines:
        text += line
        in_pem = bool(_OPEN_PEM.search(line)) or (in_pem and "-----END " not in line)
        is_secret = secret_is_due() or "-----END " in text
        if not (in_pem or (is_secret and _paste_goes_on(lines))):
            yield text
            text = ""
    yield text


def ask_unseen(prompt: str) -> str:
    (echo := Echo()).hide(True)
    try:
        print(prompt, end="", flush=True)
        return next(messages(sys.stdin, lambda: True))
    finally:
        echo.hide(False)
        print()


def _paste_goes_on(lines: TextIO) -> bool:
    return lines.isatty() and bool(select.select([lines], [], [], PASTE_GAP)[0])
