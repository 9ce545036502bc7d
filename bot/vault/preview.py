"""What the next cycle would do, from the folders alone. Nothing is written."""

from collections.abc import AsyncIterator

from bot.vault import notes
from bot.vault.approvals import APPROVED, REJECTED
from bot.vault.config import VaultConfig
from bot.vault.folders import Folders
from bot.vault.task_files import read_task
from core.errors import UserError
from core.text import count, printable


async def preview(folders: Folders, config: VaultConfig) -> list[str]:
    halted = ["Nothing runs while STOP exists. Without it:"] if (folders.root / "STOP").exists() else []
    lines = [f"Would read {name}/{path.name}" for name in (APPROVED, REJECTED) for path in folders.files_in(name)]
    lines += [f"Would go on with Work/{path.name}, unless it awaits approval" for path in folders.files_in("Work")]
    lines += [line async for line in _tasks(folders, config.max_actions_per_cycle)]
    return [*halted, *map(printable, lines or ["Nothing to do."])]


async def _tasks(folders: Folders, quota: int) -> AsyncIterator[str]:
    later = 0
    for path in (arrival.path for arrival in folders.arrivals()):
        if notes.ends_with_question(path):
            yield f"Would look for an answer in {path.name}"
        elif not quota:
            later += 1
        else:
            try:
                await read_task(path)
            except UserError as reason:
                yield f"Would move {path.name} to Failed. {reason}"
            else:
                quota -= 1
                yield f"Would run {path.name}"
    if later:
        yield f"{count(later, 'more file')} would wait for a later cycle."
