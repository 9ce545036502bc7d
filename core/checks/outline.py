"""The tests in a source file of any language, found by their first line and their indentation."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from core.text import indentation, lazy_pattern

_TEST = lazy_pattern(
    r"\s*(?:(?:async )?def test|(?:it|test)(?:\.\w+)*[ (]+[\"'`]|func (?:Test|Example|Benchmark|Fuzz)"
    r"|#\[(?:\w+::)?test\]|(?:static )?void \w*test|TEST\w*\()"
)
_MARK = lazy_pattern(r"\s*(?:@|#\[)")
# At a test's own depth, these still belong to it: the rest of its head, or its closing bracket.
_GOES_ON = lazy_pattern(r"\s*(?:[)\]{}]|end\b|#\[|(?:pub |async )*fn )")
_IMPORT = lazy_pattern(r"\s*(?:import|from|use|require)\b|.*\brequire\(")
_BINDING = lazy_pattern(r"(?:def|class|function|const|let|var) (\w+)|([\w.]+) *=(?!=)|from \S+ import (.*)")
_FUNCTION = lazy_pattern(r"^\s*(?:async )?def \w+", re.MULTILINE)
_COMMENT = lazy_pattern(r"\s*(?:# |//)")
_TITLE = lazy_pattern(
    r"""\b(?:def|fn|func|void) (\w+)|^\s*(?:it|test)(?:\.\w+)*[ (]+(["'`])(.*?)(?<!\\)\2"""
    r"""|^\s*TEST\w*\((?:\w+, *)?(\w+)""",
    re.MULTILINE,
)
# Parameters, the number of a namesake, and the place by which TAP knows a test that has no title.
_CASE = lazy_pattern(r"(?:\[.*\])?(?: #\d+)?$|(?<=\btest) \d+$")
_GO_SUBTEST = lazy_pattern(r"^(Test\w*)/.*")


def sources_by_title(text: str) -> Iterator[tuple[str, str]]:
    """Each test's title, and its source without the title, the comments and the layout."""
    for source in _outline(text)[0]:
        if found := _TITLE.search(source):
            group = found.lastindex or 0
            yield found[group], " ".join((source[: found.start(group)] + source[found.end(group) :]).split())


def title_of(test: str) -> str:
    """What a test of a report is called in its source: its identity without file, groups and parameters."""
    return _GO_SUBTEST.sub(r"\1", without_case(test).rpartition("::")[2])


def without_case(test: str) -> str:
    return _CASE.sub("", test, count=1)


def only_adds_tests(before: str, now: str) -> bool:
    """Whether a file only gained tests: the old tests and the code around them are unchanged, and mean the same."""
    old_tests, old_rest = _outline(before)
    tests, rest = _outline(now)
    if old_tests - tests or not tests - old_tests:
        return False
    added = _added_lines(old_rest, rest)
    if added is None or _bound_names(added) & set(re.findall(r"\w+", "\n".join(old_tests))):
        return False
    # A function takes the place of an earlier one of its name, unless it is in a class of its own.
    twins = {*_FUNCTION.findall("\n".join(old_tests))} & {*_FUNCTION.findall("\n".join(tests - old_tests))}
    has_new_class = any(line.lstrip().startswith("class ") for line in added)
    return all(has_new_class and indentation(twin) for twin in twins)


def _added_lines(before: list[str], now: list[str]) -> list[str] | None:
    """The lines that are new, or None if an old line has changed or gone."""
    added, position = [], 0
    for line in now:
        if position < len(before) and _stands_for(line, before[position]):
            position += 1
        else:
            added.append(line)
    return added if position == len(before) else None


def _bound_names(lines: Iterable[str]) -> set[str]:
    """The names that these lines define or assign to at the top level."""
    bindings = filter(None, map(_BINDING.match, lines))
    return {name for binding in bindings for name in re.findall(r"\w+", " ".join(filter(None, binding.groups())))}


def _stands_for(line: str, old: str) -> bool:
    """Whether a line is the old one, or the old import with more names."""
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
        while end < len(lines) and _belongs(lines[end], lines[end - 1], indentation(line)):
            end += 1
        yield start, end


def _first_mark(lines: list[str], index: int, earliest: int) -> int:
    first, depth = index, indentation(lines[index])
    for above in range(index - 1, earliest - 1, -1):
        if indentation(lines[above]) == depth and _MARK.match(lines[above]):
            first = above
        elif indentation(lines[above]) <= depth and not lines[above].lstrip().startswith(")"):
            break
    return first


def _belongs(line: str, previous: str, depth: int) -> bool:
    if indentation(line) != depth:
        return indentation(line) > depth
    has_ended = indentation(previous) == depth and previous.endswith(("}", ";", "end"))
    return not has_ended and _GOES_ON.match(line) is not None
