"""Changing some variables in a file of settings, and leaving the rest as its owner wrote it."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from bot.settings.loading import read_env_text
from core.errors import UserError


def saved_values(path: Path) -> dict[str, str]:
    """Lines that do not parse are passed over, so that a broken file can still be set up."""
    return {line.key: line.value for line in parse_stream(io.StringIO(_text_of(path))) if line.key and line.value}


def save_values(path: Path, values: Mapping[str, str]) -> None:
    _write(path, _with_values(_text_of(path), values))


def _text_of(path: Path) -> str:
    return read_env_text(path) if os.access(path, os.F_OK) else ""


def _with_values(text: str, values: Mapping[str, str]) -> str:
    """Each value takes the place of its old line, or goes at the end. All other lines stay as they are."""
    new = {name: "{}='{}'\n".format(name, re.sub(r"['\\]", r"\\\g<0>", value)) for name, value in values.items()}
    lines = []
    for line in parse_stream(io.StringIO(text, newline=None)):
        written = line.original.string
        if line.key and line.key in values:
            written = written[: -len(written.lstrip())] + new.pop(line.key, "")
        lines.append(written if written.endswith("\n") or not written else written + "\n")
    return "".join([*lines, *(line for name, line in new.items() if values[name])])


def _write(path: Path, text: str) -> None:
    """Through a new file, which is private from its first byte and replaces the old one only when whole."""
    target = path.resolve()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as private:
            draft = Path(private, "env")
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {path} ({error.strerror}): name another file with --env-file.") from None
