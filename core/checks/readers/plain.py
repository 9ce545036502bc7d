"""Reads the output of a failing command of unknown kind, without the parts that change from run to run."""

import re
from collections.abc import Sequence

from core.checks.readers.excerpt import names_an_error
from core.checks.report import RunResults
from core.text import any_of, lazy_pattern

_COUNTED = (
    r"(?:pass(?:ed|es|ing)?|fail(?:ed|ures?|ing|s)?|errors?|warnings?|problems?|issues?|skip(?:ped|s)?|pending|total"
    r"|tests?|examples?|specs?|suites?|checks?|cases?|runs?|assertions?|files?|items?|modules?)"
)
_CHANGING_PARTS = (
    r"\d{4}[-/]\d\d[-/]\d\d(?:T[\d:.+Z-]+)?|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?",
    r"\b(?:mon|tue|wed|thu|fri|sat|sun),? (?:\w{3} +\d+|\d+ \w{3})\b",
    r"\b0x[0-9a-f]{5,}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{12,}\b",
    r"(?<![\w.])(?:/var)?/tmp/[^\s'\":]*|\$TMPDIR/[^\s'\":]*",
    r"(?<=[\w)>]):\d+(?::\d+)?\b|(?<=\w)\(\d+,\d+\)|\b(?:lines?|col(?:umn)?|pid|seed)[ :=]+\d+",
    r"(?<=: )\d+:|^\s*\d+ *[|:)]",
    r"\b\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|(?:milli)?seconds?|min|minutes?|[kmg]i?b)\b|\b\d+(?:\.\d+)?%",
    r"\b(?:duration\w*|time|elapsed|took)[ :=]+[\d.]+\w*",
    # "case 2 failed" names a case; "2 failed" counts them.
    rf"(?<!case )(?<!test )(?<!check )(?<![\w#.-])\d+(?:(?:/| of | out of )\d+)? {_COUNTED}\b",
    rf"\b{_COUNTED}(?:: *|=)\d+\b|\[ *\d+/\d+\]",
)
# Nothing starts inside a word, and saying so first saves most of the time.
_CHANGING = lazy_pattern(rf"(?!(?<=[a-z])[a-z])(?:{'|'.join(_CHANGING_PARTS)})", re.IGNORECASE)
_SUCCESS = lazy_pattern(
    r"^\W*(?:ok|pass(?:ed)?)\b|^\s*[✓✔√]|(?<!not )\b(?:ok|pass|passed)\W*$"
    r"|^\s*(?:compiling|checking|downloading|downloaded|updating|locking|finished|npm notice)\b",
    re.IGNORECASE,
)
_FAILURE = lazy_pattern(r"\b(?:fail|failed|error|not|expected)\b", re.IGNORECASE)
_PROGRESS = lazy_pattern(r"[.FEsx]+|[\W_]*")

# Any other module may be the project's own, which the work has yet to write.
_PYTHON_TOOLS = "pytest|ruff|mypy|black|isort|flake8|pylint|pyright|pyflakes|pycodestyle|coverage|tox|nox|nose2|django"
_MISSING = any_of(
    rf"^\S*python[\d.]*: No module named (?:{_PYTHON_TOOLS})$",
    r"^g?make\S*: \*\*\* .* Error 12[67]$",
    r"^error: no such (?:sub)?command: .*",
    r"^error: '[\w-]+' is not installed for the toolchain.*",
    r"^(?:pyenv|rbenv): (?:\S+ command not found|version .* is not installed).*",
    r"^error: Failed to spawn: .*",
    r"^Command not found: .*",
    r'\bCommand "[^"\n]+" not found',
    r"\bnpx canceled due to missing packages.*",
    flags=re.MULTILINE,
)
_NOT_FOUND = lazy_pattern(r"\b(?:ba|da)?sh: (?:(?:line )?\d+: )?\S+: (?:command )?not found$", re.MULTILINE)
_SCRIPT_FAILED = lazy_pattern(
    r"ELIFECYCLE|ERR_PNPM|^npm (?:error|ERR!)|^error Command failed|\b[Ll]erna\b", re.MULTILINE
)


def read(lines: Sequence[str], found: RunResults) -> None:
    # Only the first findings are shown.
    for line in sorted(lines, key=lambda line: not names_an_error(line)):
        stable = _CHANGING.sub("", line).strip(" \t=-_*")
        if not _PROGRESS.fullmatch(stable) and (_FAILURE.search(stable) or not _SUCCESS.search(stable)):
            found.finding(re.sub(r"(?:, )+", ", ", stable), line)


def missing_program(output: str) -> str:
    match = _MISSING.search(output)
    # Package managers may exit 1 where their script exited 127.
    if not match and _SCRIPT_FAILED.search(output):
        match = _NOT_FOUND.search(output)
    return match[0] if match else ""
