"""Taking the flags out of a task's text, and leaving the rest exactly as it was written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.chat.flags import COUNT_ANYWHERE, DASHES, NAMES, VALUES, Flags, misspelt, near_miss, with_flag
from core.errors import UserError

MAX_GOAL = 100_000

_CODE_OR_FLAG = re.compile(rf"`+|(?<!\S)(?:(?P<dashes>{DASHES})|-{{1,4}})(?P<name>\w[\w-]*)")
_BEFORE_VALUE = re.compile(rf"=|\s++(?!{DASHES}\w)(?=\S)")
_BARE_VALUE = re.compile(r"\S*")
_QUOTES = ('"“”„«»', "'‘’‚", "`")
# Only a quote that ends a word closes a value, so 'it's done' is one.
_CLOSING = {mark: re.compile(rf"(?<!\\)[{marks}][.,;]?(?!\S)") for marks in _QUOTES for mark in marks}


@dataclass(frozen=True)
class _Mention:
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


def _mentions(text: str) -> Iterator[_Mention]:
    code_ends, position = _code_ends(text), 0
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


def _mention(text: str, match: re.Match[str]) -> _Mention | None:
    name, (start, end) = match["name"].lower(), match.span()
    if name not in NAMES or not match["dashes"]:
        meant = near_miss(match[0], COUNT_ANYWHERE)
        return _Mention(start, end, meant, fault=misspelt(match[0], meant)) if meant else None
    gap = _BEFORE_VALUE.match(text, end)
    if gap and (name in VALUES or gap[0] == "="):
        return _with_value(text, start, name, gap.end())
    return _Mention(start, end, name)


def _with_value(text: str, start: int, name: str, value_start: int) -> _Mention:
    quote = text[value_start : value_start + 1]
    if quote not in _CLOSING:
        bare = _BARE_VALUE.match(text, value_start)
        assert bare
        return _Mention(start, bare.end(), name, bare[0])
    if closing := _CLOSING[quote].search(text, value_start + 1):
        value = text[value_start + 1 : closing.start()]
        return _Mention(start, closing.end(), name, value.replace("\\" + quote, quote))
    fault = UserError(f"The quote after --{name} is unclosed: end the value with a matching quote and a space.")
    return _Mention(start, len(text), name, fault=fault)


def _at_edges(text: str, mentions: Sequence[_Mention]) -> set[_Mention]:
    """Those with nothing but other flags between them and the start or the end."""
    found, position = set(), 0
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


def _without(text: str, mentions: Sequence[_Mention]) -> str:
    """A flag leaves with the white space on one side of it; the side with more line breaks stays."""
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
