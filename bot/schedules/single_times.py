"""Finds the moment that a single time names, and says what it had to guess."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from cronsim import CronSim

from bot.schedules.time_pieces import TimeOfDay, after_span, clock_of, date_of, monthday_of, weekdays_of
from bot.schedules.time_words import Phrase
from core.errors import UserError

HALF_A_DAY = timedelta(hours=12)
EARLIEST_LIKELY = timedelta(hours=7)
"""A bare hour before this one means the afternoon."""


@dataclass(frozen=True)
class Moment:
    """A point in time, with a sentence for each thing about it that was guessed."""

    at: float
    notes: tuple[str, ...] = ()


def moment_of(phrase: Phrase, zone: tzinfo, now: float) -> Moment:
    """The first moment after `now` that fits, or else one that has passed."""
    local = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
    if phrase["span"] and not (phrase["clock"] or phrase["part"]):
        end = after_span(phrase["span"], local)
        # Hours are elapsed time, and whole days keep the time of day when the clocks change.
        keeps_time_of_day = end.time() == local.time() and counts_days(phrase["span"])
        return on_the_clock(end, zone) if keeps_time_of_day else Moment(now + (end - local).total_seconds())
    clock = clock_of(phrase)
    fitting = [
        (on_the_clock(datetime.combine(day, time()) + since_midnight, zone), TimeOfDay(since_midnight))
        for day in _days(phrase, local)
        for since_midnight in _readings(clock)
    ]
    moment, taken = next((one for one in fitting if one[0].at > now), fitting[-1])
    notes = [assumed(clock)] if clock.is_assumed else []
    if clock.could_be_pm:
        notes.append(f"I took “{phrase['clock']}” for {taken}. Write am or pm to choose.")
    if phrase["weekdays"].removeprefix("on ").startswith("next"):
        notes.append(f"I took “{phrase['weekdays']}” for the first one after today.")
    return Moment(moment.at, (*notes, *moment.notes))


def counts_days(span: str) -> bool:
    return bool(re.search(r"day|we*k|fortnight|month|year|[0-9] ?[dw]", span))


def assumed(clock: TimeOfDay) -> str:
    return f"You named no hour, so I took {clock}."


def on_the_clock(local: datetime, zone: tzinfo) -> Moment:
    """The moment when the zone's clocks show that time. A skipped one is at the end of the gap, as for a cron line."""
    first, second = (local.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first == second:
        return Moment(first)
    if first < second:
        return Moment(first, (f"The clocks go back that night, so {local:%H:%M} comes twice. I took the first.",))
    end = next(CronSim(f"{local.minute} {local.hour} * * *", datetime.fromtimestamp(second, zone)))
    note = f"The clocks go forward that night and skip {local:%H:%M}, so I took {end:%H:%M}."
    return Moment(end.timestamp(), (note,))


def _readings(clock: TimeOfDay) -> list[timedelta]:
    morning = clock.since_midnight
    if not clock.could_be_pm:
        return [morning]
    return [morning + HALF_A_DAY] if morning < EARLIEST_LIKELY else [morning, morning + HALF_A_DAY]


def _days(phrase: Phrase, now: datetime) -> list[date]:
    """The days that the phrase may mean, in order."""
    today = now.date()
    weekday = weekdays_of(phrase["weekdays"]).replace("0,6", "sat")
    if phrase["span"]:
        return [after_span(phrase["span"], now).date()]
    if phrase["date"] == "next week" and phrase["weekdays"]:
        return _next_two("*", weekday, today + timedelta(days=7 - today.weekday()))[:1]
    if phrase["monthday"] and "next month" in phrase["date"] + phrase["monthday"]:
        return _next_two(*monthday_of(phrase["monthday"]), date_of("next month", today).replace(day=1))[:1]
    if phrase["date"]:
        days = [date_of(phrase["date"], today)]
    elif phrase["monthday"]:
        days = _next_two(*monthday_of(phrase["monthday"]), today)
    elif phrase["weekdays"]:
        return _next_two("*", weekday, today + timedelta(days=1) if "next" in phrase["weekdays"] else today)
    else:
        return [today] if re.match("this|tonight", phrase["part"]) else [today, today + timedelta(days=1)]
    if _next_two("*", weekday, days[0])[0] != days[0]:
        its_day = f"{days[0].day} {days[0]:%B %Y} is a {days[0]:%A}"
        raise UserError(f"I cannot tell when “{phrase.words}” is, since {its_day}.")
    return days


def _next_two(monthday: str, weekday: str, start: date) -> list[date]:
    fitting = CronSim(f"0 12 {monthday} * {weekday}", datetime.combine(start, time()))
    return [next(fitting).date(), next(fitting).date()]
