"""Step-by-step logs with times: on standard error as text or JSON, and as JSON in a file."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import structlog

from core.secrets import mask_credentials
from core.text import printable
from storage.log_file import LogFile

LogFormat = Literal["text", "json"]


class _StderrLogger:
    """Writes log lines to standard error. On a full disk it loses them, and stops no work."""

    def info(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    warning = error = critical = exception = info


def configure_logs(
    tokens: Iterable[str], masked: Callable[[str], str] = str, *, form: LogFormat = "text", file: LogFile | None = None
) -> None:
    credentials = list(tokens)

    def safe(value: object) -> str:
        return printable(masked(mask_credentials(str(value), credentials)))

    def render(_logger: object, level: str, event: Mapping[str, Any]) -> str:
        now = datetime.now().astimezone()
        # Value by value, since masking the finished line could break its JSON.
        fields = {key: value if isinstance(value, int | float | None) else safe(value) for key, value in event.items()}
        line = json.dumps({"time": now.isoformat(timespec="milliseconds"), "level": level, **fields})
        if file:
            file.append(line)
        return line if form == "json" else _as_text(now, level, fields)

    structlog.configure(
        processors=[structlog.processors.format_exc_info, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _StderrLogger(),
    )


def _as_text(now: datetime, level: str, fields: dict[str, Any]) -> str:
    label = "" if level == "info" else f"{level.upper()} "
    opening = f"{now:%Y-%m-%d %H:%M:%S} {label}{fields.pop('event')}"
    trace = fields.pop("exception", "")
    line = " ".join([opening, *(f"{key}={value!r}" for key, value in fields.items())])
    return f"{line}\n{trace}" if trace else line
