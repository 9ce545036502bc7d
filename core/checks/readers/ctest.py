"""Reads the output of `ctest`, which prints a failed test's output under its result."""

import re
from collections.abc import Iterator, Sequence

from core.checks.report import RunResults, Status

_RESULT = re.compile(r" *(?:\d+/\d+ )?Test +#\d+: (.+?) (?:\.*   (Passed)|\.*((?:(?<=\.)[A-Z][\w ]{0,40})?\*\*\*.+))")
_DURATION = re.compile(r"[\d.]+ sec$")
_AFTER_OUTPUT = re.compile(r" +Start +\d+: |\d+% tests passed")
_SKIPPED = ("Skipped", "Not Run (Disabled)")


def read(lines: Sequence[str], found: RunResults) -> None:
    found.has_tests |= "No tests were found!!!" in lines
    results = {}
    for result, output in _sections(lines):
        if result:
            # `--repeat` prints a test again; its last result counts.
            results[result[1], result.string.partition("#")[2].partition(":")[0]] = (result, output)
    for (name, _), (result, output) in results.items():
        outcome = result[2] or _DURATION.sub("", result[3][:200]).replace("***", " ").strip()
        status: Status = "passed" if result[2] else "skipped" if outcome in _SKIPPED else "failed"
        detail = output if outcome == "Failed" and any(output) else [*output, f"CTest error: {outcome}"]
        found.test(name, status, "\n".join(detail))


def without_test_output(lines: Sequence[str]) -> list[str]:
    """Drops what the tests printed, which may look like another runner's report."""
    return [line for result, output in _sections(lines) if not result for line in output]


def _sections(lines: Sequence[str]) -> Iterator[tuple[re.Match[str] | None, list[str]]]:
    result = None
    output: list[str] = []
    for line in lines:
        if (following := _RESULT.match(line)) or (result and _AFTER_OUTPUT.match(line)):
            yield result, output
            result, output = following, []
        else:
            output.append(line)
    yield result, output
