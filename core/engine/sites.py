"""What all loops' sites share, and where each one's folders lie."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from core.loop.state import Loop
from core.loop.task import Project
from core.messages import File
from core.ports import Views
from core.projects.remote import Login
from core.secrets import Secrets
from core.workspace.room import Room
from core.workspace.sandbox import Sandbox


@dataclass(frozen=True)
class Sites:
    """Nothing under `home` is within an agent's reach."""

    home: Path
    workspace: Path
    sandbox: Sandbox
    views: Views
    secrets: Secrets
    check_seconds: float
    git_login: Login

    @cached_property
    def room(self) -> Room:
        return Room([self.home, self.workspace])

    @property
    def spool(self) -> Path:
        """Holds files on their way in or out."""
        return self.home / "spool"

    def spooled(self, name: str, data: bytes) -> File:
        self.spool.mkdir(parents=True, exist_ok=True)
        (path := self.spool / uuid4().hex).write_bytes(data)
        return File(name, str(path))

    def folder_for(self, loop_id: str) -> Path:
        """What the engine keeps about a loop."""
        return self.home / "loops" / loop_id

    def cache_of(self, project: Project) -> Path:
        """The downloads that its loops share."""
        return self.workspace / "caches" / folder_name(project.path)

    def directory_of(self, chat: str) -> Path:
        return self.workspace / "chats" / folder_name(chat)


def folder_of(loop: Loop) -> str:
    """The same for all loops that work in one directory."""
    return loop.id if loop.project else folder_name(loop.queue)


def folder_name(key: str) -> str:
    if re.fullmatch(r"[a-z0-9]+", key):
        return key
    readable = re.sub(r"[^A-Za-z0-9]+", "-", key)[-40:].strip("-")
    return f"{readable}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:8]}"
