"""Step-by-step logs with times, on standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import structlog

from core.text import printable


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
        # Looked up at each line, since the live display swaps the stream.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
