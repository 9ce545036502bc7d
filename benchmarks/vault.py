"""How long an idle cycle takes in a vault with many finished tasks."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import verdict
from bot.access.chats import VAULT_CHAT
from bot.app import open_app
from bot.settings import Settings
from bot.vault.cycle import Vault
from core.loop.modes import VAULT
from core.loop.state import Limits, Loop
from storage.sqlite.store import Store
from storage.sqlite.vault_tasks import VaultTask

SIZES = (100, 1_000, 10_000)
REPEATS, TURNS = 20, 5


async def fill(store: Store, root: Path, chat: str, size: int) -> None:
    """What that many tasks leave in the folders and in the tables that a cycle reads."""
    async with store.database.transaction():
        for key in map("task{}".format, range(size)):
            (root / "Work" / key).mkdir()
            for path in (f"Done/{key}.md", f"Plans/{key}.plan.md"):
                (root / path).write_text(key)
            await store.loops.add(Loop(key, chat, VAULT_CHAT, VAULT, Limits(), key, key, 0, lane=key, state="done"))
            await store.vault_tasks.put(VaultTask(key, chat, f"{key}.md", key, "done", key, path=f"Done/{key}.md"))
            for _ in range(TURNS):
                await store.ledger.add(VAULT_CHAT, 0.01, time.time())


async def measure(size: int, folder: Path) -> list[float]:
    (root := folder / "vault").mkdir(parents=True)
    settings = Settings(home=folder / "home", workspace=folder / "workspace", vault=root, sandbox="none")
    async with open_app(settings, check_agent=False) as services:
        vault = Vault(services, root)
        await fill(services.store, root, vault.chat, size)
        seconds = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            await vault.cycle()
            seconds.append(time.perf_counter() - started)
    assert f"| done | {size} |" in (root / "Dashboard.md").read_text("utf-8")
    return seconds


def idle_cycle(folder: Path) -> Iterator[str]:
    """an idle cycle of a vault with many finished tasks"""
    for size in SIZES:
        seconds = asyncio.run(measure(size, folder / str(size)))
        yield f"{size:>6,} done  median {statistics.median(seconds) * 1e3:5.1f} ms  worst {max(seconds) * 1e3:5.1f} ms"
    yield f"the last median (within 100 ms: {verdict(statistics.median(seconds) < 0.1)})"
