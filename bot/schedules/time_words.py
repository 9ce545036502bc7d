"""Finds the English words of a time in a text, and refuses those that it would have to leave in the task.

A time is a run of pieces in any order, such as a day, a time of day and a part of the day. This module only tells them
from the task, which no library does reliably. `single_times` and `timing` say what they mean.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

from bot.settings.zones import zone_named
from core.errors import UserError
from core.text import lazy_pattern, one_line

Kind = Literal["interval", "span", "period", "date", "monthday", "weekdays", "clock", "part"]

MAX_WORDS_LENGTH = 200
HOURS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
ORDINALS = ("first", "second", "third", "fourth", "fifth")
MINUTES = {"quarter": 15, "half": 30, "five": 5, "ten": 10, "fifteen": 15, "twenty": 20, "thirty": 30}
MINUTES |= {"twenty five": 25, "forty five": 45}

DAY_NAME = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?)\b"
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|(?:octo|novem|decem)ber|oct|nov|dec)\b"
)
_HOUR_WORD = rf"(?:{'|'.join(HOURS)})"
_MINUTE_WORD = f"(?:{'|'.join(reversed(MINUTES))})".replace(" ", r"[-\s]")
_TENS = r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_NUMBER_WORD = rf"(?:{_TENS}(?:[-\s]{_HOUR_WORD})?|(?:thir|four|fif|six|seven|eigh|nine)teen|{_HOUR_WORD})"
_LONG_UNIT = r"(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|w(?:ee)?k|fortnight|month|year)s?"
_AMOUNT = (
    rf"(?:[0-9]{{1,9}}(?:\.[0-9]{{1,9}})?\s*+(?:{_LONG_UNIT}|[smhdw])"
    rf"|(?:(?:{_NUMBER_WORD}|[0-9]{{1,3}})(?: and a half)?|an?|a couple(?: of)?) {_LONG_UNIT}"
    r"|(?:(?:a )?half(?: an)?|(?:a )?quarter(?: of an)?)[-\s]hour)(?![a-z])"
)
_LENGTH = rf"{_AMOUNT}(?:(?: and |,?\s*+(?!an? )){_AMOUNT}){{0,3}}(?: and a half)?"
_EVERY = r"(?:every|each)"
_PART = r"(?:morning|afternoon|evening|night)"
_HOUR = rf"(?:[0-9]{{1,2}}|{_HOUR_WORD}(?:[-\s]{_MINUTE_WORD})?)"
_AT = r"(?:at (?:around |about )?|around |@\s*+)"
_DIGITAL = r"[0-9]{1,2}(?::[0-9]{2}:[0-9]{2}|[:.][0-9]{2})"
_CLOCK = (
    rf"(?:(?:12 )?(?:noon|midday|midnight)|(?:{_DIGITAL}|{_HOUR})\s*+(?:[ap]\.?m\.?|o['’]?clock)|{_DIGITAL}"
    rf"|(?:a )?{_MINUTE_WORD} (?:past|to) (?:[0-9]{{1,2}}|{_HOUR_WORD})(?:\s*+[ap]\.?m\.?)?)"
)
_NTH = rf"(?:[0-9]{{1,2}}(?:st|nd|rd|th)|{'|'.join(ORDINALS)})"
_DAY_NUMBER = rf"(?:{_NTH}|[0-9]{{1,2}})"
_IN_MONTH = rf"(?:(?:{_NTH}|last)(?: day| {DAY_NAME})?|end|start|beginning)"
_DAY_LIST = rf"{DAY_NAME}(?:(?:,? and |,\s*+|-| to | through ){DAY_NAME}){{0,6}}"
# `\A` marks what is a time only as a text's first words. Further on, it is more likely the task's.
_PIECES: dict[Kind, str] = {
    "interval": rf"{_EVERY} (?:{_LENGTH}|second(?! (?:{DAY_NAME}|{_LONG_UNIT}|of)\b)|minute|hour|fortnight)|hourly",
    "span": rf"(?:in|after) (?:about |around )?{_LENGTH}(?:['’]? time| from now)?|{_LENGTH} from now",
    "period": rf"(?:{_EVERY}|once a) (?:week|month|year)|weekly|monthly|yearly|annually",
    "date": (
        r"(?:the )?day after tomorrow|(?:later )?today|tomm?orr?ow|tmrw?|yesterday|next (?:week|month|year)"
        rf"|(?:on |{_EVERY} )?(?:(?:(?:the )?{_DAY_NUMBER}\.?(?: of)? {MONTH}|{MONTH}\.? (?:the )?{_DAY_NUMBER})"
        r"(?:,? 20[0-9]{2})?|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}[./][0-9]{1,2}[./](?:20)?[0-9]{2})"
        r"|on [0-9]{1,2}/[0-9]{1,2}"
    ),
    "monthday": (
        rf"(?:(?:on|at|{_EVERY}) )?(?:the )?{_IN_MONTH} (?:of|in) (?:(?:{_EVERY}|the|this|next) )?month"
        rf"|(?:on |\A|(?<=day\s))the {_NTH}|on the last day|on the (?:{_NTH}|last) {DAY_NAME}"
    ),
    "weekdays": (
        rf"(?:{_EVERY} |on )?(?:daily|everyday)|once a day|(?:{_EVERY} |on |\A)(?:week|work|working |business )?day"
        rf"|(?:{_EVERY} |on |(?:on|at) the |this |\A)weekend|(?:{_EVERY} |on |at )?(?:weekdays|workdays|weekends)"
        rf"|(?:{_EVERY} |on |(?:on )?(?:this coming|this|next) |from |\A|(?!sun\b)){_DAY_LIST}"
    ),
    "clock": rf"(?:(?:{_AT}|about |by )?{_CLOCK}|{_AT}{_HOUR})(?: sharp)?",
    "part": rf"(?:in the|this|{_EVERY}) {_PART}s?|at night|tonight|\Anightly",
}
_END = r"(?=[:,](?![0-9])|[.!?;]+(?!\S)|(?!\S)|(?<=-[0-9]{2})T[0-9])"
# A bare part of the day counts only straight after a day: "daily 9am morning briefing" keeps its briefing.
_BARE_PART = rf"{_PART}s?"
_ADJECTIVES = ("hourly", "daily", "weekly", "monthly", "yearly", "everyday")
_DAY_KINDS = frozenset({"interval", "span", "date", "monthday", "weekdays"})

_TIME_NOUN = (
    rf"(?:{_CLOCK}|{_LENGTH}|[0-9]{{1,2}}(?:st|nd|rd|th|[./][0-9./]++)|{DAY_NAME}|{MONTH}|{_LONG_UNIT}|{_PART}s?"
    r"|[a-z]{2,9}days?|weekends?|tomorrow|tonight|quarter|christmas|easter|arvo|[a-z]{3,9}time|dawn|dusk|sun(?:rise|set)"
    r"|(?:business|office|opening|work(?:ing)?) hours|spring|summer|autumn|winter|[0-9]{1,4} times)(?![\w'’])"
)
_FILLER = rf"(?:the|an?|at|on|in|of|and|or|to|not|next|this|last|other|few|{_EVERY}|[0-9]{{1,4}}|{_NTH})"
_LINK = (
    r"(?:but|not|only|until|till?|through|starting|beginning|ending|from|before|after|between|around|during|over|by"
    rf"|and|or|at|on|in|of|next|early|late|{_EVERY})"
)
_MORE = rf"(?: (?:{_FILLER} ){{0,3}}{_TIME_NOUN}){{0,4}}"
_LINKED = (
    rf"(?:{_LINK} (?:{_FILLER} ){{0,3}}{_TIME_NOUN}{_MORE}"
    r"|(?:before|after|at|around|during) (?:breakfast|lunch|dinner|supper|tea|work|school|bed)\b)"
)
_UNREAD = (
    rf"{_LINKED}|for (?:the next )?(?:{_LENGTH}|[0-9]++ times)|(?:except|excluding|unless|until|till) \S++{_MORE}"
    rf"|(?:and|or|at|to|-)\s*+(?:at )?(?:{_CLOCK}|[0-9]++)\b|{_EVERY} (?:other|few|now and then|so often)\b{_MORE}"
    r"|(?:between|from) [0-9]{1,2}(?: (?:and|to|till|until) |\s*+[-–]\s*+)[0-9]\S*+"
    r"|(?:-?ish|or so|or later|at the (?:latest|earliest)|onwards?|twice|(?:fortnight|bi-?week)ly|sometime|soon"
    r"|first thing|o['’]?clock|(?:local|my|our|your|their) time)(?![\w'’-])|\*(?!\S)"
    r"|(?:utc|gmt|[ecmp][sd]t|[ce]es?t|bst|jst|ae[sd]t|(?-i:[ECMP]T|IST))\b\S*+"
)


@cache
def pattern(source: str) -> re.Pattern[str]:
    """A pattern for any letter case, with any white space where the source has a space."""
    return lazy_pattern(source.replace(" ", r"\s++"), re.IGNORECASE)


_GAP = re.compile(r",?\s++|(?<=[0-9])T", re.IGNORECASE)
_SEPARATOR = re.compile(r":\s*+|\s++[-–—:](?!\S)\s*+")
_WORD_BUT_NO_PRICE = pattern(r"(?<=\s)(?![0-9]++\.[0-9]++(?!\s?[ap]\.?m|\.[0-9]))\S")
_PUNCTUATION = re.compile(r"[,.;!?]*+\s*+")
_MAYBE_THE_HOUR = pattern(
    rf"(?:[0-9]{{1,2}}|[01][0-9][03]0|{_NUMBER_WORD})(?:-?ish)?(?![\w-])|(?:at|around) \S++|half [0-9]\S*+"
    r"|(?:(?:lunch|dinner|tea|bed)\s?time|eod|(?:end|close) of (?:the )?(?:day|business))(?![\w-])"
)
_MAYBE_THE_MINUTES = pattern(rf"(?:[0-5][0-9]|oh|{_TENS})(?![\w-])")
_MAYBE_THE_PART = pattern(r"in the \w++|(?:afternoon|evening|night)s?(?![\w-])|p\.?\s?m\b\S*+")
_LATE_PART = pattern(r"in the (?:afternoon|evening)|at night")
_ZONE = re.compile(r"(?:in\s++)?(?:(?P<city>\w++(?:\s\w++)??)\s++time\b|(?P<path>\w++/\w++))", re.IGNORECASE)
_UNFINISHED = (
    rf"\b(?:{_LINKED}|{_LENGTH} (?:before|after)|a (?:week|fortnight)|first thing"
    r"|before|after|until|till|except|between|and|or|of|for|by|to|from"
    rf"|(?:{_EVERY} )?(?:other|last|next|{_NTH})|{_EVERY}|early|late|twice)\Z"
)
_SURE_START = pattern(rf"(?:at|on|in|{_EVERY}|this|next|today|tomorrow|tonight)\b")
_NOTHING_MORE = pattern(r"(?:[\s,]*+please)?[\s.!?]*+\Z")
_BARE_HOUR = pattern(_AT + _HOUR)
_BARE_LENGTH = rf"(?:for )?(?P<length>{_LENGTH})(?! from now){_END}"


@dataclass(frozen=True)
class Phrase:
    """The words of one time: as they were written, and each piece of them in lower case."""

    words: str
    pieces: Mapping[Kind, str]

    def __getitem__(self, kind: Kind) -> str:
        return self.pieces.get(kind, "")


@dataclass(frozen=True)
class _Run:
    """A phrase and its place in a text."""

    phrase: Phrase
    start: int
    end: int


def phrase_of(words: str) -> Phrase | None:
    """The phrase, if the words are a time and nothing else."""
    run = _run_at(words, 0)
    return run.phrase if run and _NOTHING_MORE.match(words, run.end) else None


def time_in(words: str) -> Phrase | None:
    """As `phrase_of`, with a bare length of time taken for a delay."""
    return phrase_of(as_delay(words))


def as_delay(text: str) -> str:
    """The text with "in" before a bare length of time, such as "10m", that begins it."""
    return f"in {text[found.start('length') :]}" if (found := pattern(_BARE_LENGTH).match(text)) else text


def split_leading(text: str) -> tuple[Phrase, str] | None:
    """The time that begins the text, and the rest. After a colon or a dash, the rest is never looked into."""
    if not (run := _run_at(text, 0)):
        return None
    if separator := _SEPARATOR.match(text, run.end):
        return run.phrase, text[separator.end() :]
    rest = _after(text, run)
    return _with_closing_time(run.phrase, rest)


def split_inner(text: str) -> tuple[Phrase, str] | None:
    """The one time that stands in the text or ends it, and the text without it."""
    runs = [run for run in _runs(text) if _is_sure(text, run)]
    if not runs:
        return None
    if runs[1:]:
        raise _several_times(*(run.phrase for run in runs[:3]))
    (run,) = runs
    before = text[: run.start].rstrip().rstrip(",-–—").rstrip()
    if unread := pattern(_UNFINISHED).search(before, max(len(before) - MAX_WORDS_LENGTH, 0)):
        raise _not_understood(f"{unread[0]} {run.phrase.words}")
    after = "" if _NOTHING_MORE.match(text, run.end) else _after(text, run)
    return run.phrase, f"{before} {after}".strip()


def refuse_unread(rest: str) -> None:
    """Refuses a task that begins with words of time."""
    if unread := _unread_in(rest):
        raise _not_understood(unread)


def _not_understood(words: str) -> UserError:
    return UserError(
        f"I cannot tell when: I did not understand “{one_line(words, 60)}” there, so I kept nothing. Say the time "
        "another way, or make two schedules or reminders. If those words are part of the task, put a colon after "
        "the time."
    )


def _several_times(*phrases: Phrase) -> UserError:
    named = " and ".join(f"“{phrase.words}”" for phrase in phrases)
    return UserError(f"I cannot tell when: that has {named}. Put the whole time first, then a colon, then the rest.")


def _unread_in(rest: str) -> str:
    if found := pattern(_UNREAD).match(rest):
        return found[0]
    if found := _ZONE.match(rest):
        with suppress(UserError):
            zone_named(found["city"] or found["path"])
            return found[0]
    return ""


def _after(text: str, run: _Run) -> str:
    """What follows the run, unless that begins with more words of time."""
    start = _PUNCTUATION.match(text, run.end).end()  # type: ignore[union-attr]
    rest = text[start:]
    phrase = run.phrase
    if (piece := _piece_at(text, start, {})) and piece[1][0].lower() not in _ADJECTIVES:
        raise _not_understood(piece[1][0])
    refuse_unread(rest)
    lacking = {
        _MAYBE_THE_HOUR: _lacks_clock(phrase.pieces),
        _MAYBE_THE_MINUTES: _has_bare_hour(phrase) or re.search("hours?$", phrase["span"]),
        _MAYBE_THE_PART: _has_bare_hour(phrase) and not phrase["part"],
    }
    for words, is_lacking in lacking.items():
        if is_lacking and (found := words.match(rest)):
            raise _not_understood(found[0])
    return rest


def _lacks_clock(pieces: Mapping[Kind, str]) -> bool:
    return not pieces.keys() & {"clock", "interval", "span"}


def _has_bare_hour(phrase: Phrase) -> bool:
    return bool(_BARE_HOUR.fullmatch(phrase["clock"]))


def _with_closing_time(phrase: Phrase, rest: str) -> tuple[Phrase, str]:
    """Joins the halves of "tomorrow call Bob at 3pm". "At 3pm call Bob tomorrow" could mean either day.

    Nor is it sure whether the afternoon in "at 3 list my meetings in the afternoon" is the hour's or the task's.
    """
    closing = next((run for run in _runs(rest) if _NOTHING_MORE.match(rest, run.end)), None)
    if not (closing and _SURE_START.match(words := closing.phrase.words)):
        return phrase, rest
    task = rest[: closing.start].rstrip().rstrip(",")
    if _lacks_clock(phrase.pieces) and closing.phrase.pieces.keys() <= {"clock", "part"}:
        whole = phrase_of(f"{phrase.words} {words}")
        return (whole, task) if whole else (phrase, rest)
    if _has_bare_hour(phrase) and not phrase["part"] and _LATE_PART.match(words):
        raise _several_times(phrase, closing.phrase)
    names_a_day = closing.phrase.pieces.keys() & _DAY_KINDS
    if phrase.pieces.keys() == {"clock"} and names_a_day and not pattern(_UNFINISHED).search(task[-MAX_WORDS_LENGTH:]):
        raise _several_times(phrase, closing.phrase)
    return phrase, rest


def _is_sure(text: str, run: _Run) -> bool:
    """Whether the run can only be a time. "The Friday meeting", "look at 5 flats" and "pay 12.50" hold none."""
    if _NOTHING_MORE.match(text, run.end):
        return True
    is_a_number = len(run.phrase.pieces) == 1 and _has_bare_hour(run.phrase)
    return bool(_SURE_START.match(run.phrase.words)) and not is_a_number


def _runs(text: str) -> Iterator[_Run]:
    end = 0
    for word in _WORD_BUT_NO_PRICE.finditer(text):
        if word.start() >= end and (run := _run_at(text, word.start())):
            end = run.end
            yield run


def _run_at(text: str, start: int) -> _Run | None:
    pieces: dict[Kind, str] = {}
    position = end = start
    while (piece := _piece_at(text, position, pieces)) and piece[1].end() - start <= MAX_WORDS_LENGTH:
        kind, found = piece
        written = " ".join(found[0].lower().split())
        if kind in pieces or (written in _ADJECTIVES and pieces.keys() & _DAY_KINDS):
            break
        pieces[kind] = written
        end = found.end()
        if not (gap := _gap_after(text, end, pieces)):
            break
        position = gap.end()
    return _Run(Phrase(" ".join(text[start:end].split()), pieces), start, end) if pieces else None


def _gap_after(text: str, end: int, pieces: Mapping[Kind, str]) -> re.Match[str] | None:
    """What lies between two pieces. A colon or a dash ends the time, unless its time of day comes next."""
    if separator := _SEPARATOR.match(text, end):
        return separator if _lacks_clock(pieces) and _piece(_PIECES["clock"]).match(text, separator.end()) else None
    return _GAP.match(text, end)


def _piece_at(text: str, position: int, earlier: Mapping[Kind, str]) -> tuple[Kind, re.Match[str]] | None:
    """The longest piece that begins there."""
    sources = list(_PIECES.items())
    if earlier and list(earlier)[-1] in ("date", "monthday", "weekdays"):
        sources.append(("part", _BARE_PART))
    found = [(kind, match) for kind, source in sources if (match := _piece(source).match(text, position))]
    return max(found, key=lambda piece: piece[1].end(), default=None)


def _piece(source: str) -> re.Pattern[str]:
    return pattern(f"(?:{source}){_END}")
