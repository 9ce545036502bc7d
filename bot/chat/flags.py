"""A task's flags: their names and values, and taking them out of its text or off a command line."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from bot.settings.values import AgentName, parse_duration
from core.errors import UserError
from core.loop.verdict import GRADES
from core.text import one_line

DASHES = r"(?:--|[—–]-?)"
"""Phones turn two hyphens into a long dash."""
COUNT_ANYWHERE = ("max-iterations", "completion-promise")
SWITCHES = ("no-deslop", "dry-run")

MAX_GOAL = 100_000
MAX_PARALLEL = 64
CRITICS = ("architect", "critic", "codex", "none")
DEFAULT = "default"

_CODE_OR_FLAG = re.compile(rf"`+|(?<!\S)(?:(?P<dashes>{DASHES})|-{{1,4}})(?P<name>\w[\w-]*)")
_BEFORE_VALUE = re.compile(rf"=|\s++(?!{DASHES}\w)(?=\S)")
# It cannot begin like a flag, or hold anything that a shell would run. Claude Code has names like `opus[1m]`.
_MODEL = re.compile(r"[a-z0-9][\w.:/@+~-]{0,199}(?<=[a-z0-9])(?:\[\w{1,9}\])?", re.ASCII | re.IGNORECASE)
_BARE_VALUE = re.compile(r"\S*")
_QUOTES = ('"“”„«»', "'‘’‚", "`")
# Only a quote that ends a word closes a value, so 'it's done' is one.
_CLOSING = {mark: re.compile(rf"(?<!\\)[{marks}][.,;]?(?!\S)") for marks in _QUOTES for mark in marks}


@dataclass(frozen=True)
class Flags:
    """The flags that were given with a task. None means that the flag was not given."""

    mode: str | None = None
    max_iterations: int | None = None
    """0 means no limit."""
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
    proof: str | None = None
    model: str | None = None
    """`default` means the agent's own."""
    parallel: int | None = None


@dataclass(frozen=True)
class _ValueParser:
    """What a flag's value must be, in words and as a parser."""

    wanted: str
    read: Callable[[str], object]
    """Parses the text, or gives None for a bad value."""


def _whole_number(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})[.,;]?", text)
    return int(match[1]) if match else None


def _width(text: str) -> int | None:
    number = _whole_number(text)
    return number if number and number <= MAX_PARALLEL else None


def _dollars(text: str) -> float | None:
    match = re.fullmatch(r"\$?([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+)\$?", text)
    return (float(match[1]) or None) if match else None


def _seconds(text: str) -> float | None:
    try:
        return parse_duration(text)
    except UserError:
        return None


def _model(text: str) -> str | None:
    return DEFAULT if text.lower() == DEFAULT else text if _MODEL.fullmatch(text) else None


def _one_of(*names: str) -> _ValueParser:
    wanted = f"{', '.join(names[:-1])} or {names[-1]}"
    return _ValueParser(wanted, lambda text: text.lower() if text.lower() in names else None)


VALUES = {
    "mode": _one_of("sprint", "repeat", "prd", "guarded"),
    "max-iterations": _ValueParser("a whole number, such as 20, or 0 for no limit", _whole_number),
    "completion-promise": _ValueParser('a text that is not empty, such as "ALL TESTS PASS"', str),
    "check": _ValueParser('a command, such as "make test"', str),
    "budget": _ValueParser("US dollars above zero, such as 5 or 0.50", _dollars),
    "timeout": _ValueParser("a duration above zero, such as 90s, 30m or 1h30m", _seconds),
    "agent": _one_of("auto", *get_args(AgentName)),
    "model": _ValueParser("a model's name in letters, digits and . : / @ - _, such as opus or openai:gpt-5.5", _model),
    "critic": _one_of(*CRITICS),
    "quality": _one_of("prototype", "production", "library"),
    "proof": _one_of(*GRADES),
    "parallel": _ValueParser(f"a number of steps from 1 to {MAX_PARALLEL}, such as 4", _width),
}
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
    text = (text or "").strip()
    value = VALUES[name].read(text) if text else None
    if value is None:
        given = f', not "{one_line(text, 40)}"' if text else ""
        raise UserError(f"--{name} needs {VALUES[name].wanted}{given}. If it is part of the task, put it in backticks.")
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
    """Whether that many edits turn one into the other. An edit adds, drops or changes a letter, or swaps two."""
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


