"""Finds a project's own build, test and lint commands."""

import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from core.checks.commands import folder_of, in_folder, without_folder
from core.json_paths import object_at, parse_object
from core.projects.packages import MAKEFILES, Package, find_packages, node_manager, node_workspaces, text_of, walk
from core.sandbox.shell import Shell
from core.tasks import in_thread
from core.text import lazy_pattern

# In running order. Of each group, the first that the package has is taken.
_GROUPS = (
    ("postinstall",),
    ("prepare",),
    ("build", "compile"),
    ("typecheck",),
    ("type-check",),
    ("lint",),
    ("test", "test:ci", "test:unit", "test:run"),
)
SCRIPTS = tuple(name for group in _GROUPS for name in group)

_NO_CHECK = lazy_pattern(
    r"no test specified|--watch(?:All)?(?![\w=-])|\b(?:nodemon|vitest (?:watch|dev))\b|\btsc\b.* -w\b"
)
_PLACEHOLDER = lazy_pattern(r"(?:(?:echo\b[^&|;>]*|true|exit 0|:)[\s&;]*)+")
# The parts of an install's script that build nothing, or that run as a check of their own.
_NO_BUILD = lazy_pattern(
    r"^(?:cd|echo|true|exit|git)\b|husky|lefthook|git-hooks|pre-commit|patch-package|is-ci|\b(?:install|ci)\b"
    rf"|\b(?:p?npm|yarn|bun) (?:run )?(?:{'|'.join(SCRIPTS)})$"
)
# jest and vitest search the whole tree.
_REACHES_MEMBERS = lazy_pattern(r"workspace|--recursive|--filter|\s-(?:r|ws?|F)\b|\b(?:turbo|lerna|nx|jest|vitest)\b")
_RUNNER_AFTER_OTHERS = lazy_pattern(r"&& *((?:mocha|jest|vitest|ava|node --test)\b[^&|;]*)")


_RULE = lazy_pattern(r"^([\w. -]+?) *::?(?![=:])([^\n;]*)((?:;.*)?(?:\n(?:\t.*|#.*|(?=\n)))*)", re.MULTILINE)
_RUNNERS = {
    "python tests": r"\b(?:py\.?test|unittest|manage\.py test)\b",
    "ruff": r"\bruff\b(?! format)",
    "mypy": r"\bmypy\b",
    "cargo test": r"\bcargo\)? (?:test|nextest)\b",
    "clippy": r"\bclippy\b",
    "go test": r"\bgo\)? test\b",
    "go vet": r"\bgo\)? vet\b",
    "ctest": r"\bctest\b",
    "ruby tests": r"\b(?:rake test|rspec)\b",
    **{f"script {name}": rf"\b(?:p?npm|yarn|bun)\)? (?:run )?{name}(?![\w:-]| --workspaces)" for name in SCRIPTS},
    **{f"members' {name}": rf"\b{name} --workspaces|pnpm\)? -r (?:run )?{name}(?![\w:-])" for name in SCRIPTS},
}
# Outside the directory, so that nothing of the build is taken for work and the next run can use it.
_CMAKE_BUILD = '"$TMPDIR/cmake$PWD"'
_CMAKE_TEST_SWITCH = lazy_pattern(r"(?i:option)\s*\(\s*(\w*(?i:tests?|testing))\s+\"[^\"]*\"\s*(?:OFF|Off|off)?\s*\)")
_TEST_FILE = lazy_pattern(r"test_.*\.py|.*_test\.py|tests?\.py")
_PYTEST_STYLE = lazy_pattern(r"\bpytest\b|^(async )?def test", re.MULTILINE)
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


def node_commands(folder: Path, path: str, unusable: Collection[str] = ()) -> Iterator[str]:
    """The commands for a package's scripts. npm runs them if its own manager is not on `path`, the sandbox's PATH."""
    asked, _ = node_manager(folder)
    manager = asked if shutil.which(asked, path=path) else "npm"
    own, members = _scripts(folder), _scripts_of_members(folder)
    for group in _GROUPS:
        if name := next((name for name in group if name in own), ""):
            # `bun test` is Bun's own runner, not the script.
            command = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
            yield command
            # In `xo && ava`, a linter that was red all along keeps every test from running.
            if command in unusable and (runner := _RUNNER_AFTER_OTHERS.search(own[name])):
                yield f'PATH="node_modules/.bin:$PATH" {runner[1].strip()}'
        tests_members = any(_REACHES_MEMBERS.search(own[one]) for one in own if "test" in one)
        tests_only_root = group[0] == "test" and not tests_members
        if (not name or tests_only_root) and (name := next((name for name in group if name in members), "")):
            yield f"pnpm -r run {name}" if manager == "pnpm" else f"npm run {name} --workspaces --if-present"


