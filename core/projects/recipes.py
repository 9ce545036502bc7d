"""The install commands that a package's manifests and lock files imply, the likeliest first."""

import configparser
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.json_paths import object_at, parse_object
from core.projects.packages import Ecosystem, Package, node_manager, node_workspaces, read_toml, text_of, walk
from core.text import lazy_pattern

_PNPM_BY_LOCK_VERSION = {"5": "7", "6": "8"}
_DEFAULT_PNPM = "9"
_VENV = "python3 -m venv .venv && . .venv/bin/activate"
_PIP = "pip install -q"
ONLY_PYTEST = f"python3 -m venv --system-site-packages .venv && .venv/bin/{_PIP} pytest"

# The names that projects give their extras, dependency groups and requirements files.
_MAIN = lazy_pattern(r"|base|common|main")
_TESTS = lazy_pattern(r"tests?|testing|pytest")
_LINTERS = lazy_pattern(r"lint(?:ing|ers?)?|typ(?:es|ing|e-?check)|mypy|ruff")
_DEVELOPMENT = lazy_pattern(r"dev(?:el|elop|elopment)?|local|ci")
_EVERYTHING = lazy_pattern(r"all|full")
_REQUIREMENTS = lazy_pattern(r"requirements(?:[-_./](\w+))?\.txt|(\w+)[-_./]requirements\.txt")
_STATIC_MANIFEST = lazy_pattern(r"Manifest\w*Storage")


@dataclass(frozen=True)
class Toolchain:
    """The program that an ecosystem needs, and the command that installs it."""

    program: str
    cure: str


TOOLCHAINS: dict[Ecosystem, Toolchain] = {
    "make": Toolchain("make", "apt install build-essential"),
    "node": Toolchain("npm", "apt install nodejs npm"),
    "python": Toolchain("python3", "apt install python3 python3-venv"),
    "cargo": Toolchain("cargo", "apt install cargo"),
    "go": Toolchain("go", "apt install golang-go"),
    "cmake": Toolchain("cmake", "apt install cmake build-essential"),
    "ruby": Toolchain("ruby", "apt install ruby ruby-dev ruby-bundler"),
}


def declared_recipes(directory: Path, package: Package, path: str) -> list[str]:
    """The commands to run in the package's folder. `path` is the sandbox's PATH. Make and CMake need none."""
    folder = directory / package.folder
    match package.ecosystem:
        case "python":
            return python_recipes(folder)
        case "node":
            return _node_recipes(folder, path) if _has_node_dependencies(folder) else []
        case "cargo":
            return ["cargo fetch"]
        case "go":
            return ["go mod download"]
        case "ruby":
            return ["bundle install --local || bundle install"] if text_of(folder, "Gemfile") else []
    return []


def must_be_installed(directory: Path, package: Package) -> bool:
    """Whether checks without an install could use the machine's copy of the package, or of its tools."""
    folder = directory / package.folder
    if package.ecosystem == "node":
        return _has_node_dependencies(folder)
    return package.ecosystem == "python" and imports_from_src(folder)


def _has_node_dependencies(folder: Path) -> bool:
    package = parse_object(text_of(folder, "package.json"))
    return bool(package.get("dependencies") or package.get("devDependencies") or node_workspaces(folder))


def _node_recipes(folder: Path, path: str) -> list[str]:
    with_npm = ["npm install", "npm install --legacy-peer-deps --ignore-scripts"]
    manager, version = node_manager(folder)
    if manager == "npm":
        is_locked = text_of(folder, "package-lock.json") or text_of(folder, "npm-shrinkwrap.json")
        return ["npm ci", *with_npm] if is_locked else with_npm
    release = _release_of(folder, manager, version)
    # A manager of another version would fetch the pinned one by itself, from wherever it likes.
    is_usable = not version and shutil.which(manager, path=path)
    provide = "" if is_usable else f"npm install --global --prefix ~/.local {release} && "
    frozen = "--immutable" if release.startswith("@yarnpkg") else "--frozen-lockfile"
    return [f"{provide}{manager} install {frozen}", f"{provide}CI=false {manager} install", *with_npm]


def _release_of(folder: Path, manager: str, version: str) -> str:
    """The npm package that holds the manager."""
    if manager == "pnpm" and not version:
        locked = re.match(r"lockfileVersion: '?(\d+)", text_of(folder, "pnpm-lock.yaml"))
        version = _PNPM_BY_LOCK_VERSION.get(locked[1] if locked else "", _DEFAULT_PNPM)
    if manager == "yarn" and (
        not version.startswith("1.") if version else "__metadata:" in text_of(folder, "yarn.lock")
    ):
        manager = "@yarnpkg/cli-dist"
    return f"{manager}@{version or 'latest'}"


def python_recipes(folder: Path) -> list[str]:
    """The commands to try: the lock file's own tool, then pip with what the tests need, with more, and with less."""
    declared = _PythonNeeds(folder)
    if not (declared.is_package or declared.names or text_of(folder, "Pipfile")):
        return []
    for_tests = _TESTS if any(map(_TESTS.fullmatch, declared.names)) else _DEVELOPMENT
    installs = [
        *declared.locked(for_tests),
        declared.with_pip(for_tests, _LINTERS),
        declared.with_pip(_TESTS, _DEVELOPMENT, _EVERYTHING),
        declared.with_pip(_TESTS),
        declared.with_pip(for_tests, as_package=False),
    ]
    finish = [f"{_PIP} pytest", *_collect_static(folder)]
    return list(dict.fromkeys(" && ".join([_VENV, *steps, *finish]) for steps in installs))


