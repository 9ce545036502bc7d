"""The loop that a task file becomes."""

from dataclasses import replace
from pathlib import Path

from bot.chat.exchange import Services
from bot.chat.flags import Flags
from bot.chat.incoming import Incoming
from bot.chat.new_loop import Origin, new_loop
from bot.chat.post import VAULT_CHAT
from bot.chat.triggers import Trigger
from bot.vault.reading import Reading
from core.loop.modes import SPRINT, Mode
from core.loop.state import Loop
from core.loop.task import Place
from core.text import one_line, printable
from storage.sqlite.vault_tasks import Task

LISTING_LENGTH = 2000


def loop_for(services: Services, task: Task, reading: Reading, place: Place, mode: Mode, earlier: Loop | None) -> Loop:
    """`earlier` ran the task before its file was edited."""
    files = [services.sites.spooled(name, data) for name, data in reading.attachments.items()]
    goal = services.sites.secrets.masked(task.chat, reading.goal)
    trigger = Trigger(SPRINT.name, goal, Flags(max_iterations=mode.max_iterations))
    place = replace(place, bearings=_bearings(task, place))
    loop = new_loop(services, Incoming(task.chat, VAULT_CHAT), trigger, None, files, Origin())
    loop = replace(loop, mode=mode, title=task.name, lane=task.id, place=place, has_read_mail=reading.is_mail)
    if earlier is None:
        return loop
    return replace(loop, acted=earlier.acted, has_read_mail=loop.has_read_mail or earlier.has_read_mail)


def _bearings(task: Task, place: Place) -> str:
    """Under Landlock the top of the vault cannot be listed."""
    paths = sorted(path for path in Path(place.readable[0]).iterdir() if str(path) not in place.hidden)
    names = one_line(", ".join(path.name for path in paths if not path.name.startswith(".")), LISTING_LENGTH)
    return printable(f"The task is the file {task.name}. The user's vault holds: {names or 'no other notes'}.")