def _scripts(folder: Path, manifest: str = "package.json") -> dict[str, str]:
    """The package's scripts that build or check something and then end."""
    scripts = object_at(parse_object(text_of(folder, manifest)), "scripts")
    return {name: script for name, script in scripts.items() if isinstance(script, str) and _is_check(name, script)}


def _is_check(name: str, script: str) -> bool:
    if not script.strip() or _NO_CHECK.search(script):
        return False
    if name in ("prepare", "postinstall"):
        # What these build would go stale after the install, so they run with the checks.
        return not all(_NO_BUILD.search(part.strip()) for part in re.split(r"&&|\|\||;", script))
    return not (name.startswith("test") and _PLACEHOLDER.fullmatch(script.strip()))


def _scripts_of_members(folder: Path) -> set[str]:
    if not node_workspaces(folder):
        return set()
    manifests = (f"{inner}package.json" for inner, files, _ in walk(folder) if inner and "package.json" in files)
    return {name for manifest in manifests for name in _scripts(folder, manifest)}


async def detect(
    shell: Shell, known: Collection[str] = (), *, unusable: Collection[str] = (), subfolders: bool = True
) -> list[str]:
    """The project's commands, less any whose runner a `known` command already runs, however that spells it.

    An `unusable` command is listed, but so is another way to call its runners.
    """
    packages = await in_thread(find_packages, shell.directory)
    packages = [package for package in packages if subfolders or not package.folder]
    commands = []
    for folder in dict.fromkeys(package.folder for package in packages):
        here = [without_folder(command) for command in known if folder_of(command) == folder]
        broken = [without_folder(command) for command in unusable if folder_of(command) == folder]
        commands += [in_folder(folder, command) for command in await _detect_in(shell, folder, packages, here, broken)]
    return commands


async def _detect_in(
    shell: Shell, folder: str, packages: Sequence[Package], known: Collection[str], unusable: Collection[str]
) -> list[str]:
    targets = _make_targets(shell.directory / folder)
    covered = {runner for command in known for runner in _runners(targets.get(command, command))}
    # A Makefile knows how its project wants a runner called, so it comes first.
    candidates = list(targets)
    for package in packages:
        if package.folder == folder:
            candidates += await _commands_of(shell, package, packages, unusable)
    commands = []
    for command in candidates:
        runners = _runners(targets.get(command, command))
        if command in known or not runners or not runners <= covered:
            commands.append(command)
            covered |= set() if command in unusable else runners
    return commands


async def _commands_of(
    shell: Shell, package: Package, packages: Sequence[Package], unusable: Collection[str]
) -> list[str]:
    folder = shell.directory / package.folder
    match package.ecosystem:
        case "node":
            return list(node_commands(folder, shell.env.get("PATH", ""), unusable))
        case "python":
            others = [other.folder for other in packages if other.ecosystem == "python" and other != package]
            return await python_commands(shell, package.folder, others)
        case "cargo":
            return list(_cargo(folder))
        case "go":
            return ["go vet ./...", "go test ./..."]
        case "cmake":
            return list(_cmake(folder))
        case "ruby":
            return await _ruby(shell, package.folder)
    return []


def _runners(text: str) -> set[str]:
    return {name for name, pattern in _RUNNERS.items() if re.search(pattern, text, re.IGNORECASE)}


def _make_targets(directory: Path) -> dict[str, str]:
    """Each command with the recipes that it leads to. A target that another one includes is left out."""
    text = next(filter(None, (text_of(directory, name) for name in MAKEFILES)), "").replace("\\\n", " ")
    needs: dict[str, list[str]] = {}
    recipes: dict[str, str] = {}
    for names, prerequisites, recipe in _RULE.findall(text):
        called = re.findall(r"(?:\$[({]MAKE[)}]|\bmake) ([\w -]+)", recipe)
        for name in names.split():
            needs.setdefault(name, []).extend(" ".join([prerequisites.partition("#")[0], *called]).split())
            recipes[name] = recipes.get(name, "") + recipe
    reached = {name: _reached(name, needs) for name in ("check", "lint", "test") if name in needs}
    return {
        f"make {name}": "\n".join(recipes.get(target, "") for target in targets)
        for name, targets in reached.items()
        if not any(targets < others for others in reached.values())
    }


def _reached(target: str, needs: dict[str, list[str]]) -> set[str]:
    reached, waiting = set(), [target]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += needs.get(name, [])
    return reached


def _cargo(directory: Path) -> Iterator[str]:
    if manifest := text_of(directory, "Cargo.toml"):
        scope = " --workspace" if re.search(r"^\[workspace[].]", manifest, re.MULTILINE) else ""
        yield f"cargo test{scope}"
        if "lints.clippy" in manifest or text_of(directory, "clippy.toml") or text_of(directory, ".clippy.toml"):
            yield f"cargo clippy{scope} --all-targets"


