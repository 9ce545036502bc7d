"""`ralphbot status`: every loop, read beside whatever is running."""

import json

from bot.chat.texts.progress import headline
from bot.settings import Settings
from core.loop.state import Loop
from core.text import printable
from storage.sqlite.store import FILE_NAME, Store


async def status(settings: Settings, *, as_json: bool) -> int:
    loops = []
    if (settings.home / FILE_NAME).exists():
        async with Store.open(settings.home) as store:
            loops = await store.loops.all()
    if as_json:
        print(json.dumps([_described(loop) for loop in loops], indent=2))
    else:
        rows = [f"{loop.id}  {loop.chat}  {loop.title}\n    {headline(loop)}" for loop in loops]
        print(printable("\n".join(rows)) or "No loops yet.")
    return 0


def _described(loop: Loop) -> dict[str, object]:
    tests = loop.tests
    return {
        "id": loop.id,
        "chat": loop.chat,
        "mode": loop.mode.name,
        "state": loop.state,
        "title": loop.title,
        "goal": loop.goal,
        "iteration": loop.iteration,
        "directory": loop.directory or None,
        "branch": loop.branch or None,
        "cost_usd": loop.cost_usd,
        "steps": [{"title": step.title, "done": step.passed} for step in loop.steps],
        "tests": tests and {"passing": tests.passed, "failing": tests.failed, "skipped": tests.skipped},
    }
