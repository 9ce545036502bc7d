"""Keeping what is typed off the screen."""

import sys
import termios
from contextlib import suppress

_LOCAL_MODES = 3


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
