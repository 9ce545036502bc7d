"""Times as people say them."""

import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from bot.schedules.time_words import split_inner, split_leading
from bot.schedules.timing import first_time, split_timing, times_from, timing_of
from core.errors import UserError
from core.zones import zone

BERLIN = zone("Europe/Berlin")
NOW = datetime(2026, 3, 11, 10, tzinfo=BERLIN).timestamp()
LINES = Path(__file__).with_name("phrasings.txt").read_text("utf-8").splitlines()
LABELS = dict(line.split(" | ") for line in LINES if line and not line.startswith("#"))
NOT_UNDERSTOOD = {"a week from today", "a week on friday", "at 1700", "first thing tomorrow"}
ELAPSED_TIME = {"every 2 weeks"}


def times(phrase, now=NOW):
    timing = timing_of(phrase, now)
    due = times_from(first_time(timing, BERLIN, now).at, timing, BERLIN, 2)
    return [datetime.fromtimestamp(at, BERLIN).replace(tzinfo=None) for at in due]


def labelled(label):
    written = [] if label == "refused" else [one.split() for one in label.split(", ")]
    return [datetime.fromisoformat(f"{'2026-03-'[: 10 - len(day)]}{day} {clock}") for day, clock in written]


@pytest.mark.parametrize(("split", "form"), [(split_leading, "{} buy 3 lamps"), (split_inner, "buy 3 lamps {}.")])
def test_each_phrasing_is_read_as_labelled_or_refused_and_the_task_stays_whole(split, form):
    wrong = set()
    for words, label in LABELS.items():
        try:
            found = split(form.format(words))
            read = (times(found[0]), found[1]) if found else None
        except UserError:
            read = None
        is_refused = label == "refused" or words in NOT_UNDERSTOOD
        if read != (None if is_refused else (labelled(label), "buy 3 lamps")):
            wrong.add(words)
    assert wrong == ELAPSED_TIME


@pytest.mark.parametrize(
    ("when", "task"),
    [
        ("tomorrow at 3pm", "summarise Monday's meeting"),
        ("tomorrow at 3pm", "Monday's minutes to Anna"),
        ("every morning at 8", "3 ideas for lunch"),
        ("daily 9am", "morning briefing"),
        ("every monday 9am", "weekly report"),
        ("daily 9am", "sun exposure report"),
        ("in 2 hours", "a second coat of paint"),
        ("every 10m", "am I online"),
        ("every 10m", "check time sheets"),
        ("at 8pm", "pack for tomorrow"),
        ("daily 18:00", "plan tomorrow at 9"),
        ("tomorrow at 9am:", "Friday at 3pm is the deadline"),
        ("0 9 * * *:", "until further notice, dig"),
    ],
)
def test_a_task_keeps_its_own_words_of_time(when, task):
    assert split_timing(f"{when} {task}", NOW)[1] == task


@pytest.mark.parametrize(
    ("when", "named"),
    [
        ("daily 9am except on sundays", "except on sundays"),
        ("daily 9am until friday", "until friday"),
        ("daily 9am for two weeks", "for two weeks"),
        ("daily 9am starting next monday", "starting next monday"),
        ("daily 9am Berlin time", "Berlin time"),
        ("0 9 * * * except weekends", "except weekends"),
        ("every monday at 3 in the aftrenoon", "in the aftrenoon"),
        ("every monday at teatime", "at teatime"),
        ("every monday after lunch", "after lunch"),
        ("every monday at 9 30", "30"),
        ("every 10m between 9am and 5pm", "between 9am and 5pm"),
        ("every 10m on weekdays", "on weekdays"),
        ("every hour between 9 and 5", "between 9 and 5"),
        ("every hour from 9-17", "from 9-17"),
        ("every 2 hours during business hours", "during business hours"),
        ("daily 9am over the weekend", "over the weekend"),
        ("daily 9am in summer", "in summer"),
        ("monday 9am biweekly", "biweekly"),
        ("every monday at 3 afternoon", "afternoon"),
        ("every monday at 3 pm-ish", "pm-ish"),
        ("every friday lunchtime", "lunchtime"),
        ("every friday end of day", "end of day"),
        ("tomorrow 1500", "1500"),
        ("every friday night at 1", "next day"),
        ("every other monday", "every other monday"),
        ("tomorrow 9", "9"),
        ("tomorrow at 3pm or so", "or so"),
        ("at 3pm on wendesday", "on wendesday"),
        ("every morning at 8pm", "not in the morning"),
        ("every month", "Name the day"),
        ("on the 32nd", "32nd"),
        ("2026-13-01", "2026-13-01"),
        ("3/4/2027", "4 March or 3 April"),
    ],
)
def test_words_of_time_that_are_not_understood_are_named(when, named):
    with pytest.raises(UserError, match=named):
        split_timing(f"{when} dig the bed", NOW)


