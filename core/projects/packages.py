"""A repository's own files and its packages, which are the folders that have a manifest."""

import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from core.files import read_inside
from core.json_paths import object_at, parse_object

_FOREIGN = frozenset({"node_modules", "__pycache__", "site-packages", "bower_components"})
_FOREIGN_AT_TOP = frozenset({"venv", "vendor", "target", "build", "dist"})
_FOREIGN_MARKS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_MAX_SETTINGS_LENGTH = 1_000_000


Ecosystem = Literal["make", "node", "python", "cargo", "go", "cmake", "ruby"]

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
NODE_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}

_MANIFESTS: dict[Ecosystem, re.Pattern[str]] = {
    "make": re.compile("|".join(MAKEFILES)),
    "node": re.compile(r"package\.json"),
    "python": re.compile(r"pyproject\.toml|setup\.py|manage\.py|Pipfile|[\w.-]*requirements[\w.-]*\.txt"),
    "cargo": re.compile(r"Cargo\.toml"),
    "go": re.compile(r"go\.mod"),
    "cmake": re.compile(r"CMakeLists\.txt"),
    "ruby": re.compile(r"Gemfile|[Rr]akefile"),
}
# A manifest in one of these belongs to a sample, a tool or someone else's code.
_AUXILIARY_FOLDER = re.compile(
    r"(?:^|/)_*(?:examples?|samples?|demos?|docs?|playgrounds?|templates?|fixtures?|tests?|testdata|e2e|specs?"
    r"|bench(?:es|marks?)?|fuzz\w*|vendor|third[_-]?party|external|deps|build|dist)_*/",
    re.IGNORECASE,
)


def walk(directory: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder, as "" or a relative path that ends in a slash, with its regular files and its subfolders."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(f"{directory}/{folder}") as listing:
                entries = list(listing)
        except OSError:
            continue
        if folder and any(entry.name in _FOREIGN_MARKS for entry in entries):
            continue
        folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        yield folder, [entry.name for entry in entries if entry.is_file(follow_symlinks=False)], folders
        foreign = _FOREIGN if folder else _FOREIGN | _FOREIGN_AT_TOP
        waiting += [f"{folder}{name}/" for name in folders if not name.startswith(".") and name not in foreign]


def text_of(directory: Path, name: str) -> str:
    """A file's text. Empty if there is no such regular file."""
    return (read_inside(directory, name, _MAX_SETTINGS_LENGTH) or b"").decode("utf-8-sig", errors="replace")


@dataclass(frozen=True)
class Package:
    """A folder with a manifest. `folder` is relative to the repository, and empty for its root."""

    folder: str
    ecosystem: Ecosystem


def find_packages(directory: Path) -> list[Package]:
    """The packages, parents first. A workspace stands for its members, and the root may always hold Python."""
    submodules = tuple(f"{path}/" for path in re.findall(r"path *= *(.*\S)", text_of(directory, ".gitmodules")))
    packages = [Package("", "python")]
    for folder, files, _ in sorted(walk(directory)):
        if _AUXILIARY_FOLDER.search(folder) or folder.startswith(submodules):
            continue
        ecosystems = [name for name, manifest in _MANIFESTS.items() if any(map(manifest.fullmatch, files))]
        for ecosystem in ecosystems:
            package = Package(folder.removesuffix("/"), ecosystem)
            if not any(_includes(directory, other, package) for other in packages):
                packages.append(package)
    return sorted(packages, key=lambda package: (package.folder, list(_MANIFESTS).index(package.ecosystem)))


def _includes(directory: Path, outer: Package, inner: Package) -> bool:
    if outer.ecosystem != inner.ecosystem or not Path(inner.folder).is_relative_to(outer.folder):
        return False
    folder = directory / outer.folder
    match outer.ecosystem:
        case "node":
            member = Path(inner.folder).relative_to(outer.folder)
            return any(_matches(member, pattern) for pattern in node_workspaces(folder))
        case "cargo":
            return "workspace" in read_toml(folder, "Cargo.toml")
        case "python":
            return outer == inner or "workspace" in object_at(read_toml(folder, "pyproject.toml"), "tool", "uv")
        case "make":
            return _tests_subfolders("\n".join(text_of(folder, name) for name in MAKEFILES))
        case "cmake":
            return True
    return False


def _tests_subfolders(makefile: str) -> bool:
    """Whether a Makefile has a target for tests, and calls or includes other Makefiles."""
    has_target = re.search(r"^(?:[\w -]+ )?(?:test|check)\b[\w -]*:", makefile, re.MULTILINE)
    return bool(has_target and re.search(r"\$[({]MAKE[)}]|^\t.*\bmake\b|^-?include\b", makefile, re.MULTILINE))


def _matches(folder: Path, pattern: str) -> bool:
    glob = re.escape(pattern.removeprefix("./").rstrip("/")).replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
    return re.fullmatch(glob, folder.as_posix()) is not None


def node_workspaces(folder: Path) -> list[str]:
    """The patterns of the folders of a workspace's members."""
    listed = parse_object(text_of(folder, "package.json")).get("workspaces")
    listed = listed.get("packages") if isinstance(listed, dict) else listed
    for_pnpm = re.findall(r"""^ *- *["']?([^"'#\s]+)""", text_of(folder, "pnpm-workspace.yaml"), re.MULTILINE)
    return [*map(str, listed if isinstance(listed, list) else ()), *for_pnpm]


def node_manager(folder: Path) -> tuple[str, str]:
    """The package manager that a package asks for, and the version, if it pins one."""
    asked = str(parse_object(text_of(folder, "package.json")).get("packageManager"))
    if pinned := re.match(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)?", asked):
        return pinned[1], pinned[2] or ""
    return next((name for file, name in NODE_LOCK_FILES.items() if text_of(folder, file)), "npm"), ""


def read_toml(folder: Path, name: str) -> dict[str, Any]:
    """A TOML file's content. Empty if the file is missing or broken."""
    try:
        return tomllib.loads(text_of(folder, name))
    except (ValueError, RecursionError):
        return {}
