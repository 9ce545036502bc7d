"""The messages about schedules."""

from collections.abc import Sequence
from datetime import datetime

from bot.chat.texts.spans import MAX_BUTTONS, Part, bold, code, lines, message, quoted
from bot.schedules.timing import times_from
from bot.settings.zones import EXAMPLES
from core.loop.state import Loop
from core.messages import Button, Message
from core.text import count, one_line
from core.zones import zone
from storage.sqlite.schedules import Schedule, Timing

TIMES_SHOWN = 3
WHICH_ZONE = f"Which time zone is this chat in? Reply with one like {EXAMPLES}, or send it with /timezone."


def next_times(due_at: float, timing: Timing, zone_name: str, *, many: str, once: str) -> Part:
    """The first few times after the words `many`, or the only one after `once`."""
    times = times_from(due_at, timing, zone(zone_name), TIMES_SHOWN)
    first, *later = (shown_time(at, timing, zone_name) for at in times)
    if later:
        return lines(f"{many}, in {zone_shown(zone_name)}:", *(f"• {one}" for one in (first, *later)))
    return [f"{once} {first}, {zone_shown(zone_name)}."]


def confirmed(schedule: Schedule, zone_name: str, notes: Sequence[str] = ()) -> Message:
    assert schedule.due_at
    when = next_times(schedule.due_at, schedule.timing, zone_name, many="Next runs", once="It runs once, on")
    text = lines(["⏰ Scheduled as ", _entry(schedule)], when, *map(quoted, notes))
    return message(text, buttons=[_remove(schedule)])


def listed(schedules: Sequence[Schedule], zone_name: str) -> Message:
    rows = [described(schedule, zone_name) for schedule in schedules]
    footer = f"Times are in {zone_name or 'UTC'}. /unschedule and a number removes one."
    text = lines(*rows, footer if all(schedule.due_at for schedule in schedules) else WHICH_ZONE)
    return message(text, buttons=map(_remove, schedules[:MAX_BUTTONS]))


def described(schedule: Schedule, zone_name: str) -> Part:
    return [_entry(schedule), _next_run(schedule, zone_name)]


def removed(schedules: Sequence[Schedule], going: Sequence[Loop]) -> Message:
    rows: list[Part] = [["Removed schedule ", _entry(schedule)] for schedule in schedules]
    rows += [["The run of ", quoted(run.title), " that has begun goes on."] for run in going]
    buttons = [Button(f"Cancel {one_line(run.title, 30)}", "/cancel", run.id) for run in going[:MAX_BUTTONS]]
    return message(lines(*rows), buttons=buttons)


def zone_is(zone_name: str, now: float) -> str:
    return f"This chat's time zone is {zone_name}, where it is {datetime.fromtimestamp(now, zone(zone_name)):%H:%M}."


def still_going(schedule: Schedule, run: Loop) -> Message:
    state = "waits for your answer" if run.pause else "is still going"
    cancel = Button("Cancel that run", "/cancel", run.id)
    return _skipped(schedule, f"the last one {state}. None starts until it ends.", cancel)


def cannot_start(schedule: Schedule, obstacle: str) -> Message:
    if schedule.timing.is_single:
        return message(
            "⏭ I dropped the single run of ", quoted(schedule.title), ": it cannot start. ", quoted(obstacle)
        )
    return _skipped(schedule, ["it cannot start. ", quoted(obstacle)], _remove(schedule))


def _skipped(schedule: Schedule, why: Part, button: Button) -> Message:
    so_far = f" That makes {schedule.skipped + 1:,} in a row." if schedule.skipped else ""
    return message("⏭ I skipped a run of ", quoted(schedule.title), ": ", why, so_far, buttons=[button])


def _entry(schedule: Schedule) -> Part:
    project: Part = [" on ", code(schedule.project)] if schedule.project else ""
    return [f"{schedule.number}: ", bold(schedule.title), project, " — ", quoted(schedule.timing.words)]


def _next_run(schedule: Schedule, zone_name: str) -> str:
    skipped = f" · {count(schedule.skipped, 'run')} skipped" if schedule.skipped else ""
    which = "once, on" if schedule.timing.is_single else "next"
    return f" · {which} {shown_time(schedule.due_at, schedule.timing, zone_name)}{skipped}" if schedule.due_at else ""


def shown_time(at: float, timing: Timing, zone_name: str) -> str:
    """The date and the time, with its seconds where they matter."""
    local = datetime.fromtimestamp(at, zone(zone_name))
    delay = round(at - timing.said_at) if timing.is_relative else timing.seconds
    seconds = f":{local:%S}" if delay % 60 else ""
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M}{seconds}"


def zone_shown(zone_name: str) -> str:
    return f"{zone_name} time" if zone_name else "UTC (/timezone sets yours)"


def _remove(schedule: Schedule) -> Button:
    return Button(f"Unschedule {schedule.number}", f"/unschedule {schedule.number}", schedule.lane)