def test_an_afternoon_after_the_task_does_not_leave_a_bare_hour_in_the_night():
    with pytest.raises(UserError, match="in the afternoon"):
        split_timing("every monday at 3 send the report in the afternoon", NOW)
    assert split_timing("daily 8am list my meetings in the afternoon", NOW)[1].endswith("in the afternoon")


@pytest.mark.parametrize(
    ("text", "words", "rest"),
    [
        ("to call Bob tomorrow at 3pm about the rent", "tomorrow at 3pm", "to call Bob about the rent"),
        ("to pay 12.50 tomorrow", "tomorrow", "to pay 12.50"),
        ("to look at 5 flats on friday", "on friday", "to look at 5 flats"),
        ("to send the Friday report at 5pm, please", "at 5pm", "to send the Friday report"),
        ("to plan the day at 9", "at 9", "to plan the day"),
        ("to check in tomorrow?", "tomorrow", "to check in"),
    ],
)
def test_a_time_is_found_inside_a_text(text, words, rest):
    phrase, left = split_inner(text)
    assert (phrase.words, left) == (words, rest)


def test_a_day_before_the_task_and_an_hour_after_it_are_one_time():
    timing, task = split_timing("every friday send the report at 4pm", NOW)
    assert (timing.cron, task) == ("0 16 * * fri", "send the report")


@pytest.mark.parametrize(
    ("said", "when", "meant", "note"),
    [
        ("2026-03-28T12:00", "tomorrow at 2:30am", "2026-03-29T03:00+02:00", "skip 02:30"),
        ("2026-10-24T12:00", "tomorrow at 2:30am", "2026-10-25T02:30+02:00", "comes twice"),
        ("2026-03-28T12:00", "in 24 hours", "2026-03-29T13:00+02:00", ""),
        ("2026-03-28T12:00", "in a day", "2026-03-29T12:00+02:00", ""),
        ("2026-03-11T10:00", "at 9", "2026-03-11T21:00+01:00", "for 21:00"),
        ("2026-03-11T10:00", "tomorrow", "2026-03-12T09:00+01:00", "no hour"),
        ("2026-03-11T10:00", "next wednesday at 4pm", "2026-03-18T16:00+01:00", "first one after today"),
        ("2026-03-11T10:00", "on monday at 9am", "2026-03-16T09:00+01:00", "repeats every week"),
        ("2026-03-11T10:00", "every monday at 3", "2026-03-16T03:00+01:00", "Write pm"),
        ("2026-04-01T10:00", "on the 31st of every month at noon", "2026-05-31T12:00+02:00", "left out"),
    ],
)
def test_every_guess_is_said(said, when, meant, note):
    now = datetime.fromisoformat(said).replace(tzinfo=BERLIN).timestamp()
    first = first_time(split_timing(f"{when} dig", now)[0], BERLIN, now)
    assert first.at == datetime.fromisoformat(meant).timestamp()
    assert [note in one for one in first.notes] == ([True] if note else [])


def test_the_library_is_loaded_only_for_a_date_or_a_length_of_time():
    script = (
        "import sys, bot.app, bot.schedules.timing as t; t.split_timing('{} dig'); print('dateparser' in sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script.format("every morning at 8")], capture_output=True, text=True)
    assert loaded.stdout == "False\n"
