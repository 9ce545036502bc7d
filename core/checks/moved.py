"""Finds the tests that have not vanished but were moved or renamed."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from core.checks.changes import Changes, Sources
from core.checks.outline import title_of, without_case
from core.checks.report import Report

_TOKEN = re.compile(r"""(?P<value>"[^"]*"|'[^']*'|\d[\d.]*)|(?P<name>\w+)""")
_KINDS = ("value", "name")


def moved_tests(before: Report, now: Report, changes: Changes) -> dict[str, str]:
    """The new name of each test that is gone while a new one has its title, or nearly its source."""
    were, tests = before.tests or {}, now.tests or {}
    gone = [name for name, status in were.items() if status != "skipped" and name not in tests]
    new = [name for name, status in tests.items() if status != "skipped" and name not in were]
    if not (gone and new and (changes.to_old_tests or changes.in_new_code)):
        return {}
    likenesses: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
        (_last_part, _last_part),
        (title_of, title_of),
        *((partial(_shape, changes.tests_before, kept), partial(_shape, changes.tests_now, kept)) for kept in _KINDS),
    ]
    moved: dict[str, str] = {}
    for of_old, of_new in likenesses:
        taken, waiting = set(moved.values()), defaultdict(list)
        for name in reversed(new):
            if name not in taken:
                waiting[of_new(name)].append(name)
        for name in gone:
            if name not in moved and (likeness := of_old(name)) and waiting[likeness]:
                moved[name] = waiting[likeness].pop()
    return moved


def listed(moved: Mapping[str, str]) -> list[str]:
    """The moves for a person to read, without the cases of one test that only changed their places."""
    return list(dict.fromkeys(f"{old} → {new}" for old, new in moved.items() if without_case(old) != without_case(new)))


def renamed(report: Report, moved: Mapping[str, str]) -> Report:
    """A report of the old tests, under the names that they have now."""
    if not (moved and report.tests):
        return report
    return replace(
        report,
        tests={moved.get(name, name): status for name, status in report.tests.items()},
        details={moved.get(name, name): detail for name, detail in report.details.items()},
    )


def _last_part(test: str) -> str:
    return test.rpartition("::")[2]


def _shape(sources: Sources, kept: str, test: str) -> str:
    """A test's source with only one kind of token: its values, or its names."""
    return _TOKEN.sub(lambda token: token[kept] or "_", " ".join(sources.of(test)))
