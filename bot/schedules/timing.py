"""The timing of a schedule or a reminder: making it from the user's words, and finding when it comes due.

Reading words may load dateparser, so call all but `next_time` and `times_from` in a thread.
"""

import re
import time
from datetime import UTC, date, datetime, tzinfo

from cronsim import CronSim, CronSimError

from bot.schedules.single_times import Moment, assumed, counts_days, moment_of
from bot.schedules.time_pieces import after_span, clock_of, date_of, monthday_of, weekdays_of
from bot.schedules.time_words import (
    MAX_WORDS_LENGTH,
    MONTH,
    Kind,
    Phrase,
    pattern,
    phrase_of,
    refuse_unread,
    split_leading,
)
from bot.settings.values import parse_duration
from core.errors import UserError
from core.text import one_line
from storage.sqlite.schedules import Timing

USAGE = (
    "Write /schedule, when, and then the task. When is like “every 10m”, “every morning at 8”, “weekdays 9am”, "
    "“first of every month”, “tomorrow at 3pm” or a cron line such as “0 9 * * 1-5”."
)

_NICKNAMES = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 0", "monthly": "0 0 1 * *"}
_END = r"(?:(?P<colon>:(?![0-9])|\s+[-–—:](?!\S))|,(?![0-9])|(?!\S))\s*"
_CRON = pattern(rf"""(?P<words>(?:cron )?["'`“‘]?(?P<line>[0-9*][0-9*,/-]*(?: [\w*,/#-]*[\w*]){{4}})["'`”’]?){_END}""")
_NICKNAME = pattern(rf"(?P<words>@(?P<name>{'|'.join(_NICKNAMES)})){_END}")
# Dates and lengths of time begin with a number too, but none goes on as a cron line does.
_SURELY_CRON = pattern(r"[0-9*][0-9*,/-]* [0-9*][0-9*,/-]* ")
_REPEATS = re.compile(r"\b(?:every|each|once a)|ly\b(?<!july)|(?:days|ends|ings|noons|nights)\b")
_ONE_DAY = re.compile("[a-z]{3}")
_JOINABLE = (
    {"weekdays", "date"},
    {"weekdays", "monthday"},
    {"monthday", "date"},
    *({"period", day} for day in ("weekdays", "monthday", "date")),
)


def split_timing(text: str, now: float | None = None) -> tuple[Timing, str]:
    """A schedule's timing, and its task as it was written."""
    if not _SURELY_CRON.match(text) and (leading := split_leading(text)):
        phrase, task = leading
        return timing_of(phrase, now or time.time(), weekday_repeats=True), task
    if found := _NICKNAME.match(text):
        cron = _NICKNAMES[found["name"].lower()]
    elif found := _CRON.match(text):
        cron = _checked(found["line"])
    else:
        raise UserError(f"I cannot tell when “{one_line(text, 40)}” should run. {USAGE}")
    task = text[found.end() :]
    if re.match(r"\*(?!\S)", task):
        raise UserError("A cron line has five fields, such as “0 9,17 * * 1-5”, and that one has more.")
    if not found["colon"]:
        refuse_unread(task)
    return Timing(one_line(found["words"], MAX_WORDS_LENGTH), cron=cron), task


def begins_with_repeating_time(text: str) -> bool:
    try:
        leading = split_leading(text)
    except UserError:
        return False
    return bool(leading and leading[1] and (leading[0]["interval"] or _repeats(leading[0])))


def timing_of(phrase: Phrase, now: float, *, weekday_repeats: bool = False) -> Timing:
    """The timing that a phrase means. `weekday_repeats` takes a bare "Monday" for every Monday, as /schedule does."""
    _refuse_mixtures(phrase)
    if phrase["interval"]:
        return Timing(phrase.words, seconds=_seconds(phrase["interval"]))
    is_bare_weekday = _day_kinds(phrase) == {"weekdays"} and not re.search("th(is|e)|next", phrase["weekdays"])
    if _repeats(phrase) or (weekday_repeats and is_bare_weekday):
        return Timing(phrase.words, cron=_checked(_cron_line(phrase, now)))
    moment_of(phrase, UTC, now)  # What is wrong in every zone is refused before anyone is asked for theirs.
    is_relative = phrase.pieces.keys() == {"span"}
    return Timing(phrase.words, said_at=now, is_relative=is_relative)


def first_time(timing: Timing, zone: tzinfo, now: float) -> Moment:
    """When it is first due. A single time counts from when it was said, and is refused if it had passed by then."""
    phrase = phrase_of(timing.words)
    if not timing.is_single:
        return Moment(next_time(timing, zone, now), _guesses(phrase) if phrase and timing.cron else ())
    assert phrase
    moment = moment_of(phrase, zone, timing.said_at)
    if moment.at <= timing.said_at:
        local = datetime.fromtimestamp(timing.said_at, zone)
        its_now = f"it is {local:%H:%M} on {local:%a} {local.day} {local:%b %Y} in {zone}"
        raise UserError(f"“{timing.words}” has passed: {its_now}. Name a later time.")
    return moment


def _day_kinds(phrase: Phrase) -> set[Kind]:
    return {*phrase.pieces} - {"clock", "part"}


