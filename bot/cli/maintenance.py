"""`ralphbot backup`, `restore` and `tidy`."""

import time
from pathlib import Path

from bot.settings import Settings
from core.errors import UserError
from core.text import count
from storage import backup
from storage.sqlite.store import FILE_NAME


def back_up(settings: Settings, file: Path) -> None:
    names = backup.back_up(settings.home, file)
    print(f"Saved {', '.join(names)} in {file}. It holds the key to the chats' secrets, so keep it private.")
    print(f"Left out: .env, the logs, the vault, the projects, and the loops' directories in {settings.workspace}.")


def restore(settings: Settings, file: Path) -> None:
    if not file.is_file():
        raise UserError(f"There is no file {file}: name one that `ralphbot backup` wrote.")
    print(f"Restored {', '.join(backup.restore(file, settings.home))} in {settings.home}.")
    print("Open loops go on from the time of the backup, so an action carried out since then may run again.")


async def tidy(settings: Settings) -> int:
    from bot import app
    from bot.background import retention

    if not (settings.home / FILE_NAME).exists():
        raise UserError(f"There is no database in {settings.home}: check RALPH_HOME.")
    async with app.open_app(settings, check_agent=False, check_actions=False) as services:
        print(f"Cleared {count(await retention.tidy(services, time.time()), 'loop')}.")
    return 0