def imports_from_src(folder: Path) -> bool:
    """Whether its code is under `src`, where nothing but an install lets the tests find it."""
    settings = "".join(text_of(folder, name) for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"))
    return (folder / "src").is_dir() and _PythonNeeds(folder).is_package and "pythonpath" not in settings


class _PythonNeeds:
    """What a Python package's files say that it needs. Each recipe for it makes a `.venv` in its folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        pyproject = read_toml(folder, "pyproject.toml")
        self._project, self._poetry = object_at(pyproject, "project"), object_at(pyproject, "tool", "poetry")
        self._extras = object_at(self._project, "optional-dependencies") or dict.fromkeys(_legacy_extras(folder))
        self._groups = object_at(pyproject, "dependency-groups")
        self._requirements = dict(_requirements_files(folder))
        self.is_package = bool(self._project or self._poetry or text_of(folder, "setup.py"))
        self.names = [*self._extras, *self._groups, *self._requirements.values()]

    def locked(self, wanted: re.Pattern[str]) -> Iterator[list[str]]:
        """The steps that use the lock file's tool, which is installed first, so the machine needs none of them."""
        extras, groups = _matching(self._extras, wanted, _LINTERS), _matching(self._groups, wanted, _LINTERS)
        if text_of(self._folder, "uv.lock"):
            options = [*_options("--extra", extras), *_options("--group", groups)]
            sync = "uv sync -q --frozen --inexact --all-packages --python .venv/bin/python"
            yield [f"{_PIP} uv", " ".join([sync, *options])]
        elif self._poetry or text_of(self._folder, "poetry.lock"):
            groups += _matching(object_at(self._poetry, "group"), _TESTS)
            install = " ".join(["~/poetry/bin/poetry install -n", *_options("-E", extras), *_options("--with", groups)])
            yield ["python3 -m venv ~/poetry", f"~/poetry/bin/{_PIP} poetry", install]
        elif text_of(self._folder, "Pipfile"):
            yield ["python3 -m venv ~/pipenv", f"~/pipenv/bin/{_PIP} pipenv", "~/pipenv/bin/pipenv install --dev"]

    def with_pip(self, *wanted: re.Pattern[str], as_package: bool = True) -> list[str]:
        """The steps that use pip. `as_package` can be off, as an application's pyproject.toml often cannot be built."""
        files = [file for file, name in self._requirements.items() if _matching([name], _MAIN, *wanted)]
        groups = _matching(self._groups, *wanted)
        own = self._editable(*wanted) if as_package else self._dependencies(*wanted)
        others = [*own, *_options("--group", groups), *map(shlex.quote, _tox_dependencies(self._folder))]
        # Apart, because one requirement with a hash makes pip ask it of all.
        steps = [" ".join([_PIP, *arguments]) for arguments in (_options("-r", files), others) if arguments]
        return [f"{_PIP} 'pip>=25.1'", *steps] if groups else steps

    def _editable(self, *wanted: re.Pattern[str]) -> list[str]:
        if not self.is_package:
            return []
        extras = _matching(self._extras, *wanted)
        return ["-e", shlex.quote(f".[{','.join(extras)}]" if extras else ".")]

    def _dependencies(self, *wanted: re.Pattern[str]) -> list[str]:
        lists = [self._project.get("dependencies"), *(self._extras[name] for name in _matching(self._extras, *wanted))]
        return [shlex.quote(str(name)) for names in lists if isinstance(names, list) for name in names]


def _requirements_files(folder: Path) -> Iterator[tuple[str, str]]:
    """Each file, and the name that says what it is for."""
    for inner, files, _ in walk(folder):
        if inner in ("", "requirements/", "tests/", "test/"):
            found = (_REQUIREMENTS.fullmatch(inner + name) for name in sorted(files))
            yield from ((match[0], match[1] or match[2] or "") for match in found if match)


def _legacy_extras(folder: Path) -> list[str]:
    """The possible extras of a setup.py: every key after `extras_require`. pip only warns of a wrong one."""
    texts = (text_of(folder, name).partition("extras_require")[2] for name in ("setup.py", "setup.cfg"))
    return re.findall(r"""(\w+)["']? *[:=]""", "\n".join(texts))


def _tox_dependencies(folder: Path) -> list[str]:
    """The packages that all of tox's environments need, less lines with a condition, a substitution or an option."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        settings.read_string(text_of(folder, "tox.ini"))
    lines = settings.get("testenv", "deps", fallback="").splitlines()
    return [line for line in lines if re.fullmatch(r"\w[\w.\[\],<>=!~* -]*", line)]


def _collect_static(folder: Path) -> list[str]:
    """The step that a Django project with a manifest storage needs before any page renders."""
    if not text_of(folder, "manage.py"):
        return []
    settings = (inner + name for inner, files, _ in walk(folder) for name in files if "settings" in inner + name)
    needed = any(_STATIC_MANIFEST.search(text_of(folder, name)) for name in settings)
    return ["python manage.py collectstatic --noinput"] if needed else []


def _matching(names: Iterable[str], *patterns: re.Pattern[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if any(pattern.fullmatch(name) for pattern in patterns)]


def _options(option: str, values: Iterable[str]) -> list[str]:
    return [f"{option} {shlex.quote(value)}" for value in values]
