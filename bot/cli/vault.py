"""`ralphbot vault`: a folder of task files, with no chat."""

import asyncio
from functools import partial
from pathlib import Path

from bot.app import open_app
from bot.settings import Settings
from bot.vault.config import read_config
from bot.vault.cycle import Taken, Vault
from bot.vault.folders import Folders
from bot.vault.preview import preview
from core.errors import UserError


async def vault(settings: Settings, directory: Path, *, once: bool, dry_run: bool) -> int:
    root = directory.expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file. Name the vault's folder.")
    config = read_config(root)
    if dry_run:
        print(*await preview(Folders(root), config), sep="\n")
        return 0
    # Without the token no pause is copied to the owner, whose answer would reach another process.
    async with open_app(settings.model_copy(update={"vault": root, "telegram_bot_token": None})) as services:
        try:
            running = Vault(services, root, echo=partial(print, flush=True))
        except Taken as taken:
            if not once:
                raise
            print(taken)
            return 0
        await services.brake.fit(running.chat.__eq__)
        async with asyncio.TaskGroup() as group:
            watch = group.create_task(services.brake.watch())
            await (running.cycle() if once else running.run())
            watch.cancel()
    return 0
