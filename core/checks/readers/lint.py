"""Reads the findings of linters, type checkers and compilers. Warnings that fail nothing are left out."""

import re
from collections.abc import Iterator, Sequence

from core.checks.report import RunResults

_FILE = r"(?P<file>[^\s:(][^:(]*\.\w+)"
_ONE_LINE = [
    re.compile(pattern)
    for pattern in (
        # ruff, flake8, pylint
        rf"{_FILE}(?::cell \d+)?:\d+:\d+: (?P<rule>[A-Z]+\d+(?=[: ])|(?!note|warning)[\w-]+(?=:)):? "
        r"(?:\[\*\] )?(?P<message>.+)",
        # mypy, C compilers
        rf"{_FILE}(?::\d+)*: (?:fatal )?error: (?P<message>.+?)(?:  \[(?P<rule>[\w-]+)\])?$",
        # tsc, plain and pretty
        rf"{_FILE}(?:\(\d+,\d+\):|:\d+:\d+ -) error (?P<rule>TS\d+): (?P<message>.+)",
        # go vet, go build
        r"(?:vet: )?(?P<file>[^\s:]+\.go):\d+:\d+: (?P<message>.+)",
        # ruff format, black
        r"[Ww]ould (?P<message>reformat):? (?P<file>.+)",
    )
]
_HEADING = re.compile(r"(?:error(?:\[(?P<code>[\w-]+)\])?:|(?P<rule>[A-Z]+\d+)(?: \[\*\])?) (?P<message>.+)")
_ARROW = re.compile(r" *--> (.+?):\d+:\d+$")
_ESLINT = re.compile(r" +\d+:\d+ +(error|warning) +(.+?)(?:  +(\S+))?$")
_LINE_NUMBER = re.compile(r"\b(lines?) \d+|:\d+:\d+")


def read(lines: Sequence[str], found: RunResults) -> None:
    for file, rule, message, original in (*_one_liners(lines), *_with_arrows(lines), *_eslint(lines)):
        found.finding(f"{file.removeprefix('./')}: {rule or 'error'}: {_LINE_NUMBER.sub('', message)}", original)


def _one_liners(lines: Sequence[str]) -> Iterator[tuple[str, str | None, str, str]]:
    for line in lines:
        if match := next(filter(None, (pattern.match(line) for pattern in _ONE_LINE)), None):
            yield match["file"], match.groupdict().get("rule"), match["message"], line


def _with_arrows(lines: Sequence[str]) -> Iterator[tuple[str, str | None, str, str]]:
    """The findings of rustc, clippy and ruff's full format, which name the place under the message."""
    for index, line in enumerate(lines[1:]):
        if (place := _ARROW.match(line)) and (heading := _HEADING.match(lines[index])):
            excerpt = "\n".join(lines[index : index + 8]).partition("\n\n")[0]
            yield place[1], heading["code"] or heading["rule"], heading["message"], excerpt


def _eslint(lines: Sequence[str]) -> Iterator[tuple[str, str | None, str, str]]:
    warnings_fail = any(line.startswith("ESLint found too many warnings") for line in lines)
    file = ""
    for line in lines:
        if match := _ESLINT.match(line):
            if warnings_fail or match[1] == "error":
                yield file, match[3], match[2], f"{file}:{line.strip()}"
        elif line and not line[0].isspace():
            file = line
