"""Git in a project's own repository: with the user's settings, and never with a hook."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError
from core.workspace.git_process import GitError, complaint, run_without_hooks

# These lead git to the settings that say which repositories the user trusts.
_USERS_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "SUDO_UID")


class NoRepositoryError(UserError):
    pass


@dataclass(frozen=True)
class Source:
    path: Path

    async def git(self, *args: str, stdin: str = "") -> str:
        return os.fsdecode(await self.output(*args, stdin=stdin)).removesuffix("\n")

    async def output(self, *args: str, stdin: str = "", limit: int = sys.maxsize) -> bytes:
        if not os.path.isdir(self.path):  # noqa: PTH112 (pathlib raises on a name that is too long)
            raise NoRepositoryError(f"{self.path} is not a git repository: there is no such folder. Check the path.")
        env = {name: os.environ[name] for name in _USERS_SETTINGS if name in os.environ}
        ran = await run_without_hooks(self.path, args, env, os.fsencode(stdin), limit)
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
        """Empty if there is no such commit."""
        found = await self.git("cat-file", "--batch-check=%(objectname)", stdin=f"{name}^{{commit}}\n")
        return found if found.isalnum() else ""

    async def git_dir(self) -> Path:
        """The one that all its worktrees share."""
        return (self.path / await self.git("rev-parse", "--git-common-dir")).resolve()