def _refuse_mixtures(phrase: Phrase) -> None:
    kinds = _day_kinds(phrase)
    takes_no_clock = phrase["interval"] or (phrase["span"] and not counts_days(phrase["span"]))
    if takes_no_clock:
        fits = len(phrase.pieces) == 1
    elif kinds == {"monthday", "date"}:
        fits = phrase["date"] == "next month"
    else:
        fits = len(kinds) <= 1 or kinds in _JOINABLE
    if not fits:
        raise _cannot_join(phrase)


def _cannot_join(phrase: Phrase) -> UserError:
    first, *others = (f"“{piece}”" for piece in phrase.pieces.values())
    return UserError(
        f"I cannot join {' and '.join(others)} to {first}. Make two schedules or reminders, or put a colon between "
        "the time and the task."
    )


def _repeats(phrase: Phrase) -> bool:
    weekdays = phrase["weekdays"]
    is_one_weekend = "weekend" in weekdays and re.search("th(is|e)", weekdays)
    if weekdays and not (is_one_weekend or _ONE_DAY.fullmatch(weekdays_of(weekdays))):
        return True
    return any(_REPEATS.search(piece) for kind, piece in phrase.pieces.items() if kind != "span")


def _seconds(interval: str) -> float:
    length = "hour" if interval == "hourly" else interval.partition(" ")[2]
    if re.search("month|year", length):
        raise UserError(f"I cannot tell when “{interval}” is. Name a day, as in “first of every month”.")
    if length in ("second", "minute", "hour"):
        length = f"1 {length}"
    if re.search(r"\b(?:[a-z]++ [a-z]|and\b)|[,w]|half|quarter|fortnight", length):
        start = datetime(2001, 1, 1)
        length = f"{(after_span(length, start) - start).total_seconds():.0f}s"
    if (seconds := parse_duration(length)) < 1:
        raise UserError("A schedule runs at most once a second: write “every 1s” or longer.")
    return seconds


def _cron_line(phrase: Phrase, now: float) -> str:
    period, kinds = phrase["period"], _day_kinds(phrase) - {"period"}
    needed = "weekdays" if "week" in period else "monthday" if "month" in period else "date"
    if period and not kinds:
        examples = "“every monday”, “first of every month” or “every year on 4 July”"
        raise UserError(f"I cannot tell when “{phrase.words}” is. Name the day, as in {examples}.")
    is_yearly = (period or _REPEATS.search(phrase["date"])) and re.search(rf"\b{MONTH}(?!.*20..)", phrase["date"])
    if len(kinds) > 1 or "span" in kinds or (period and needed not in kinds) or ("date" in kinds and not is_yearly):
        raise _cannot_join(phrase)
    monthday, month, weekday = "*", "*", weekdays_of(phrase["weekdays"])
    if phrase["monthday"]:
        monthday, weekday = monthday_of(phrase["monthday"])
    elif phrase["date"]:
        day = date_of(phrase["date"], datetime.fromtimestamp(now, UTC).date())
        monthday, month = str(day.day), str(day.month)
    at = datetime.min + clock_of(phrase).since_midnight
    if at.date() > date.min and "night" in phrase["part"] and (monthday, weekday) != ("*", "*"):
        raise UserError(f"“{phrase.words}” falls on the next day. Name that day, and write the hour with am.")
    return f"{at.minute} {at.hour} {monthday} {month} {weekday}"


def _guesses(phrase: Phrase) -> tuple[str, ...]:
    """What the user should know of how a repeating time was read."""
    clock = clock_of(phrase)
    notes = [assumed(clock)] if clock.is_assumed else []
    if clock.could_be_pm and str(clock) < "07:00":
        notes.append(f"I took “{phrase['clock']}” for {clock}. Write pm for the afternoon.")
    if not _repeats(phrase):
        notes.append("It repeats every week. For a single run, write “this” before the day.")
    if phrase["monthday"] and monthday_of(phrase["monthday"])[0] in ("29", "30", "31"):
        notes.append("A month without that day is left out, unlike with “last day of every month”.")
    return tuple(notes)


def _checked(line: str) -> str:
    try:
        next(CronSim(line, datetime.now(UTC)))
    except CronSimError as error:
        fields = "minute, hour, day of month, month and day of week"
        raise UserError(f"{error} in the cron line “{one_line(line, 60)}”. Its five fields are {fields}.") from None
    except StopIteration:
        raise UserError(f"No date ever fits the cron line “{one_line(line, 60)}”. Check its days.") from None
    return line


def next_time(timing: Timing, zone: tzinfo, now: float, last_due: float | None = None) -> float:
    """The next time of one that repeats. It is after `now`, so one run makes up for any number that were missed."""
    if timing.seconds:
        on_time = (last_due or now) + timing.seconds
        return on_time if on_time > now else now + timing.seconds
    times = (due.timestamp() for due in CronSim(timing.cron, datetime.fromtimestamp(now, zone)))
    # Asked during the hour that autumn repeats, cronsim answers with times of that hour's first pass.
    return next(due for due in times if due > now)


def times_from(due_at: float, timing: Timing, zone: tzinfo, how_many: int) -> list[float]:
    times = [due_at]
    while len(times) < how_many and not timing.is_single:
        times.append(next_time(timing, zone, times[-1]))
    return times
