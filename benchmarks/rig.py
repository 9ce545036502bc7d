"""What the rows share: programs in a clean environment, a filled database, and the verdict on a figure."""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from core.loop.modes import SPRINT
from core.loop.plan import Step
from core.loop.state import Limits, Loop
from storage.sqlite.codec import encode
from storage.sqlite.database import migrate
from storage.sqlite.loops import SNAPSHOT_VERSION
from storage.sqlite.store import FILE_NAME

T = TypeVar("T")

RALPHBOT = Path(sys.executable).with_name("ralphbot")
TIMEOUT = 300
MISSED = "MISSED"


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
            start_new_session=True,  # Or a frozen one gets a hang-up when the shell that started us exits.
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
    deadline = time.monotonic() + TIMEOUT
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
    migrate(path := folder / "home" / FILE_NAME, TIMEOUT)
    rows = ((one.id, one.queue, one.state, bool(one.job), one.due_at, SNAPSHOT_VERSION, encode(one)) for one in loops)
    # Through the store, 100,000 loops would take a minute.
    with closing(sqlite3.connect(path)) as database, database:
        columns = "id, chat, state, busy, due_at, version, snapshot"
        database.executemany(f"INSERT INTO loops ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        database.execute("INSERT INTO journal (loop, at, kind, event) SELECT id, 0, 'Began', '{}' FROM loops")


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def verdict(holds: bool) -> str:
    return "holds" if holds else MISSED


def against(figure: float, other: float, name: str, at_most: float) -> str:
    return f"{figure / other:.2f}x {name} (at most {at_most}x: {verdict(figure <= at_most * other)})"
