"""The rules by which a project's checkout is committed, and the files of its git directory that hold them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core.workspace.files import put_inside, write_inside
from core.workspace.ignored import literal_pattern

# These outrank the agent's .gitattributes: no content is rewritten, and no text is kept out of a diff.
_NO_CONVERSION = b"* -ident -working-tree-encoding !diff\n"
_BYTE_FOR_BYTE = b"* -text -filter -ident -working-tree-encoding !diff\n"
_INCLUDE = b"[include]\n\tpath = info/project-config\n"


@dataclass(frozen=True)
class ProjectRules:
    """What the user's git would go by. None of it names a program, so the history has no filter to run."""

    ignore_lists: bytes = b""
    global_attributes: bytes = b""
    local_attributes: bytes = b""
    line_end_settings: Mapping[str, str] = field(default_factory=dict)
    filters: frozenset[str] = frozenset()
    """The names of the filters that the user has configured or the project uses."""
    exceptions: Sequence[str] = ()
    """Patterns that undo the engine's exclusion of a folder which the project tracks."""
    verbatim: Sequence[str] = ()
    """Files and folders whose line ends are never converted."""


def write_rules(git_dir: Path, exclusions: Sequence[str], rules: ProjectRules | None) -> None:
    """Without a project's rules, files are stored byte for byte."""
    excluded = os.fsencode("".join(f"{pattern}\n" for pattern in exclusions))
    put_inside(git_dir, "info/exclude", excluded + (rules.ignore_lists if rules else b""))
    put_inside(git_dir, "info/attributes", _attributes(rules) if rules else _BYTE_FOR_BYTE)
    if rules:
        _write_settings(git_dir, rules)


def _attributes(rules: ProjectRules) -> bytes:
    patterns = [f"/{literal_pattern(path)}" for path in rules.verbatim]
    verbatim = "".join(f"{pattern} -text\n{pattern}/** -text\n" for pattern in patterns)
    return rules.local_attributes + b"\n" + _NO_CONVERSION + os.fsencode(verbatim)


def _write_settings(git_dir: Path, rules: ProjectRules) -> None:
    put_inside(git_dir, "info/global-attributes", rules.global_attributes)
    settings = {**rules.line_end_settings, "attributesFile": str(git_dir / "info/global-attributes")}
    lines = "".join(f'\t{name} = "{_escaped(value)}"\n' for name, value in settings.items())
    put_inside(git_dir, "info/project-config", os.fsencode(f"[core]\n{lines}"))
    if _INCLUDE not in (config := (git_dir / "config").read_bytes()):
        write_inside(git_dir, "config", config + _INCLUDE)


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
