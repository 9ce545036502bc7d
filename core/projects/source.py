"""A project's own repository: running git there with the user's settings, and reading those settings."""

import os
import re
import sys
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError
from core.git.process import GitError, GitReader, complaint, run_without_hooks
from core.git.rules import ProjectRules

# These lead git to the settings that say which repositories the user trusts.
_USERS_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "SUDO_UID")


class NoRepositoryError(UserError):
    """The path is not a git repository."""


@dataclass(frozen=True)
class Source:
    """Runs git in a project's own repository, with the user's settings and no hooks."""

    path: Path

    @property
    def reader(self) -> GitReader:
        return GitReader(self.path, _users_settings())

    async def git(self, *args: str, stdin: str = "") -> str:
        return os.fsdecode(await self.output(*args, stdin=stdin)).removesuffix("\n")

    async def output(self, *args: str, stdin: str = "", limit: int = sys.maxsize) -> bytes:
        if not os.path.isdir(self.path):  # noqa: PTH112 (pathlib raises on a name that is too long)
            raise NoRepositoryError(f"{self.path} is not a git repository: there is no such folder. Check the path.")
        ran = await run_without_hooks(self.path, args, _users_settings(), os.fsencode(stdin), limit)
        if not ran.exit_code:
            return ran.stdout
        if b"safe.directory" in ran.stderr:
            raise UserError(
                f"{self.path} belongs to another user, so git does not trust it. "
                f"If you do, run: git config --global --add safe.directory {self.path}"
            )
        if b"not a git repository" in ran.stderr:
            raise NoRepositoryError(f"{self.path} is not a git repository. Run `git init` there and make a commit.")
        raise GitError(f"git failed in {self.path}: {complaint(ran)}")

    async def commit(self, name: str) -> str:
        """The id of the commit with that name. Empty if there is none."""
        found = await self.git("cat-file", "--batch-check=%(objectname)", stdin=f"{name}^{{commit}}\n")
        return found if found.isalnum() else ""

    async def git_dir(self) -> Path:
        """The git directory that all of the repository's worktrees share."""
        if os.access(usual := self.path / ".git/HEAD", os.R_OK) and not usual.with_name("commondir").exists():
            return usual.parent.resolve()
        return (self.path / await self.git("rev-parse", "--git-common-dir")).resolve()


@dataclass(frozen=True)
class GitSettings:
    """A repository's git settings, with the user's global ones."""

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
        """The ignore lists, attributes and line-end settings that no commit holds."""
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


def revision(branch: str) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def _users_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in _USERS_SETTINGS if name in os.environ}


def filters_named_in(attributes: bytes) -> set[str]:
    return set(re.findall(r"\sfilter=(\S+)", os.fsdecode(attributes)))


def _read(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            return path.read_bytes().removeprefix(BOM_UTF8)
    return b""
