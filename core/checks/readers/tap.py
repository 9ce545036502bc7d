"""Reads the Test Anything Protocol, with indented subtests."""

import re
from collections.abc import Sequence

from core.checks.report import RunResults, Status
from core.text import lazy_pattern

_PLAN = lazy_pattern(r"TAP version \d+$|1\.\.\d+( *#.*)?$")
_SUBTEST = lazy_pattern(r"( *)# Subtest: (.*)")
_RESULT = lazy_pattern(r"( *)(not )?ok(?: +(\d+))?(?: +(?:- )?(.*))?$")
_DIRECTIVE = lazy_pattern(r"(?:^| )# *(?:(skip|todo)|time=).*", re.IGNORECASE)


def read(lines: Sequence[str], found: RunResults) -> None:
    """Reads the command's own output, skipping the tests that a hook has reported."""
    for name, status, detail in _tests(lines, found):
        if found.titles[name]:
            found.titles[name] -= 1
        else:
            found.test(name, status, "\n".join(detail))


def read_hooked(lines: Sequence[str], found: RunResults) -> None:
    for name, status, detail in _tests(lines, found):
        found.titles[name] += 1
        found.test(name, status, "\n".join(detail))


def _tests(lines: Sequence[str], found: RunResults) -> list[tuple[str, Status, list[str]]]:
    if not any(map(_PLAN.match, lines)):
        return []
    found.has_tests = True
    tests: list[tuple[str, Status, list[str]]] = []
    groups: dict[int, str] = {}
    detail: list[str] = []
    in_yaml = False
    for line in lines:
        in_yaml = line.strip() == "---" or (in_yaml and line.strip() != "..." and line[:1] in ("", " "))
        if not in_yaml and (subtest := _SUBTEST.match(line)):
            groups[len(subtest[1])] = subtest[2]
            detail = []
        elif not in_yaml and (result := _RESULT.match(line)):
            groups = {depth: name for depth, name in groups.items() if depth < len(result[1])}
            name, status = _outcome(result)
            detail = []
            tests.append(("::".join([*groups.values(), name]), status, detail))
        elif line.startswith((" ", "#")) and line.strip() not in ("---", "..."):
            detail.append(line.removeprefix("  #"))
    return tests


def _outcome(result: re.Match[str]) -> tuple[str, Status]:
    text = result[4] or ""
    name = _DIRECTIVE.sub("", text).strip() or f"test {result[3] or ''}".strip()
    if (directive := _DIRECTIVE.search(text)) and directive[1]:
        return name, "skipped"
    return name, "failed" if result[2] else "passed"