def _cmake(folder: Path) -> Iterator[str]:
    lists = "\n".join(text_of(folder, f"{inner}CMakeLists.txt") for inner in ("", "test/", "tests/"))
    if re.search(r"\b(?:enable_testing|add_test)\s*\(|include\s*\(\s*CTest", lists, re.IGNORECASE):
        switches = _CMAKE_TEST_SWITCH.findall(lists)
        configure = " ".join([f"cmake -S . -B {_CMAKE_BUILD}", *(f"-D{name}=ON" for name in switches)])
        build = f"cmake --build {_CMAKE_BUILD} -j 4"
        yield f"{configure} && {build} && cd {_CMAKE_BUILD} && ctest --output-on-failure"


async def _ruby(shell: Shell, folder: str) -> list[str]:
    """The test command, through Bundler if the bundle is installed. If it is not, the machine's own gems may do."""
    directory = shell.directory / folder
    if text_of(directory, ".rspec") or text_of(directory, "spec/spec_helper.rb"):
        command = "rspec"
    elif (directory / "test").is_dir() and (text_of(directory, "Rakefile") or text_of(directory, "rakefile")):
        command = "rake test"
    else:
        return []
    if text_of(directory, "Gemfile"):
        bundle = await shell.run(in_folder(folder, "bundle check --dry-run"), timeout=60)
        return [command if bundle.exit_code else f"bundle exec {command}"]
    return [command]


async def python_commands(shell: Shell, folder: str = "", others: Sequence[str] = ()) -> list[str]:
    """The commands of the package in `folder`, less the tests of the `others` that lie inside it."""
    directory, commands = shell.directory / folder, []
    if _configured(directory, "ruff"):
        commands.append(f"{await _python_tool(shell, folder, 'ruff') or 'ruff'} check .")
    if settings := _configured(directory, "mypy"):
        names_its_files = re.search(r"^(files|packages|modules) *=", settings, re.MULTILINE)
        commands.append(f"{await _python_tool(shell, folder, 'mypy') or 'mypy'}{'' if names_its_files else ' .'}")
    found = await in_thread(_test_files, directory)
    inside = [str(Path(other).relative_to(folder)) for other in others if Path(other).is_relative_to(folder)]
    theirs = [other for other in inside if any(name.startswith(f"{other}/") for name in found)]
    if tests := [name for name in found if not any(name.startswith(f"{other}/") for other in theirs)]:
        command = await _test_command(shell, folder, tests)
        ignored = [shlex.quote(f"--ignore={other}") for other in theirs if command.endswith("pytest")]
        commands.append(" ".join([command, *ignored]))
    elif not theirs and "python_files" in _configured(directory, "pytest"):
        commands.append(await _python_tool(shell, folder, "pytest") or "python3 -m pytest")
    return commands


async def _test_command(shell: Shell, folder: str, tests: list[str]) -> str:
    directory = shell.directory / folder
    wants_pytest = _configured(directory, "pytest") or text_of(directory, "conftest.py")
    if not wants_pytest and "django" in text_of(directory, "manage.py"):
        return f"{await _python(shell, folder, 'django')} manage.py test"
    sources = (text_of(directory, name) for name in tests[:_SAMPLED_FILES])
    are_unittest = ("unittest" in text and not _PYTEST_STYLE.search(text) for text in sources)
    plain_unittest = not wants_pytest and await in_thread(all, are_unittest)
    # pytest does not collect test.py or tests.py.
    collected = any("_" in Path(name).name for name in tests)
    if (collected or not plain_unittest) and (pytest := await _python_tool(shell, folder, "pytest")):
        return pytest
    if plain_unittest and (discovery := await in_thread(_discovery, directory, tests)) is not None:
        return f"{await _python(shell, folder, 'unittest')} -m unittest{discovery}"
    return "python3 -m pytest"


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


async def _python_tool(shell: Shell, folder: str, tool: str) -> str:
    """The command that runs a tool, or nothing. A package in a subfolder may use the environment at the root."""
    to_root = "../" * len(Path(folder).parts)
    pythons = list(dict.fromkeys([*_OWN_PYTHONS, *(to_root + python for python in _OWN_PYTHONS), "python3", "python"]))
    ran = await shell.run(["/bin/sh", "-c", _FIND, "sh", f"./{folder}", tool, *pythons], timeout=60, limit=10_000)
    answer = ran.stdout.strip().rpartition("\n")[2]
    return answer if answer in (tool, *(f"{python} -m {tool}" for python in pythons)) else ""


async def _python(shell: Shell, folder: str, module: str) -> str:
    python, found, _ = (await _python_tool(shell, folder, module)).partition(" -m ")
    return python if found else "python3"
