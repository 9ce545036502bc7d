"""Reads the output of `go test -v`, and of `go test -json`, which carries the same lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from core.checks.report import RunResults, Status

_STATUSES: dict[str, Status] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_RUNNING = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_BUILDING = re.compile(r"# \[?([^\s\]]+)")
_BUILD_ERROR = re.compile(r"\S+\.go:\d+")
_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)(?:\t|$| \[)")


def read(lines: Sequence[str], found: RunResults) -> None:
    outputs = [lines, *_unwrapped(lines)]
    errors = _build_errors(line for output in outputs for line in output)
    for output in outputs:
        _read_verbose(output, errors, found)


def _build_errors(lines: Iterable[str]) -> dict[str, list[str]]:
    """The compiler's errors by package. They are printed apart from the package's result."""
    errors: dict[str, list[str]] = {}
    package = ""
    for line in lines:
        if heading := _BUILDING.match(line):
            package = heading[1].removesuffix("_test")
        elif package and _BUILD_ERROR.match(line):
            errors.setdefault(package, []).append(line)
        elif not line.startswith("\t"):
            package = ""
    return errors


def _unwrapped(lines: Sequence[str]) -> Iterable[list[str]]:
    packages: defaultdict[str, list[str]] = defaultdict(list)
    for line in lines:
        if line.startswith(('{"Time":', '{"Action":', '{"ImportPath":')):
            try:
                event = json.loads(line)
            except (ValueError, RecursionError):
                continue
            packages[str(event.get("Package"))].append(str(event.get("Output", "")))
    return ("".join(parts).splitlines() for parts in packages.values())


def _read_verbose(lines: Sequence[str], errors: dict[str, list[str]], found: RunResults) -> None:
    """Reads tests, holding them back until their package is named, which comes after them."""
    results: list[tuple[str, Status]] = []
    printed: defaultdict[str, list[str]] = defaultdict(list)
    running = ""
    for line in lines:
        if start := _RUNNING.match(line):
            running = start[1]
        elif result := _RESULT.search(line):
            results.append((result[2], _STATUSES[result[1]]))
        elif package := _PACKAGE.match(line):
            found.has_tests = True
            for name, status in results:
                found.test(f"{package[2]}::{name}", status, "\n".join(printed[name]))
            if package[1] == "FAIL" and all(status != "failed" for _, status in results):
                # A package may fail for an error in one that it imports.
                cause = errors.get(package[2]) or printed[running] or next(iter(errors.values()), [])
                found.test(package[2], "failed", "\n".join([*cause, line]))
            results = []
            running = ""
            printed.clear()
        else:
            printed[running].append(line)
