"""Decides whether a checkpoint is a commit of its own or amends the last one, and makes it.

Only the newest commit is ever amended, and only if this loop made it and nobody else has it. The commit that it
replaces stays under `refs/replaced/`, since /undo and the proof runs may go back to it.
"""

import json
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, Protocol

from core.files import put_inside, put_record
from core.git import history
from core.git.in_process import InProcess
from core.git.process import BOT
from core.tasks import in_thread
from core.text import printable

REPLACED = "refs/replaced"
_TIP = "tip.json"
_SUBJECT_LENGTH = 72
_VERBS = {"A": "Add", "D": "Remove"}


@dataclass(frozen=True)
class Purpose:
    """What a checkpoint is for."""

    kind: Literal["apart", "draft", "work", "upkeep", "revert"]
    """Later work finishes a draft. Upkeep, such as a tick, joins the last commit. One made apart stays as it is."""
    topic: str = ""
    """The piece of work, such as a step. A draft with none joins any work, and its message names its files."""
    job: int = 0
    """The number of the job. One that runs again after a kill amends what it had committed."""
    is_agents_message: bool = False


APART, DRAFT, UPKEEP = Purpose("apart"), Purpose("draft"), Purpose("upkeep")


@dataclass(frozen=True)
class Tip:
    """The newest commit, for as long as it may be amended."""

    commit: str
    since: str
    """The commit from before the work on its topic."""
    topic: str = ""
    is_draft: bool = True
    job: int = 0
    is_published: bool = False

    def takes(self, purpose: Purpose) -> bool:
        """Whether a checkpoint with that purpose belongs in this commit."""
        if purpose.kind in ("apart", "upkeep"):
            return purpose.kind == "upkeep"
        if purpose.kind == "revert":
            return self.is_draft or purpose.topic == self.topic
        if not (purpose.topic and self.topic):
            return self.is_draft
        return purpose.topic == self.topic and (self.is_draft or purpose.job == self.job)


class BranchLimits(Protocol):
    """What a project's branch allows."""

    async def is_shared(self, commit: str) -> bool:
        """Whether a published commit was pushed or built on, so that it must stay."""

    async def is_unresolved(self, commit: str) -> bool:
        """Whether a commit holds conflict markers, so that it must not stay."""


