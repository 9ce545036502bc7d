"""The install commands that a package's manifests and lock files imply, the likeliest first."""

import re
from dataclasses import dataclass
from pathlib import Path

from core.projects.packages import Ecosystem, Package, is_on, node_manager, node_workspaces, package_json, text_of
from core.projects.recipes_python import imports_from_src, python_recipes

_PNPM_BY_LOCK_VERSION = {"5": "7", "6": "8"}
_DEFAULT_PNPM = "9"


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
    package = package_json(text_of(folder, "package.json"))
    return bool(package.get("dependencies") or package.get("devDependencies") or node_workspaces(folder))


def _node_recipes(folder: Path, path: str) -> list[str]:
    with_npm = ["npm install", "npm install --legacy-peer-deps --ignore-scripts"]
    manager, version = node_manager(folder)
    if manager == "npm":
        is_locked = text_of(folder, "package-lock.json") or text_of(folder, "npm-shrinkwrap.json")
        return ["npm ci", *with_npm] if is_locked else with_npm
    release = _release_of(folder, manager, version)
    # A manager of another version would fetch the pinned one by itself, from wherever it likes.
    provide = f"npm install --global --prefix ~/.local {release} && " if version or not is_on(path, manager) else ""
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
