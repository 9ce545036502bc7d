"""A Python project's test runner, linter and type checker, each with a Python that has it."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from core.projects.packages import text_of, walk
from core.sandbox.shell import Shell

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|tests?\.py")
_OWN_FILES = {"pytest": ("pytest.ini", "pytest.toml"), "ruff": ("ruff.toml",), "mypy": ("mypy.ini",)}
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
_OWN_PYTHONS = (".venv/bin/python", "venv/bin/python")
_SAMPLED_FILES = 50

# Prints how to call the tool: with the first Python that has it, else as a program.
_FIND = """
cd "$1" || exit
tool=$2; shift 2
for python; do
    "$python" -c "import importlib.util as u, sys; sys.path.remove(''); sys.exit(not u.find_spec('$tool'))" &&
        echo "$python -m $tool" && exit
done
command -v "$tool" >/dev/null && echo "$tool"
"""


async def python_commands(shell: Shell, folder: str = "", others: Sequence[str] = ()) -> list[str]:
    """The commands of the package in `folder`, less the tests of the `others` that lie inside it."""
    directory, commands = shell.directory / folder, []
    if _configured(directory, "ruff"):
        commands.append(f"{await _find(shell, folder, 'ruff') or 'ruff'} check .")
    if settings := _configured(directory, "mypy"):
        names_its_files = re.search(r"^(files|packages|modules) *=", settings, re.MULTILINE)
        commands.append(f"{await _find(shell, folder, 'mypy') or 'mypy'}{'' if names_its_files else ' .'}")
    found = await asyncio.to_thread(_test_files, directory)
    inside = [str(Path(other).relative_to(folder)) for other in others if Path(other).is_relative_to(folder)]
    theirs = [other for other in inside if any(name.startswith(f"{other}/") for name in found)]
    if tests := [name for name in found if not any(name.startswith(f"{other}/") for other in theirs)]:
        command = await _test_command(shell, folder, tests)
        ignored = [shlex.quote(f"--ignore={other}") for other in theirs if command.endswith("pytest")]
        commands.append(" ".join([command, *ignored]))
    elif not theirs and "python_files" in _configured(directory, "pytest"):
        commands.append(await _find(shell, folder, "pytest") or "python3 -m pytest")
    return commands


async def _test_command(shell: Shell, folder: str, tests: list[str]) -> str:
    directory = shell.directory / folder
    wants_pytest = _configured(directory, "pytest") or text_of(directory, "conftest.py")
    if not wants_pytest and "django" in text_of(directory, "manage.py"):
        return f"{await _python(shell, folder, 'django')} manage.py test"
    sources = [text_of(directory, name) for name in tests[:_SAMPLED_FILES]]
    plain_unittest = not wants_pytest and all(map(_is_unittest, sources))
    # pytest does not collect test.py or tests.py.
    collected = any("_" in Path(name).name for name in tests)
    if (collected or not plain_unittest) and (pytest := await _find(shell, folder, "pytest")):
        return pytest
    if plain_unittest and (discovery := _discovery(directory, tests)) is not None:
        return f"{await _python(shell, folder, 'unittest')} -m unittest{discovery}"
    return "python3 -m pytest"


def _is_unittest(source: str) -> bool:
    return "unittest" in source and not re.search(r"\bpytest\b|^(async )?def test", source, re.MULTILINE)


def _discovery(directory: Path, tests: list[str]) -> str | None:
    """The arguments with which unittest finds all these files, if there are any."""
    pattern = "" if all(Path(name).name.startswith("test") for name in tests) else " -p '*test*.py'"
    packages = {folder for folder, files, _ in walk(directory) if "__init__.py" in files}
    for start in ("", "tests/", "test/"):
        between = {f"{folder}/" for name in tests for folder in Path(name).parents[:-1]} - {start}
        if all(name.startswith(start) for name in tests) and between <= packages:
            arguments = (f" -s {start[:-1]}" if start else "") + pattern
            return arguments and f" discover{arguments}"
    return None


def _test_files(directory: Path) -> list[str]:
    found = (folder + name for folder, files, _ in walk(directory) for name in files if _TEST_FILE.fullmatch(name))
    # A scratch script is often called test.py.
    return sorted(name for name in found if "_" in Path(name).name or "TestCase" in text_of(directory, name))


def _configured(directory: Path, tool: str) -> str:
    """The tool's settings, or nothing if the project has none."""
    for name in _OWN_FILES[tool]:
        if text := text_of(directory, name) or text_of(directory, f".{name}"):
            return text
    section = re.compile(rf"^\[(?:tool[.:])?{tool}[].].*(?:\n(?!\[).*)*", re.MULTILINE)
    return "\n".join(part for name in _SHARED_FILES for part in section.findall(text_of(directory, name)))


async def _find(shell: Shell, folder: str, tool: str) -> str:
    """The command that runs a tool, or nothing. A package in a subfolder may use the environment at the root."""
    to_root = "../" * len(Path(folder).parts)
    pythons = list(dict.fromkeys([*_OWN_PYTHONS, *(to_root + python for python in _OWN_PYTHONS), "python3", "python"]))
    ran = await shell.run(["/bin/sh", "-c", _FIND, "sh", f"./{folder}", tool, *pythons], timeout=60, limit=10_000)
    answer = ran.stdout.strip().rpartition("\n")[2]
    return answer if answer in (tool, *(f"{python} -m {tool}" for python in pythons)) else ""


async def _python(shell: Shell, folder: str, module: str) -> str:
    python, found, _ = (await _find(shell, folder, module)).partition(" -m ")
    return python if found else "python3"
