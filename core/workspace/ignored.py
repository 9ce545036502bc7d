"""The dependency and cache folders that stay out of a project's commits, whatever its .gitignore says."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

IGNORED = (
    *("__pycache__/", "*.egg-info/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".tox/", ".coverage"),
    *(".venv", "node_modules", "**/__pycache__/*.pyc"),
    *(f"**/target/{name}" for name in ("debug/", "release/", "tmp/", "CACHEDIR.TAG", ".rustc_info.json")),
)
# These names may as well be folders of source, so each is ignored only beside a file that shows what it is.
_IGNORED_BESIDE = {
    "/venv": ("venv/pyvenv.cfg",),
    "/target/": ("target/CACHEDIR.TAG", "Cargo.toml", "pom.xml", "build.sbt", "project.clj"),
}


def ignored_in(directory: Path) -> list[str]:
    """The gitignore patterns for that checkout as it is now."""
    shown = [
        pattern
        for pattern, markers in _IGNORED_BESIDE.items()
        if any(os.path.lexists(directory / marker) for marker in markers)
    ]
    return [*IGNORED, *shown]


def exceptions_for(tracked_folders: Iterable[str]) -> list[str]:
    """The gitignore patterns that let in again the folders which a project tracks under one of those names."""
    globs = [pattern.removeprefix("**/").removesuffix("/") for pattern in (*IGNORED, *_IGNORED_BESIDE)]
    paths = (PurePosixPath("/", folder) for folder in tracked_folders)
    return [f"!{literal_pattern(str(path))}/" for path in paths if any(map(path.match, globs))]


def literal_pattern(path: str) -> str:
    """A pattern for that path, fit for a line of an ignore list or an attributes file."""
    return re.sub(r"[ \t\r\n]", "[[:space:]]", re.sub(r"[\\*?\[]", r"\\\g<0>", path))
