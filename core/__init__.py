"""The loop: its machine, the engine that hosts it, and all that a job needs."""

from core.compat import install_finder

install_finder()
