"""The rows that time `ralphbot run` beside other loop runners."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import against, fill, ms, stored_loop, wait_for
from benchmarks.runners import COMMANDS, Runner, make_repository, race, runner
from bot.access.chats import chat_for


def iteration(folder: Path) -> Iterator[str]:
    """one iteration on 200 files"""
    with ExitStack() as stack:
        took = race({name: _warmed_up(stack, name, folder / name) for name in COMMANDS}, 9, 25)
    yield ", ".join(f"{name} {ms(seconds)}" for name, seconds in took.items())
    yield against(took["ralphbot"], took["floor"], "the durable floor", 1.0)


def aged(folder: Path) -> Iterator[str]:
    """the same from iteration 2,000 on, and with 100,000 ended loops in the database"""
    own_chat = chat_for(str(folder / "full/repository"))
    fill(folder / "full", (stored_loop(n, n % 1000 or own_chat, state="done") for n in range(100_000)))
    with ExitStack() as stack:
        runners = {name: _warmed_up(stack, "ralphbot", folder / name) for name in ("new", "old", "full")}
        runners["old"].advance(2000)
        took = race(runners, 9, 15)
    yield f"a new loop {ms(took['new'])}"
    yield f"from iteration 2,000 {ms(took['old'])}, {against(took['old'], took['new'], 'that', 1.2)}"
    yield f"with 100,000 ended loops {ms(took['full'])}, {against(took['full'], took['new'], 'that', 1.2)}"


def large(folder: Path) -> Iterator[str]:
    """one iteration on 20,000 files"""
    # One repository serves both, since ralphbot works in a checkout of its own.
    repository = make_repository(folder / "repository", 20_000)
    with ExitStack() as stack:
        took = race({name: _warmed_up(stack, name, folder / name, repository) for name in ("ralphbot", "floor")}, 7, 6)
    yield ", ".join(f"{name} {ms(seconds)}" for name, seconds in took.items())
    yield against(took["ralphbot"], took["floor"], "the durable floor", 1.0)


def launch(folder: Path) -> Iterator[str]:
    """from launch to the first turn, on 200 files"""
    times: dict[str, list[float]] = {"ralphbot": [], "ralphify": []}
    for number in range(10):
        for name, seconds in times.items():
            place = folder / f"{name}{number}"
            repository = make_repository(place / "repository", 200)
            fill(place, ())
            began = time.time()
            with runner(name, place, repository) as one:
                seconds.append(wait_for(one.ticks, one.process)[0] - began)
    # The first run of each compiles its modules.
    took = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    yield ", ".join(f"{name} {ms(seconds)}" for name, seconds in took.items())
    yield against(took["ralphbot"], took["ralphify"], "ralphify's", 1.5)


def _warmed_up(stack: ExitStack, name: str, folder: Path, repository: Path | None = None) -> Runner:
    one = stack.enter_context(runner(name, folder, repository or make_repository(folder / "repository", 200)))
    one.advance(5)
    return one
