"""What the user's git settings say about a project: its ignore lists, attributes, line ends and filters."""

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.projects.source import Source
from core.workspace.rules import ProjectRules


@dataclass(frozen=True)
class GitSettings:
    root: Path
    git_dir: Path
    values: dict[str, str]

    @classmethod
    async def of(cls, source: Source) -> "GitSettings":
        entries = (entry.partition("\n") for entry in (await source.git("config", "-z", "--list")).split("\0"))
        values = {name: value if has_value else "true" for name, has_value, value in entries}
        return cls(source.path, await source.git_dir(), values)

    @property
    def is_partial_clone(self) -> bool:
        return any(re.fullmatch(r"remote\..+\.promisor|extensions\.partialclone", name) for name in self.values)

    def rules(self) -> ProjectRules:
        """Those that no commit holds."""
        # Of two lines that match a file, the later one counts.
        ignore_lists = [self._global_file("core.excludesfile", "ignore"), _read(self.git_dir / "info/exclude")]
        drivers = (re.fullmatch(r"filter\.(.+)\.(clean|process)", name) for name in self.values)
        line_ends = {name: self.values.get(f"core.{name}") for name in ("autocrlf", "eol")}
        return ProjectRules(
            ignore_lists=b"\n".join(ignore_lists),
            global_attributes=self._global_file("core.attributesfile", "attributes"),
            local_attributes=_read(self.git_dir / "info/attributes"),
            line_end_settings={name: value for name, value in line_ends.items() if value},
            filters=frozenset(driver[1] for driver in drivers if driver),
        )

    def _global_file(self, setting: str, default_name: str) -> bytes:
        default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/{default_name}"
        path = os.path.expanduser(self.values.get(setting, default))  # noqa: PTH111 (pathlib raises on ~nobody-here)
        return _read(self.root / path)


def filters_named_in(attributes: bytes) -> set[str]:
    return set(re.findall(r"\sfilter=(\S+)", os.fsdecode(attributes)))


def _read(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            return path.read_bytes().removeprefix(BOM_UTF8)
    return b""
