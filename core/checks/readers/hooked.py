"""Reads what our hooks in test runners write: a JSON value on each line.

`[name, status, detail]` is a test. `[runner]` says that a runner started, so that an empty suite is still a report.
`[]` says the same, and that any TAP in the command's output repeats these tests under other names.
`{"tap": text, "order": key}` is a whole run. `{"unloaded": file, "error": text}` is a file that did not load.
"""

import json

from core.checks.readers import tap
from core.checks.readers.excerpt import error_first
from core.checks.report import RunResults, UnreadableError
from core.text import printable


def read(results: bytes, found: RunResults) -> None:
    runs: list[tuple[str, str]] = []
    for line in results.splitlines():
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UnreadableError("its test report is broken") from error
        match entry:
            case [] | [str()]:
                found.has_tests = True
            case [str(name), "passed" | "failed" | "skipped" as status, str(detail)]:
                found.test(name, status, detail)
            case {"tap": str(text), "order": str(order)}:
                runs.append((order, text))
            case {"unloaded": str(file), "error": str(text)}:
                _unloaded(file, text, found)
            case _:
                raise UnreadableError("its test report is broken")
    # Tests of one title are numbered as they come, which must not depend on which package finished first.
    for _, text in sorted(runs, key=lambda run: run[0]):
        tap.read_hooked([line.rstrip() for line in printable(found.relative(text)).split("\n")], found)


def replaces_tap(results: bytes) -> bool:
    return b"[]" in results.splitlines()


def _unloaded(file: str, error: str, found: RunResults) -> None:
    """Records a file that did not load. As a test it would count as missing once it loads, so it is a finding."""
    found.has_tests = True
    found.finding(printable(f"{found.relative(file)}: failed to load"), error_first(printable(found.relative(error))))
