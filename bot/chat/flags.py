"""The flags of a task: their names and values, the same in a chat and on the command line."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from bot.durations import parse_duration
from bot.settings.values import AgentName
from core.errors import UserError
from core.text import one_line

DASHES = r"(?:--|[—–]-?)"
"""Phones turn two hyphens into a long dash."""
COUNT_ANYWHERE = ("max-iterations", "completion-promise")


@dataclass(frozen=True)
class Flags:
    mode: str | None = None
    max_iterations: int | None = None
    """0 is no limit."""
    completion_promise: str | None = None
    checks: tuple[str, ...] = ()
    budget: float | None = None
    """US dollars."""
    timeout: float | None = None
    """Seconds."""
    agent: str | None = None
    critic: str | None = None
    no_deslop: bool = False
    quality: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class _Value:
    wanted: str
    read: Callable[[str], object]
    """Gives None for a bad value."""


def _whole_number(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})[.,;]?", text)
    return int(match[1]) if match else None


def _dollars(text: str) -> float | None:
    match = re.fullmatch(r"\$?([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+)\$?", text)
    return (float(match[1]) or None) if match else None


def _seconds(text: str) -> float | None:
    try:
        return parse_duration(text)
    except UserError:
        return None


def _one_of(*names: str) -> _Value:
    return _Value(
        f"{', '.join(names[:-1])} or {names[-1]}", lambda text: text.lower() if text.lower() in names else None
    )


VALUES = {
    "mode": _one_of("sprint", "repeat", "prd", "guarded"),
    "max-iterations": _Value("a whole number, such as 20, or 0 for no limit", _whole_number),
    "completion-promise": _Value('a text that is not empty, such as "ALL TESTS PASS"', str),
    "check": _Value('a command, such as "make test"', str),
    "budget": _Value("US dollars above zero, such as 5 or 0.50", _dollars),
    "timeout": _Value("a duration above zero, such as 90s, 30m or 1h30m", _seconds),
    "agent": _one_of("auto", *get_args(AgentName)),
    "critic": _one_of("architect", "critic", "codex", "none"),
    "quality": _one_of("prototype", "production", "library"),
}
SWITCHES = ("no-deslop", "dry-run")
NAMES = (*VALUES, *SWITCHES)


def with_flag(flags: Flags, name: str, text: str | None) -> Flags:
    """`flags` with one more. Checks add up; of any other flag the last one counts."""
    value: Any = _read(name, text)
    if name == "check":
        return replace(flags, checks=(*flags.checks, value))
    return replace(flags, **{name.replace("-", "_"): value})


def _read(name: str, text: str | None) -> object:
    if name in SWITCHES:
        if text is not None:
            raise UserError(f"--{name} takes no value: write it alone.")
        return True
    kind, text = VALUES[name], (text or "").strip()
    value = kind.read(text) if text else None
    if value is None:
        given = f', not "{one_line(text, 40)}"' if text else ""
        raise UserError(f"--{name} needs {kind.wanted}{given}. If it is part of the task, put it in backticks.")
    return value


def with_arguments(flags: Flags, arguments: Sequence[str]) -> Flags:
    """`flags` with those of a command line, which the shell has already split and unquoted."""
    words = list(reversed(arguments))
    while words:
        word = words.pop()
        written, equals, attached = word.partition("=")
        name = re.sub(f"^{DASHES}", "", written).lower()
        if name not in NAMES or not re.match(DASHES, written):
            raise _not_a_flag(written)
        text = attached if equals else None
        if text is None and name in VALUES and words and not re.match(rf"{DASHES}\w", words[-1]):
            text = words.pop()
        # A shell takes off straight quotes only.
        flags = with_flag(flags, name, text and re.sub(r"^[“‘](.*)[”’]$", r"\1", text))
    return flags


def _not_a_flag(word: str) -> UserError:
    if not word.startswith(("-", "—", "–")):
        return UserError(f'"{one_line(word, 40)}" is not a flag: put the whole task in one pair of quotes.')
    if meant := near_miss(word, NAMES):
        return misspelt(word, meant)
    return UserError(f"There is no flag {one_line(word, 40)}: use {', '.join('--' + name for name in NAMES)}.")


def misspelt(word: str, meant: str) -> UserError:
    return UserError(f"There is no flag {word}: write --{meant}, or put it in backticks if it is part of the task.")


def near_miss(word: str, names: Sequence[str]) -> str | None:
    """The name whose flag is within two edits of `word`."""
    typed = re.sub(f"^{DASHES}", "--", word).lower()
    return next((name for name in names if _within(2, typed, f"--{name}")), None)


def _within(edits: int, one: str, other: str) -> bool:
    """An edit adds, drops or changes a letter, or swaps two neighbours."""
    if abs(len(one) - len(other)) > edits:
        return False
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    if not (one and other) or not edits:
        return max(len(one), len(other)) <= edits
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return any(_within(edits - 1, *rest) for rest in rests)