@dataclass(frozen=True)
class _FlagMention:
    """Text that reads as a flag. Whether it is one depends on where it stands."""

    start: int
    end: int
    name: str
    value: str | None = None
    fault: UserError | None = None


def split_goal(text: str) -> tuple[str, Flags]:
    mentions = list(_mentions(text))
    at_edges = _at_edges(text, mentions)
    counted = [mention for mention in mentions if mention.name in COUNT_ANYWHERE or mention in at_edges]
    flags = Flags()
    for mention in counted:
        if mention.fault:
            raise mention.fault
        flags = with_flag(flags, mention.name, mention.value)
    goal = _without(text, counted)
    if len(goal) > MAX_GOAL:
        raise UserError(f"The task has {len(goal):,} characters and the limit is {MAX_GOAL:,}: send it as a file.")
    return goal, flags


def is_only_flags(text: str) -> bool:
    return not _without(text, list(_mentions(text)))


def _mentions(text: str) -> Iterator[_FlagMention]:
    code_ends = _code_ends(text)
    position = 0
    while match := _CODE_OR_FLAG.search(text, position):
        position = code_ends.get(match.start(), match.end())
        if match["name"] and (mention := _mention(text, match)):
            position = mention.end
            yield mention


def _code_ends(text: str) -> dict[int, int]:
    """For each run of backticks, by its start: the end of the next run of the same length."""
    ends: dict[int, int] = {}
    latest: dict[str, int] = {}
    for run in re.finditer("`+", text):
        if run[0] in latest:
            ends[latest[run[0]]] = run.end()
        latest[run[0]] = run.start()
    return ends


def _mention(text: str, match: re.Match[str]) -> _FlagMention | None:
    name = match["name"].lower()
    start, end = match.span()
    if name not in NAMES or not match["dashes"]:
        meant = near_miss(match[0], COUNT_ANYWHERE)
        return _FlagMention(start, end, meant, fault=misspelt(match[0], meant)) if meant else None
    gap = _BEFORE_VALUE.match(text, end)
    if gap and (name in VALUES or gap[0] == "="):
        return _with_value(text, start, name, gap.end())
    return _FlagMention(start, end, name)


def _with_value(text: str, start: int, name: str, value_start: int) -> _FlagMention:
    quote = text[value_start : value_start + 1]
    if quote not in _CLOSING:
        bare = _BARE_VALUE.match(text, value_start)
        assert bare
        return _FlagMention(start, bare.end(), name, bare[0])
    if closing := _CLOSING[quote].search(text, value_start + 1):
        value = text[value_start + 1 : closing.start()]
        return _FlagMention(start, closing.end(), name, value.replace("\\" + quote, quote))
    fault = UserError(f"The quote after --{name} is unclosed: end the value with a matching quote and a space.")
    return _FlagMention(start, len(text), name, fault=fault)


def _at_edges(text: str, mentions: Sequence[_FlagMention]) -> set[_FlagMention]:
    """The mentions with nothing but other flags between them and the start or the end."""
    found = set()
    position = 0
    for mention in mentions:
        if text[position : mention.start].strip():
            break
        found.add(mention)
        position = mention.end
    position = len(text)
    for mention in reversed(mentions):
        if text[mention.end : position].strip():
            break
        found.add(mention)
        position = mention.start
    return found


def _without(text: str, mentions: Sequence[_FlagMention]) -> str:
    """The text less the flags. Of the white space around each, the side with more line breaks stays."""
    starts = [0, *(mention.end for mention in mentions)]
    ends = [*(mention.start for mention in mentions), len(text)]
    kept: list[str] = []
    before = ""
    for piece in (text[start:end] for start, end in zip(starts, ends, strict=True)):
        after = piece[: len(piece) - len(piece.lstrip())]
        before = after if after.count("\n") > before.count("\n") else before
        if words := piece.strip():
            kept += [before, words]
            before = piece[len(piece.rstrip()) :]
    return "".join(kept[1:])
