"""Step-by-step logs with times, on standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import suppress
from typing import Any

import structlog

from core.text import printable


class _Printer:
    def info(self, line: str) -> None:
        """A log on a full disk loses lines, and stops no work."""
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    warning = error = critical = exception = info


def configure_logs(tokens: Iterable[str], masked: Callable[[str], str] = str) -> None:
    hidden = [token for token in tokens if token]

    def render(_logger: object, level: str, event: MutableMapping[str, Any]) -> str:
        opening = f"{event.pop('timestamp')} {'' if level == 'info' else level.upper() + ' '}{event.pop('event')}"
        trace = event.pop("exception", "")
        line = " ".join([opening, *(f"{key}={value!r}" for key, value in event.items())]) + (trace and f"\n{trace}")
        for token in hidden:
            line = line.replace(token, "[hidden]")
        return printable(masked(line))

    structlog.configure(
        processors=[
            structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
            structlog.processors.format_exc_info,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Printer(),
    )
