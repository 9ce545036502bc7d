"""What each piece of a time means. dateparser reads dates and lengths of time, and is loaded only for those.

Times of day and days of the week are read here, since dateparser takes "tomorrow at 9" for this time tomorrow.
"""

import re
import threading
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from bot.schedules.time_words import DAY_NAME, HOURS, MINUTES, MONTH, ORDINALS, Phrase
from core.errors import UserError
from core.text import lazy_pattern, one_line

PARTS_OF_DAY = {"morning": 9, "afternoon": 15, "evening": 18, "night": 20}
USUAL_HOUR = 9
NIGHT_ENDS = 5

_CRON_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_REWORDED = {
    r"^(?:in|after|later|every|each) |about |around |['’]? time$| from now$|^on |\bthe ": "",
    r"and a half (\w+)": r"\1 and a half",
    r"(?:a )?half(?: an)?[- ]hour": "30 minutes",
    r"(?:a )?quarter(?: of an)?[- ]hour": "15 minutes",
    r"a couple(?: of)?": "2",
    r"(?:an?|one|1) fortnight|^fortnight": "2 weeks",
    r"(hours?) and a half": r"\1 30 minutes",
    r"(days?) and a half": r"\1 12 hours",
    r"tomm?orr?ow|tmrw?": "tomorrow",
}
_MINUTE_WORD = "|".join(reversed(MINUTES))
_BEFORE_OR_PAST = lazy_pattern(rf"({_MINUTE_WORD}) (past|to) ")
# dateparser keeps its settings in shared objects.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class TimeOfDay:
    """A time of day, as the time since midnight. The night after a day runs past 24 hours."""

    since_midnight: timedelta
    could_be_pm: bool = False
    is_assumed: bool = False

    def __str__(self) -> str:
        return f"{datetime.min + self.since_midnight:%H:%M}"


def clock_of(phrase: Phrase) -> TimeOfDay:
    part = next((name for name in PARTS_OF_DAY if name in phrase["part"]), "")
    if not (written := phrase["clock"]):
        return TimeOfDay(timedelta(hours=PARTS_OF_DAY.get(part, USUAL_HOUR)), is_assumed=True)
    hour, past_the_hour = _hour_and_rest(written)
    half = re.search(r"([ap])\.?m\b", written)
    if hour not in (range(1, 13) if half else range(24)) or not past_the_hour < timedelta(hours=1):
        raise UserError(f"“{one_line(written, 20)}” is no time of day: write one like 09:00, 21:30 or 9pm.")
    is_on_a_dial = 1 <= hour <= 12 and not re.search(r"noon|midday|(?<![0-9:.])0[0-9]", written)
    if half:
        hour = hour % 12 + (12 if half[1] == "p" else 0)
    elif is_on_a_dial and part:
        hour = hour % 12 + (0 if part == "morning" or (part == "night" and hour % 12 < NIGHT_ENDS) else 12)
    if part and not _lies_in(part, hour):
        raise UserError(f"I cannot tell when: “{written}” is not in the {part}.")
    is_before_midnight = hour == 0 and past_the_hour < timedelta()
    if "midnight" in written or is_before_midnight or (part == "night" and hour < NIGHT_ENDS):
        hour += 24
    is_open = is_on_a_dial and not (half or part) and hour < 12 and not re.search(r"1[01][:.]", written)
    return TimeOfDay(timedelta(hours=hour) + past_the_hour, could_be_pm=is_open)


def _lies_in(part: str, hour: int) -> bool:
    return hour < 12 if part == "morning" else hour >= 12 or (part == "night" and hour < NIGHT_ENDS)


def _hour_and_rest(written: str) -> tuple[int, timedelta]:
    if re.search("noon|midday|midnight", written):
        return (0 if "midnight" in written else 12), timedelta()
    written = written.replace("-", " ")
    minutes = 0
    if found := _BEFORE_OR_PAST.search(written):
        minutes = MINUTES[found[1]] * (1 if found[2] == "past" else -1)
        written = written[found.end() :]
    if found := re.search(rf"\b({'|'.join(HOURS)})(?: ({_MINUTE_WORD}))?", written):
        return HOURS.index(found[1]) + 1, timedelta(minutes=minutes + MINUTES.get(found[2], 0))
    hour, minute, second, *_ = [*map(int, re.findall("[0-9]+", written)), 0, 0]
    return hour, timedelta(minutes=minutes + minute, seconds=second)