class Commits:
    """Commits the index. Until it has a branch's `limits`, it amends nothing."""

    def __init__(
        self,
        git_dir: Path,
        run: Callable[..., Awaitable[bytes]],
        head: Callable[[], Awaitable[str]],
        in_process: InProcess,
    ) -> None:
        self._git_dir, self._run, self._head, self._in_process = git_dir, run, head, in_process
        self.limits: BranchLimits | None = None
        self.author = ""
        """The person whom git would name in the project, as `Name <address>`."""

    async def tip(self) -> Tip | None:
        with suppress(OSError, ValueError, TypeError):
            tip = Tip(**json.loads((self._git_dir / _TIP).read_bytes()))
            return tip if tip.commit == await self._head() else None
        return None

    def note(self, tip: Tip | None) -> None:
        """Records the newest commit. With None, it is never amended."""
        put_record(self._git_dir, _TIP, json.dumps(tip and asdict(tip)).encode())

    async def mark_refused(self) -> None:
        """Makes the newest commit a draft again, for the turn that mends it."""
        if (tip := await self.tip()) and tip.topic:
            self.note(replace(tip, is_draft=True))

    async def mark_published(self) -> None:
        if tip := await self.tip():
            self.note(replace(tip, is_published=True))

    def keep(self, commit: str) -> None:
        """Keeps a commit that is not on the branch within reach."""
        put_inside(self._git_dir, f"{REPLACED}/{commit}", f"{commit}\n".encode())

    def was_replaced(self, commit: str) -> bool:
        return (self._git_dir / REPLACED / commit).exists()

    async def amended_by(self, purpose: Purpose) -> Tip | None:
        """The newest commit, if a checkpoint with that purpose would amend it."""
        if not (self.limits and (tip := await self.tip()) and tip.takes(purpose)):
            return None
        return None if tip.is_published and await self.limits.is_shared(tip.commit) else tip

    async def make(self, message: str, purpose: Purpose = APART, by: str = "") -> None:
        """Commits the index. `by` is the committer, and also the author where the project names none."""
        if not self.limits:
            await self._commit(message, by)
            return
        head = await self._head()
        if tip := await self.amended_by(purpose):
            await self._amend(tip, message, purpose)
        elif await self.limits.is_unresolved(head):
            await self._amend(await self.tip() or Tip(head, head), message, purpose)
        else:
            is_worded = message and (purpose.topic or purpose == APART)
            await self._commit(message if is_worded else await self._naming_the_files(), by)
            if purpose.kind not in ("apart", "revert"):
                self.note(Tip(await self._head(), head, purpose.topic, purpose.kind != "work", purpose.job))

    async def finish(self, message: str, purpose: Purpose) -> None:
        """Ends the draft on that topic, for a turn that found nothing left to change."""
        tip = await self.tip()
        if not (tip and purpose.kind == "work" and tip.topic == purpose.topic and tip.takes(purpose)):
            return
        if purpose.is_agents_message and await self.amended_by(purpose):
            await self._amend(tip, message, purpose)
        else:
            self.note(replace(tip, is_draft=False))

    async def store(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Stores a commit, and leaves HEAD where it is."""
        options = [word for parent in parents for word in ("-p", parent)]
        text = f"{printable(message)}\n".encode()
        return (await self._run("commit-tree", *options, tree, stdin=text, env=self._names())).decode().strip()

    def _names(self, by: str = "") -> dict[str, str]:
        """The variables that tell git the author and the committer."""
        names: dict[str, str] = {}
        for role, person in {"AUTHOR": self.author or by, "COMMITTER": by}.items():
            if person:
                name, address = _name_and_address(person)
                names |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address}
        return names

    async def _amend(self, tip: Tip, message: str, purpose: Purpose) -> None:
        self.keep(tip.commit)
        if purpose.kind == "upkeep":
            await self._commit("", amend=True)
            self.note(replace(tip, commit=await self._head(), is_published=False))
            return
        (old,) = await history.log(self._git_dir, f"{tip.commit}^!")
        if len(old.parents) > 1:
            message = f"{old.subject}\n\n{message}" if purpose.is_agents_message else ""
        elif not await self._run("diff-index", "--cached", "--name-only", old.parents[0]):
            # The work was taken back whole.
            await self._run("update-ref", "HEAD", old.parents[0])
            return
        elif purpose.kind == "revert" and message:
            await self._commit(message, amend=True)
            return
        elif purpose.kind == "revert" or not (purpose.topic or tip.topic):
            message, purpose, tip = await self._naming_the_files(old.parents[0]), DRAFT, replace(tip, topic="")
        elif tip.topic and not purpose.is_agents_message:
            message = ""
        await self._commit(message, amend=True)
        since = tip.since if tip.topic else tip.commit
        self.note(Tip(await self._head(), since, purpose.topic or tip.topic, purpose.kind != "work", purpose.job))

    async def _commit(self, message: str, by: str = "", *, amend: bool = False) -> None:
        """Commits the index. An amended commit keeps its author and, if `message` is empty, its message."""
        text = printable(message).strip() or ("" if amend else "Checkpoint")
        people = _name_and_address(self.author or by), _name_and_address(by)
        if not (self._in_process.is_open and await in_thread(self._in_process.commit, text, *people, amend=amend)):
            options = [*(["--amend"] if amend else []), "--file=-" if text else "--no-edit"]
            # Without --allow-empty git may fall back on `status`, which runs inside submodules.
            await self._run("commit", "--quiet", "--allow-empty", *options, stdin=text.encode(), env=self._names(by))
        await history.pack_if_due(self._git_dir)

    async def _naming_the_files(self, parent: str = "HEAD") -> str:
        fields = os.fsdecode(await self._run("diff-index", "--cached", "-z", "--name-status", parent)).split("\0")
        statuses, names = set(fields[:-1:2]), fields[1::2]
        verb = _VERBS.get(statuses.pop(), "Update") if len(statuses) == 1 else "Update"
        subject = " ".join(f"{verb} {' and '.join(names)}".split())
        is_short = len(names) == 1 or (len(names) == 2 and len(subject) <= _SUBJECT_LENGTH)
        return subject if is_short else f"{verb} {len(names):,} files"


def _name_and_address(person: str) -> tuple[str, str]:
    name, _, address = person.removesuffix(">").partition(" <")
    return (name, address) if person else BOT
