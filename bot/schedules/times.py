"""When a schedule comes due. Times are seconds since the epoch, which no clock change touches."""

from datetime import datetime, tzinfo

from cronsim import CronSim

from storage.sqlite.schedules import Timing


def next_time(timing: Timing, zone: tzinfo, now: float, last_due: float | None = None) -> float:
    """Always after `now`, so that however many runs were missed, one makes up for them."""
    if timing.seconds:
        on_the_beat = (last_due or now) + timing.seconds
        return on_the_beat if on_the_beat > now else now + timing.seconds
    times = (time.timestamp() for time in CronSim(timing.cron, datetime.fromtimestamp(now, zone)))
    # Asked during the hour that autumn repeats, cronsim answers with times of that hour's first pass.
    return next(time for time in times if time > now)


def times_from(due_at: float, timing: Timing, zone: tzinfo, how_many: int) -> list[float]:
    times = [due_at]
    while len(times) < how_many:
        times.append(next_time(timing, zone, times[-1]))
    return times
