"""Where a loop works: its directory, the history beside it, and the sandbox around it."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from core.loop.state import Loop
from core.messages import File
from core.ports import Views
from core.workspace.files import copy_out, remove_inside, write_inside
from core.workspace.git import Repository
from core.workspace.sandbox import Sandbox
from core.workspace.shell import Shell


@dataclass
class Sites:
    """Lays loops out under the workspace. `spool` holds files on their way in or out, where no agent can reach."""

    workspace: Path
    spool: Path
    sandbox: Sandbox
    views: Views
    uncommitted: Sequence[str]

    def directory_of(self, chat: str) -> Path:
        return self.workspace / "chats" / folder_name(chat)

    async def open(self, loop: Loop) -> "Site":
        site = Site(self, self.directory_of(loop.chat))
        await site.repository.open([f"/{path}" for path in self.uncommitted])
        return site


class Site:
    def __init__(self, sites: Sites, directory: Path) -> None:
        self._sites, self.directory = sites, directory
        self._git_dir = sites.workspace / "history" / directory.name
        self._scratch = sites.workspace / "scratch" / directory.name
        self.repository = Repository(directory, self._git_dir)

    def shell(self, *, writable: bool) -> Shell:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return self._sites.sandbox.shell(self.directory, self._scratch, writable=writable, readable=[self._git_dir])

    def show(self, loop: Loop) -> None:
        for path, text in self._sites.views(loop).items():
            write_inside(self.directory, path, text.encode())

    def clear_views(self) -> None:
        for path in self._sites.uncommitted:
            remove_inside(self.directory, path)

    def send_out(self, paths: Iterable[str]) -> tuple[File, ...]:
        """Copies of those that are real files inside the directory, safe from whatever runs there next."""
        self._sites.spool.mkdir(parents=True, exist_ok=True)
        files = [(path, File(Path(path).name, str(self._sites.spool / uuid4().hex))) for path in paths]
        return tuple(file for path, file in files if copy_out(self.directory, path, Path(file.path)))


def take_in(directory: Path, files: Iterable[File]) -> None:
    """Each file moves in once, so that a job that runs again does not undo what the agent made of it."""
    for file in files:
        if (source := Path(file.path)).exists():
            directory.mkdir(parents=True, exist_ok=True)
            write_inside(directory, file.name, source.read_bytes())
            source.unlink()


def folder_name(key: str) -> str:
    if re.fullmatch(r"[a-z0-9]+", key):
        return key
    readable = re.sub(r"[^A-Za-z0-9]+", "-", key)[-40:].strip("-")
    return f"{readable}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:8]}"
