"""How long the gate takes to load a baseline and compare a run with it."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import verdict
from core.checks.baseline import Baseline
from core.checks.compare import Rules, compare, tally
from core.checks.report import Report, Status

SIZES = (12_500, 25_000, 50_000, 100_000, 200_000)
REPEATS = 5


def measure(size: int, folder: Path) -> float:
    """The least processor time of a few runs. A tenth of the tests failed before, and the last one is newly broken."""
    names = [f"tests/area_{number % 100}/test_module.py::test_case_{number}" for number in range(size)]
    tests: dict[str, Status] = {name: "passed" if index % 10 else "failed" for index, name in enumerate(names)}
    Baseline({"pytest": Report(1, tests=tests, kind="tests")}, detected=True, files={}).save(folder)
    now = Report(1, tests={**tests, names[-1]: "failed"}, kind="tests")
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        before = Baseline.load(folder).reports["pytest"]
        comparison, tallies = compare(before, now, Rules()), (tally(before), tally(now))
        seconds.append(time.process_time() - started)
        assert comparison.failures == (names[-1],) and tallies[0] != tallies[1]
    return min(seconds)


def compare_runs(folder: Path) -> Iterator[str]:
    """the gate loads a baseline and compares a run with it"""
    for size in SIZES:
        seconds = measure(size, folder)
        yield f"{size:>7,} results  {seconds * 1e3:6.1f} ms  {seconds / size * 1e6:.2f} µs each"
        if size == 50_000:
            yield f"        (within 1 s: {verdict(seconds < 1)})"
