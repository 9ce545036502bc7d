"""Telling a test file that only gained tests from one whose tests were changed."""

import re
from collections import Counter
from collections.abc import Iterator

_TEST = re.compile(
    r"\s*(?:(?:async )?def test|(?:it|test)(?:\.\w+)*[ (]+[\"'`]|func (?:Test|Example|Benchmark|Fuzz)"
    r"|#\[(?:\w+::)?test\]|(?:static )?void \w*test|TEST\w*\()"
)
_MARK = re.compile(r"\s*(?:@|#\[)")
# At a test's own depth, these still belong to it: the rest of its head, or its closing bracket.
_GOES_ON = re.compile(r"\s*(?:[)\]{}]|end\b|#\[|(?:pub |async )*fn )")
_IMPORT = re.compile(r"\s*(?:import|from|use|require)\b|.*\brequire\(")
_COMMENT = re.compile(r"\s*(?:# |//)")


def only_adds_tests(before: str, now: str) -> bool:
    """Every old test is there unchanged, and so is the code around them, apart from what new tests may need."""
    old_tests, old_rest = _outline(before)
    tests, rest = _outline(now)
    if old_tests - tests or not tests - old_tests:
        return False
    remaining = iter(rest)
    return all(any(_stands_for(line, old) for line in remaining) for old in old_rest)


def _stands_for(line: str, old: str) -> bool:
    """An import may have gained names."""
    return line == old or bool(_IMPORT.match(old) and set(re.findall(r"\w+", old)) <= set(re.findall(r"\w+", line)))


def _outline(text: str) -> tuple[Counter[str], list[str]]:
    """The text of each test, and all other lines."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip() and not _COMMENT.match(line)]
    tests: Counter[str] = Counter()
    rest, position = [], 0
    for start, end in _spans(lines):
        tests["\n".join(lines[start:end])] += 1
        rest += lines[position:start]
        position = end
    return tests, [*rest, *lines[position:]]


def _spans(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Where each test begins and ends, with the marks above it."""
    end = 0
    for index, line in enumerate(lines):
        if index < end or not _TEST.match(line):
            continue
        start = _first_mark(lines, index, end)
        end = index + 1
        while end < len(lines) and _belongs(lines[end], lines[end - 1], _depth(line)):
            end += 1
        yield start, end


def _first_mark(lines: list[str], index: int, earliest: int) -> int:
    first, depth = index, _depth(lines[index])
    for above in range(index - 1, earliest - 1, -1):
        if _depth(lines[above]) == depth and _MARK.match(lines[above]):
            first = above
        elif _depth(lines[above]) <= depth and not lines[above].lstrip().startswith(")"):
            break
    return first


def _belongs(line: str, previous: str, depth: int) -> bool:
    if _depth(line) != depth:
        return _depth(line) > depth
    has_ended = _depth(previous) == depth and previous.endswith(("}", ";", "end"))
    return not has_ended and _GOES_ON.match(line) is not None


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
