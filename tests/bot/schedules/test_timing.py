from datetime import datetime

import pytest

from bot.schedules.timing import next_time, split_timing, times_from
from bot.settings.zones import zone_named
from core.errors import UserError
from core.zones import zone


def at(written):
    return datetime.fromisoformat(written).timestamp()


def coming(when, zone_name, now):
    timing, place = split_timing(when)[0], zone(zone_name)
    times = times_from(next_time(timing, place, at(now)), timing, place, 3)
    return ", ".join(f"{datetime.fromtimestamp(time, place):%a %H:%M%z}".removesuffix("00") for time in times)


@pytest.mark.parametrize(
    ("when", "meant"),
    [
        ("every 10m", 600),
        ("Every 2 hours:", 7200),
        ("every 1h 30m,", 5400),
        ("every 1s", 1),
        ("every minute", 60),
        ("hourly", 3600),
        ("daily 09:00", "0 9 * * *"),
        ("every day at 7 —", "0 7 * * *"),
        ("daily 12am", "0 0 * * *"),
        ("daily 12.15 p.m.", "15 12 * * *"),
        ("Weekdays 9am\n", "0 9 * * 1-5"),
        ("weekends at noon", "0 12 * * 0,6"),
        ("every Monday 8:30pm", "30 20 * * mon"),
        ("tues, thursdays and sat 6:05:", "5 6 * * tue,thu,sat"),
        ("fri-sun midnight", "0 0 * * fri-7"),
        ("*/15 9-17 * * MON-FRI", "*/15 9-17 * * MON-FRI"),
        ("cron “0 9 1 * *”", "0 9 1 * *"),
        ("@weekly", "0 0 * * 0"),
    ],
)
def test_the_timing_is_read_and_the_task_is_left_as_written(when, meant):
    timing, task = split_timing(f"{when} amend 5 minutes:\n  of `notes`")
    assert (timing.seconds or timing.cron, task) == (meant, "amend 5 minutes:\n  of `notes`")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sometimes dig", "cannot tell when"),
        ("daily 5 ideas for lunch", "cannot tell when"),
        ("every 2 months dig", "cannot tell when"),
        ("every 0m dig", "above zero"),
        ("every 0.5s dig", "once a second"),
        ("daily 24:00 dig", "no time of day"),
        ("daily 13pm dig", "no time of day"),
        ("daily 9am and 5pm dig", "two schedules"),
        ("every 2 days at 9am dig", "two schedules"),
        ("0 0 9 * * * dig", "five fields"),
        ("0 9 * * dig a bed", "day-of-week"),
        ("0 9 30 2 * dig", "day-of-month"),
        ("0 0 */31 2 MON#5 dig", "No date"),
    ],
)
def test_a_timing_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        split_timing(text)


@pytest.mark.parametrize(
    ("when", "zone_name", "now", "expected"),
    [
        ("0 9 * * 1-5", "UTC", "2026-01-02T08:00Z", "Fri 09:00+00, Mon 09:00+00, Tue 09:00+00"),
        ("daily 2:30", "Europe/Berlin", "2026-03-28T00:00Z", "Sat 02:30+01, Sun 03:00+02, Mon 02:30+02"),
        ("daily 0:00", "Europe/Berlin", "2026-03-28T12:00Z", "Sun 00:00+01, Mon 00:00+02, Tue 00:00+02"),
        ("daily 0:00", "America/Havana", "2026-03-07T12:00Z", "Sun 01:00-04, Mon 00:00-04, Tue 00:00-04"),
        ("daily 2:30", "Europe/Berlin", "2026-10-24T00:00Z", "Sat 02:30+02, Sun 02:30+02, Mon 02:30+01"),
        ("daily 2:30", "Europe/Berlin", "2026-10-25T02:10+01:00", "Mon 02:30+01, Tue 02:30+01, Wed 02:30+01"),
        ("0 * * * *", "Europe/Berlin", "2026-10-25T01:30+02:00", "Sun 02:00+02, Sun 02:00+01, Sun 03:00+01"),
        ("every 1h", "Europe/Berlin", "2026-03-29T00:30+01:00", "Sun 01:30+01, Sun 03:30+02, Sun 04:30+02"),
        ("daily 9am", "UTC-03:30", "2026-01-01T12:29Z", "Thu 09:00-0330, Fri 09:00-0330, Sat 09:00-0330"),
    ],
)
def test_a_clock_change_neither_skips_nor_doubles_a_run(when, zone_name, now, expected):
    assert coming(when, zone_name, now) == expected


def test_an_interval_keeps_its_beat_when_a_little_late_and_starts_afresh_after_a_missed_run():
    timing = split_timing("every 10m")[0]
    assert [next_time(timing, zone("UTC"), now, 6000) for now in (6003, 8990)] == [6600, 9590]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("europe/BERLIN", "Europe/Berlin"),
        ("new york.", "America/New_York"),
        ("São Paulo", "America/Sao_Paulo"),
        ("EST", "America/New_York"),
        ("utc", "UTC"),
        ("UTC+2", "UTC+02:00"),
        ("gmt -3:30", "UTC-03:30"),
    ],
)
def test_a_zone_is_known_as_people_write_it(written, name):
    assert zone_named(written) == name


@pytest.mark.parametrize(("written", "cure"), [("Berln", "mean Europe/Berlin"), ("UTC+25", "like"), ("../x", "like")])
def test_an_unknown_zone_is_refused_with_a_cure(written, cure):
    with pytest.raises(UserError, match=cure):
        zone_named(written)
