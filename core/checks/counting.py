"""Counting each test once, however many commands run it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from core.checks.commands import folder_of
from core.checks.report import Report, Status
from core.loop.verdict import Tally

Key = tuple[str, int]
"""A test's short name, and which of its namesakes it is."""

_PATH = re.compile(r"\A(?:[^: ]*[/.])?(?=[^:./ ]+::)")


def distinct_tests(reports: Mapping[str, Report]) -> dict[Key, Status]:
    """Each test once. Packages in different folders have different tests, and a command at the root may run any."""
    by_folder: defaultdict[str, dict[Key, Status]] = defaultdict(dict)
    for command, report in reports.items():
        for run in _runs([(_short(name), status) for name, status in (report.tests or {}).items()]):
            _merge(by_folder[folder_of(command)], run)
    at_root = by_folder.pop("", {})
    _merge(at_root, _numbered((name, status) for tests in by_folder.values() for (name, _), status in tests.items()))
    return at_root


def total(reports: Mapping[str, Report]) -> Tally | None:
    """The count of distinct tests. None if no test is known by name."""
    statuses = Counter(distinct_tests(reports).values())
    return Tally(statuses["passed"], statuses["failed"], statuses["skipped"]) if statuses else None


def _short(name: str) -> str:
    """A test's name without the path before its file, which depends on the runner and its folder."""
    name = re.sub(r" #\d+$", "", name)
    return _PATH.sub("", re.sub(r"\.(?:py|rb|[cm]?[jt]sx?)(?=::)", "", name, count=1))


def _runs(tests: list[tuple[str, Status]]) -> list[dict[Key, Status]]:
    """Splits the results of a script that runs its whole suite several times, as under two environments."""
    times = Counter(name for name, _ in tests)
    runs: list[dict[Key, Status]] = [{} for _ in range(math.gcd(*times.values()) if len(times) > 1 else 1)]
    for (name, number), status in _numbered(tests).items():
        run, place = divmod(number, times[name] // len(runs))
        runs[run][name, place] = status
    return runs


def _numbered(tests: Iterable[tuple[str, Status]]) -> dict[Key, Status]:
    seen: Counter[str] = Counter()
    numbered = {}
    for name, status in tests:
        numbered[name, seen[name]] = status
        seen[name] += 1
    return numbered


def _merge(known: dict[Key, Status], more: Mapping[Key, Status]) -> None:
    """Adds results. A failure under any command counts, and a test is skipped only if no command ran it."""
    for key, status in more.items():
        if status == "failed" or known.get(key, "skipped") == "skipped":
            known[key] = status
