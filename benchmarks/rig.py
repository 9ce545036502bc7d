"""What the rows share: programs in a clean environment, a filled database, and the verdict on a figure."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from core.loop.events import Began
from core.loop.modes import SPRINT
from core.loop.plan import Step
from core.loop.state import Limits, Loop
from storage.sqlite.store import Store

T = TypeVar("T")

RALPHBOT = Path(sys.executable).with_name("ralphbot")
PATIENCE = 300


@contextmanager
def running(command: Sequence[object], folder: Path, cwd: Path | None = None, **env: str) -> Iterator[subprocess.Popen]:
    """Its home and its output are in `folder`."""
    folder.mkdir(exist_ok=True)
    homes = {"HOME": folder / "user", "RALPH_HOME": folder / "home", "RALPH_WORKSPACE": folder / "workspace"}
    with (folder / "output").open("ab") as output:
        process = subprocess.Popen(
            [*map(str, command)],
            cwd=cwd or folder,
            env={"PATH": os.environ["PATH"], **homes, **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    except TimeoutError as error:
        error.add_note((folder / "output").read_text(errors="replace")[-2000:])
        raise
    finally:
        process.kill()
        process.wait()


def wait_for(condition: Callable[[], T], process: subprocess.Popen, every: float = 0.05) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if process.poll() is not None or time.monotonic() > deadline:
            raise TimeoutError(f"{process.args} ended or is stuck")
        time.sleep(every)
    return found


def stored_loop(number: int, chat: object, **standing: object) -> Loop:
    steps = tuple(Step(f"Step {step} of task {number}") for step in range(1, 6))
    goal = f"Task {number}"
    return Loop(f"{number:010x}", str(chat), str(chat), SPRINT, Limits(), goal, goal, 0, steps=steps, **standing)


def fill(folder: Path, loops: Iterable[Loop]) -> None:
    """Each loop gets a snapshot and a journal row in the database of the program that will run in `folder`."""

    async def store_all() -> None:
        async with Store.open(folder / "home") as store, store.database.transaction():
            for loop in loops:
                await store.loops.add(loop)
                await store.loops.save(loop, Began(), 0)

    asyncio.run(store_all())


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def verdict(holds: bool) -> str:
    return "holds" if holds else "MISSED"


def against(figure: float, other: float, name: str, at_most: float) -> str:
    return f"{figure / other:.2f}x {name} (at most {at_most}x: {verdict(figure <= at_most * other)})"
