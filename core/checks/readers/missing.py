"""The words in which programs say that another program is not installed."""

import re

# Any other module may be the project's own, which the work has yet to write.
_PYTHON_TOOLS = "pytest|ruff|mypy|black|isort|flake8|pylint|pyright|pyflakes|pycodestyle|coverage|tox|nox|nose2|django"
_MISSING = re.compile(
    "|".join(
        (
            rf"^\S*python[\d.]*: No module named (?:{_PYTHON_TOOLS})$",
            r"^g?make\S*: \*\*\* .* Error 12[67]$",
            r"^error: no such (?:sub)?command: .*",
            r"^error: '[\w-]+' is not installed for the toolchain.*",
            r"^(?:pyenv|rbenv): (?:\S+ command not found|version .* is not installed).*",
            r"^error: Failed to spawn: .*",
            r"^Command not found: .*",
            r'\bCommand "[^"\n]+" not found',
            r"\bnpx canceled due to missing packages.*",
        )
    ),
    re.MULTILINE,
)
_NOT_FOUND = re.compile(r"\b(?:ba|da)?sh: (?:(?:line )?\d+: )?\S+: (?:command )?not found$", re.MULTILINE)
_SCRIPT_FAILED = re.compile(r"ELIFECYCLE|ERR_PNPM|^npm (?:error|ERR!)|^error Command failed|\b[Ll]erna\b", re.MULTILINE)


def program(output: str) -> str:
    """The line that says so, if there is one."""
    said = _MISSING.search(output)
    # Package managers may exit 1 where their script exited 127.
    if not said and _SCRIPT_FAILED.search(output):
        said = _NOT_FOUND.search(output)
    return said[0] if said else ""
