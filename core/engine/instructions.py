"""A project's instructions for agents: its AGENTS.md, else its CLAUDE.md."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress

from core.git import history
from core.git.process import GitError
from core.git.repository import Repository
from core.loop.state import Loop
from core.tasks import in_thread
from core.text import printable

NAMES = ("AGENTS.md", "CLAUDE.md")
MAX_LENGTH = 6000
MAX_LINKS = 4

_SYMLINK_MODE = "120000"
_ONLY_AN_IMPORT = re.compile(r"@(\S+)")


class ProjectInstructions:
    """Reads the instructions from the loop's starting commit, so that no turn can rewrite what a later one is told."""

    def __init__(self, repository: Repository, decode: Callable[[bytes], str]) -> None:
        self._repository = repository
        self._decode = decode
        self._text: str | None = None

    async def text(self, loop: Loop) -> str:
        """The instructions, cut to length and between tags that name the file. Empty if there are none."""
        if not (loop.project and loop.base):
            return ""
        if self._text is None:
            self._text = await self._first_found(loop.base)
        return self._text

    async def _first_found(self, commit: str) -> str:
        for name in NAMES:
            with suppress(GitError):
                if text := await self._followed(commit, name):
                    return text
        return ""

    async def _followed(self, commit: str, path: str) -> str:
        """The text behind a path. Links and imports are looked up in the commit, never on the disk."""
        for _ in range(MAX_LINKS):
            if not (entry := await self._repository.git("ls-tree", commit, "--", path)):
                break
            data = await self._repository.read(commit, path, history.MAX_READ_BYTES)
            text = printable(await in_thread(self._decode, data)).strip()
            if entry.startswith(_SYMLINK_MODE):
                target = text
            elif imported := _ONLY_AN_IMPORT.fullmatch(text):
                target = imported[1]
            else:
                return text and f'<file name="{path}">\n{_bounded(text, path)}\n</file>'
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            if path.startswith(("/", "../")):
                break
        return ""


def _bounded(text: str, path: str) -> str:
    if len(text) <= MAX_LENGTH:
        return text
    line_end = text.rfind("\n", MAX_LENGTH // 2, MAX_LENGTH)
    kept = text[: line_end if line_end > 0 else MAX_LENGTH]
    return f"{kept}\n[Cut here, after {len(kept):,} of {len(text):,} characters. The rest is in {path}.]"
