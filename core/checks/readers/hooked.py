"""What our hooks in unittest, node --test, jest and vitest write: a JSON list on each line.

`[name, status, detail]` is a test. `[]` says that a runner started, so that an empty suite is still a report.
"""

import json

from core.checks.readers.found import Found, UnreadableError


def read(results: bytes, found: Found) -> None:
    for line in results.splitlines():
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UnreadableError("its test report is broken") from error
        match entry:
            case []:
                found.has_tests = True
            case [str(name), "passed" | "failed" | "skipped" as status, str(detail)]:
                found.test(name, status, detail)
            case _:
                raise UnreadableError("its test report is broken")