def weekdays_of(written: str) -> str:
    """The days of the week, as cron's fifth field."""
    if "weekend" in written:
        return "0,6"
    if not (found := re.search(rf"\b{DAY_NAME}.*", written)):
        return "1-5" if re.search("week|work|business", written) else "*"
    listed = re.sub(" to | through ", "-", re.sub(r",? and |, ?", ",", found[0]))
    # Cron's `sun` is 0, which cannot end a range.
    return re.sub(DAY_NAME, lambda day: day[0][:3], listed).replace("-sun", "-7")


def monthday_of(written: str) -> tuple[str, str]:
    """A day of the month, such as "the 15th" or "the last Friday", as cron's third and fifth fields."""
    words = re.findall("[a-z]+|[0-9]+", written)
    numbers = (word if word.isdecimal() else str(ORDINALS.index(word) + 1) for word in filter(_counts, words))
    number = next(numbers, "L" if {"last", "end"} & {*words} else "1")
    weekday = re.search(rf"\b{DAY_NAME}", written)
    if number != "L" and not 1 <= int(number) <= (5 if weekday else 31):
        raise UserError(f"I cannot tell when: no month has a day such as “{written}”.")
    if weekday:
        return "*", f"{_CRON_DAYS.index(weekday[0][:3])}{'L' if number == 'L' else f'#{number}'}"
    return number, "*"


def _counts(word: str) -> bool:
    return word.isdecimal() or word in ORDINALS


def after_span(written: str, start: datetime) -> datetime:
    """The end of a length of time, such as "in two weeks", on a clock that never changes."""
    end = _parsed(f"in {_reworded(written)}", start)
    if end is None or not timedelta(seconds=1) <= end - start <= timedelta(days=36_500):
        raise UserError(f"I cannot tell when: “{written}” is no length of time between a second and 100 years.")
    return end


def date_of(written: str, today: date) -> date:
    """The date that the words name. One with no year is the next such day, today included."""
    words = re.sub("|".join(ORDINALS), lambda word: str(ORDINALS.index(word[0]) + 1), _reworded(written))
    midnight = datetime.combine(today, time())
    if not (numbers := [*map(int, re.findall("[0-9]+", words))]):
        days = {found.date() for found in [_parsed(words, midnight)] if found}
    else:
        # dateparser makes the best of anything: it takes "March 32" for 2032, and swaps a day with a month.
        readings = ((order, _parsed(words, midnight - timedelta(seconds=1), order)) for order in _orders(words))
        days = {day.date() for order, day in readings if day and _agrees(day, order, numbers)}
    if len(days) > 1:
        either = " or ".join(f"{day.day} {day:%B}" for day in sorted(days))
        raise UserError(f"I cannot tell when: “{written}” could be {either}. Write the month's name.")
    if not days:
        raise UserError(f"I cannot tell when: there is no such date as “{written}”.")
    return days.pop()


def _orders(words: str) -> list[str]:
    if re.search(MONTH, words):
        return [""]
    return ["YMD"] if "-" in words else ["DMY"] if "." in words else ["DMY", "MDY"]


def _agrees(day: datetime, order: str, numbers: list[int]) -> bool:
    written = dict(zip(order or "D", numbers, strict=False))
    return (written["D"], written.get("M", day.month)) == (day.day, day.month)


def _reworded(written: str) -> str:
    """The words as dateparser knows them."""
    for unknown, known in _REWORDED.items():
        written = re.sub(unknown, known, written)
    return written


def _parsed(words: str, start: datetime, order: str = "") -> datetime | None:
    with _ONE_AT_A_TIME:
        import dateparser

        settings = {"RELATIVE_BASE": start, "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
        found: datetime | None = dateparser.parse(
            words, languages=["en"], settings=settings | ({"DATE_ORDER": order} if order else {})
        )
    return found
