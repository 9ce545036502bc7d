"""What a check's command line tells: the folder that it runs in, and what it is for."""

import re
import shlex

_IN_FOLDER = re.compile(r"cd ('[^']*'|[\w./@+-]+) && ")
_LINTER = re.compile(r"\b(?:\w*lint|ruff|flake8|mypy|pyright|tsc|type-?check|clippy|go vet)\b")
_TEST_RUNNER = re.compile(r"\b(?:(?:py|unit|c|vi)?test|make check|rspec|mocha|jest|ava)\b")


def in_folder(folder: str, command: str) -> str:
    # Without the dot, `cd` would take a folder's leading dash for an option.
    return f"cd {shlex.quote(f'./{folder}' if folder[0] == '-' else folder)} && {command}" if folder else command


def folder_of(command: str) -> str:
    """Empty for the root."""
    found = _IN_FOLDER.match(command)
    return found[1].strip("'").removeprefix("./").rstrip("/") if found else ""


def without_folder(command: str) -> str:
    found = _IN_FOLDER.match(command)
    return command[found.end() :] if found else command


def is_linter(command: str) -> bool:
    """Type checkers count too."""
    return _LINTER.search(without_folder(command)) is not None


def runs_tests(command: str) -> bool:
    return _TEST_RUNNER.search(without_folder(command)) is not None
