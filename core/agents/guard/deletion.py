"""Tells clearing scratch and build folders from deleting work."""

import posixpath
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from core.agents.guard.command import UNKNOWN, Command, found_by

_TEMPORARY = ("/tmp", "/var/tmp")
_MADE_BY_TOOLS = """
    build dist out target obj _build _site node_modules .venv venv tmp .tmp coverage .coverage htmlcov
    __pycache__ *.pyc *.egg-info .eggs .tox .nox .hypothesis .cache .*_cache .*-cache .next .nuxt .turbo .gradle
    .svelte-kit .nyc_output package-lock.json
""".split()  # noqa: SIM905


def deletes_work(command: Command, directory: Path, scratch: Path) -> bool:
    if (command.program == "rm" and command.has("-r", "-R", "--recursive")) or command.program == "rimraf":
        targets = command.operands
    elif command.program == "find" and "-delete" in command.arguments:
        targets = [found_by(command)]
    else:
        return False
    paths = (posixpath.normpath(posixpath.join(command.directory, target)) for target in targets if target)
    return not all(_is_disposable(PurePosixPath(path), directory, scratch) for path in paths)


def _is_disposable(path: PurePosixPath, directory: Path, scratch: Path) -> bool:
    if path.is_relative_to(scratch):
        return True
    if path.is_relative_to(directory):
        parts = path.relative_to(directory).parts
        known = not parts or UNKNOWN not in parts[0]
        return known and any(fnmatchcase(part, pattern) for part in parts for pattern in _MADE_BY_TOOLS)
    # The loop's directory may itself lie in a temporary folder.
    holds_the_work = any(folder.match(str(path)) for folder in (directory, *directory.parents))
    return not holds_the_work and any(path.is_relative_to(folder) for folder in _TEMPORARY)
