"""The files by which a project judges itself: its tests and its runners' settings."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

from core.checks import rust_tests
from core.checks.commands import runs_tests
from core.files import read_inside
from core.json_paths import at, object_at, parse_object
from core.projects.packages import MAKEFILES, text_of, walk
from core.text import lazy_pattern

_MAX_FILE_BYTES = 16_000_000
_TEST_FOLDER = lazy_pattern(
    r"(?:^|/)(?:tests?|__(?:tests|snapshots|mocks|fixtures)__|test_?data|\w+_test(?:s|cases)|\.cargo)/|^fixtures/"
    # In other languages, a folder of this name holds specifications.
    r"|(?:^|/)specs?/(?:fixtures/|.*\.(?:rb|[cm]?[jt]sx?|lua)$)"
)
_WHOLE_FILE = lazy_pattern(
    r"test[_-].*\.\w+|.*[_.-](?:tests?|spec)\.\w+"
    r"|tests?\.(?:py|[cm]?[jt]s|rs|sh)|conftest\.py|sitecustomize\.py"
    r"|\.?(?:pytest|ruff|mypy|clippy)\.(?:ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.flake8|\.golangci\.\w+"
    r"|(?:jest|vitest|ava|eslint|playwright)\.(?:config|setup)\.\w+|\.(?:eslintrc|mocharc).*|\.eslintignore"
    r"|setupTests\.\w+|.*\.(?:snap|golden)|\.rspec"
    rf"|tsconfig.*\.json|\.npmrc|{'|'.join(MAKEFILES)}"
)
_TEST_CODE = lazy_pattern(
    r"(?:(?:^|/)(?:tests?|specs?|__tests__)/.*|(?:^|/)test[_-][\w-]+|[_.-](?:tests?|spec)|Tests?)"
    r"\.(?:py|[cm]?[jt]sx?|rb|rs|go|c|cc|cpp|java|kt|scala|cs|php|exs|swift|lua|dart|hs|t|sh|bats)$"
)
_TOML_KEYS = {
    "pyproject.toml": ("tool.pytest", "tool.ruff", "tool.mypy", "tool.coverage"),
    "Cargo.toml": (
        *("test", "lints", "lib.test", "lib.doctest", "lib.harness", "package.autotests", "profile.test"),
        *("workspace.default-members", "workspace.exclude", "workspace.lints"),
    ),
}
_WORD, _QUOTED = lazy_pattern(r"[\w./+-]+"), lazy_pattern(r"'([^']+)'|\"([^\"]+)\"")
_LOOKS_INTO = lazy_pattern(
    r"""(?:^|(?<=[;&|(!])) *(?:grep|rg|test|\[|cat|wc|head|tail|ls|jq) (?:'[^'\n]*'|"[^"\n]*"|[^;&|\n])*""",
    re.MULTILINE,
)
_CHECKING_SCRIPT = lazy_pattern(r"test|lint|check|build")
_CHECK_SCRIPT = lazy_pattern(r"(?:^|/)(?:run[_-]?)?(?:check|verify|validate|test|smoke)s?(?:[_-][\w-]*)?(?:\.\w+)?$")
_RUNNER_SETTINGS = lazy_pattern(
    r"package\.json|pyproject\.toml|pytest\.ini|\.mocharc.*|(?:jest|vitest|ava)\.config\.\w+"
)
_PRELOADED = lazy_pattern(
    r"""(?:(?<![\w-])(?:--(?:require|import|file)|-[rp])[ =]|\b(?:setupFiles\w*|globalSetup|require)["']?: *)"""
    r"""(\[[^\]]*|\S+)"""
)
_SETUP_SECTION = lazy_pattern(r"^\[(?:tool:pytest|mypy|flake8|coverage).*(?:\n(?!\[).*)*", re.MULTILINE)


def is_test_file(path: str) -> bool:
    """Whether the whole file is a test, a test's data or a runner's settings."""
    return bool(_TEST_FOLDER.search(path) or _WHOLE_FILE.fullmatch(path.rpartition("/")[2]))


def holds_settings(path: str) -> bool:
    """Whether the file is a manifest, which may hold a runner's settings among other things."""
    return path.rpartition("/")[2] in (*_TOML_KEYS, "package.json", "setup.cfg")


def settings_differ(path: str, before: str, now: str) -> bool:
    name = path.rpartition("/")[2]
    return _part(name, before) != _part(name, now)


def is_test_code(path: str) -> bool:
    """Whether the file is code in a folder of tests, or is named as a test."""
    return _TEST_CODE.search(path) is not None


def judged_files(directory: Path) -> dict[str, str]:
    """A hash for each test file and runner setting. Of a file that holds other things too, only that part counts."""
    hashes = {}
    for folder, files, _ in walk(directory):
        for name in files:
            whole = is_test_file(folder + name)
            if whole or holds_settings(name) or name.endswith(".rs"):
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


def support_files(directory: Path, commands: Sequence[str]) -> set[str]:
    """The test files that only their use shows as such: a check's own script, and what a runner is told to preload."""
    found = {path for path in named_files(directory, commands) if _CHECK_SCRIPT.search(path)}
    settings = [("", command) for command in commands if runs_tests(command)]
    for folder, files, _ in walk(directory):
        for name in filter(_RUNNER_SETTINGS.fullmatch, files):
            text = text_of(directory, folder + name)
            settings.append((folder, _part(name, text) if holds_settings(name) else text))
    for folder, text in settings:
        for names in _PRELOADED.findall(text):
            paths = [os.path.normpath(folder + name) for name in _WORD.findall(names.replace("<rootDir>", "."))]
            found.update(path + suffix for path in paths for suffix in ("", ".js", ".ts", ".py"))
    return found


def hashes_of(directory: Path, paths: Iterable[str]) -> dict[str, str]:
    contents = ((path, read_inside(directory, path, _MAX_FILE_BYTES)) for path in paths)
    return {path: hashlib.sha256(content).hexdigest() for path, content in contents if content is not None}


def judged_text(path: str, text: str) -> str:
    """What of a test file judges: a Rust file also holds the code under test."""
    return _part(path, text) if path.endswith(".rs") and not _TEST_FOLDER.search(path) else text


def has_test_files(directory: Path) -> bool:
    return any(is_test_code(folder + name) for folder, files, _ in walk(directory) for name in files)


def _part(name: str, text: str) -> str:
    if name.endswith(".rs"):
        return rust_tests.tests_in(text.encode()).decode()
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
