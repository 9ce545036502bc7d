"""The files by which a project judges itself: its tests and its runners' settings."""

import hashlib
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from core.files import read_inside
from core.json_paths import at, object_at, parse_object
from core.projects.packages import MAKEFILES, text_of, walk
from core.text import indentation

_MAX_FILE_BYTES = 16_000_000
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|specs?|__tests__|__snapshots__|testdata)/")
_WHOLE_FILE = re.compile(
    r"test_.*\.\w+|.*[_.-](?:test|spec)\.\w+|tests?\.(?:py|[cm]?[jt]s|rs|sh)|conftest\.py|sitecustomize\.py"
    r"|\.?(?:pytest|ruff|mypy|clippy)\.(?:ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.flake8|\.golangci\.\w+"
    r"|(?:jest|vitest|eslint|playwright)\.(?:config|setup)\.\w+|\.(?:eslintrc|mocharc).*|\.eslintignore"
    rf"|tsconfig.*\.json|\.npmrc|{'|'.join(MAKEFILES)}"
)
_TEST_CODE = re.compile(
    r"(?:(?:^|/)(?:tests?|specs?|__tests__)/.*|(?:^|/)test_\w+|[_.-](?:test|spec)|Tests?)"
    r"\.(?:py|[cm]?[jt]sx?|rb|rs|go|c|cc|cpp|java|kt|scala|cs|php|exs|swift|lua|dart|hs|t|sh|bats)$"
)
_TOML_KEYS = {
    "pyproject.toml": ("tool.pytest", "tool.ruff", "tool.mypy", "tool.coverage"),
    "Cargo.toml": (
        *("test", "lints", "lib.test", "lib.doctest", "lib.harness", "package.autotests", "profile.test"),
        *("workspace.default-members", "workspace.exclude", "workspace.lints"),
    ),
}
_WORD, _QUOTED = re.compile(r"[\w./+-]+"), re.compile(r"'([^']+)'|\"([^\"]+)\"")
_LOOKS_INTO = re.compile(
    r"""(?:^|(?<=[;&|(!])) *(?:grep|rg|test|\[|cat|wc|head|tail|ls|jq) (?:'[^'\n]*'|"[^"\n]*"|[^;&|\n])*""",
    re.MULTILINE,
)
_CHECKING_SCRIPT = re.compile(r"test|lint|check|build")
_SETUP_SECTION = re.compile(r"^\[(?:tool:pytest|mypy|flake8|coverage).*(?:\n(?!\[).*)*", re.MULTILINE)

_TEST = re.compile(
    r"\s*(?:(?:async )?def test|(?:it|test)(?:\.\w+)*[ (]+[\"'`]|func (?:Test|Example|Benchmark|Fuzz)"
    r"|#\[(?:\w+::)?test\]|(?:static )?void \w*test|TEST\w*\()"
)
_MARK = re.compile(r"\s*(?:@|#\[)")
# At a test's own depth, these still belong to it: the rest of its head, or its closing bracket.
_GOES_ON = re.compile(r"\s*(?:[)\]{}]|end\b|#\[|(?:pub |async )*fn )")
_IMPORT = re.compile(r"\s*(?:import|from|use|require)\b|.*\brequire\(")
_BINDING = re.compile(r"(?:def|class|function|const|let|var) (\w+)|([\w.]+) *=(?!=)|from \S+ import (.*)")
_FUNCTION = re.compile(r"^\s*(?:async )?def \w+", re.MULTILINE)
_COMMENT = re.compile(r"\s*(?:# |//)")


def judged_files(directory: Path) -> dict[str, str]:
    """A hash for each test file and runner setting. Of a file that holds other things too, only that part counts."""
    hashes = {}
    for folder, files, _ in walk(directory):
        among_tests = _TEST_FOLDER.search(folder)
        for name in files:
            whole = among_tests or _WHOLE_FILE.fullmatch(name)
            if whole or name in (*_TOML_KEYS, "package.json", "setup.cfg") or name.endswith(".rs"):
                content = read_inside(directory, folder + name, _MAX_FILE_BYTES) or b""
                judged = content if whole else _part(name, content.decode("utf-8-sig", errors="replace")).encode()
                if whole or judged or not name.endswith(".rs"):
                    hashes[folder + name] = hashlib.sha256(judged).hexdigest()
    return hashes


def named_files(directory: Path, commands: Iterable[str]) -> dict[str, str]:
    """A hash for each file that a command runs or compares with, and each shell script behind `make` or a package.

    A file that a command only looks into is the work itself.
    """
    text = _LOOKS_INTO.sub("", "\n".join(commands))
    words = {"".join(parts) for pattern in (_WORD, _QUOTED) for parts in pattern.findall(text)}
    for runner, names in ((r"\bmake\b", MAKEFILES), (r"\b(?:p?npm|yarn|bun)\b", ("package.json",))):
        if re.search(runner, text):
            recipes = "\n".join(text_of(directory, name) for name in names)
            words.update(word for word in _WORD.findall(recipes) if word.endswith(".sh"))
    folders = ["", *re.findall(r"\bcd +([\w./-]+)", text)]
    return hashes_of(directory, {os.path.normpath(Path(folder, word)) for folder in folders for word in words})


def hashes_of(directory: Path, paths: Iterable[str]) -> dict[str, str]:
    contents = ((path, read_inside(directory, path, _MAX_FILE_BYTES)) for path in paths)
    return {path: hashlib.sha256(content).hexdigest() for path, content in contents if content is not None}


def judged_text(path: str, text: str) -> str:
    """What of a test file judges: a Rust file also holds the code under test."""
    return _part(path, text) if path.endswith(".rs") and not _TEST_FOLDER.search(path) else text


def has_test_files(directory: Path) -> bool:
    """Whether there is code in a folder of tests, or a file that is named as a test."""
    paths = (folder + name for folder, files, _ in walk(directory) for name in files)
    return any(_TEST_CODE.search(path) for path in paths)


def _part(name: str, text: str) -> str:
    if name.endswith(".rs"):
        start = re.search(r"#\[(?:cfg\(test\)|test)\]", text)
        return text[start.start() :] if start else ""
    if name == "setup.cfg":
        return "\n".join(section.strip() for section in _SETUP_SECTION.findall(text))
    if name == "package.json":
        package = parse_object(text)
        scripts = object_at(package, "scripts")
        checking = {key: script for key, script in scripts.items() if _CHECKING_SCRIPT.search(key)}
        return json.dumps([checking, *map(package.get, ("jest", "mocha", "ava", "eslintConfig"))], sort_keys=True)
    try:
        settings = tomllib.loads(text)
    except (ValueError, RecursionError):
        return text
    return json.dumps([at(settings, *key.split(".")) for key in _TOML_KEYS[name]], sort_keys=True, default=str)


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
    """None if an old line has changed or gone."""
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
