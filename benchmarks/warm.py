"""The row that times the start of a project's second loop beside that of its first."""

import signal
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import TIMEOUT, against, fill, running, wait_for
from benchmarks.runners import AGENT, COMMANDS, make_repository
from tests.support.wheels import add_pytest, add_wheel

PROJECTS = 3
SUITE = """import time

import pytest
import rates


@pytest.mark.parametrize("number", range(100))
def test_rate(number):
    time.sleep(0.1)
    assert rates.VAT == 19
"""
FILES = {"requirements.txt": "pytest\nrates\n", "test_rates.py": SUITE}


def second_loop(folder: Path) -> Iterator[str]:
    """from launch to the first turn, on a project with packages and a 10 s suite"""
    (index := folder / "index").mkdir()
    add_pytest(index)
    add_wheel(index, "rates", {"rates.py": "VAT = 19\n"})
    times = []
    for number in range(PROJECTS):
        place = folder / str(number)
        repository = make_repository(place / "repository", 200, FILES)
        fill(place, ())
        times.append([_time_to_first_turn(place, repository, index) for _ in range(2)])
    first, second = map(statistics.median, zip(*times, strict=True))
    yield f"the first loop {first:.2f} s, the second {second:.2f} s"
    yield against(second, first, "the first", 0.2)


def _time_to_first_turn(place: Path, repository: Path, index: Path) -> float:
    def new_ticks() -> list[str]:
        return [tick for log in {*place.glob(logs)} - earlier for tick in log.read_text().split()]

    logs = "workspace/checkouts/*/ticks.log"
    earlier, began = {*place.glob(logs)}, time.time()
    variables = {"RALPH_AGENT_COMMAND": AGENT, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}
    with running(COMMANDS["ralphbot"], place, repository, **variables) as process:
        seconds = float(wait_for(new_ticks, process)[0]) - began
        process.send_signal(signal.SIGINT)
        process.wait(TIMEOUT)
    with running([COMMANDS["ralphbot"][0], "reply", "/cancel"], place, repository, **variables) as process:
        process.wait(TIMEOUT)
    return seconds
