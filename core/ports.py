"""What the engine needs from the layers above it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from core.loop.events import ActionOutcome, Event, Spent
from core.loop.jobs import Action
from core.loop.notices import Notice
from core.loop.state import Loop
from core.loop.task import Project, ProjectSettings
from core.messages import Message


class Transactions(Protocol):
    """Groups database writes into transactions."""

    def transaction(self) -> AbstractAsyncContextManager[None]: ...

    def after_commit(self, callback: Callable[[], None]) -> None: ...


@dataclass(frozen=True)
class DamagedLoop:
    """What is still known of a loop whose snapshot cannot be read."""

    id: str
    chat: str
    queue: str


class LoopStore(Protocol):
    """Stores loops' snapshots and events. Every read leaves out the loops whose snapshots are damaged."""

    async def add(self, loop: Loop) -> None: ...

    async def get(self, loop_id: str) -> Loop | None:
        """A loop or, by a child's id, that child. Children are stored in their parent, and no other read finds them."""

    async def save(self, loop: Loop, event: Event, at: float) -> None:
        """Saves the new snapshot, and the event that led to it."""

    async def open_in(self, queue: str) -> list[Loop]:
        """The queue's loops that have not ended: the current one first, then those that wait."""

    async def unsettled(self) -> list[Loop]:
        """The loops that have a job under way or are queued."""

    async def all_open(self, wanted: Callable[[Loop], bool] = ...) -> list[Loop]: ...

    async def users_with_open_loops(self) -> list[str]:
        """Their ids. A damaged snapshot counts as a user with no id."""

    async def saved_at(self, loop_id: str) -> float:
        """The time of the loop's last event, or 0."""

    @property
    def damaged(self) -> Sequence[DamagedLoop]:
        """The damaged loops that this process's reads have met."""

    def on_damage(self, listener: Callable[[], None]) -> None:
        """Calls the listener whenever `damaged` grows."""

    async def set_aside(self, loop_id: str) -> bool:
        """Takes a loop out of its queue for good, and keeps its row. False if that was done before."""


class NoteStore(Protocol):
    """Stores what loops learned, for later ones."""

    async def add(self, loop: Loop, kind: str, text: str) -> None: ...

    async def recall(self, loop: Loop) -> list[str]:
        """What the same user's earlier loops, in its chat or on its project, learned on its subject. Best first."""


class SpendingStore(Protocol):
    """Stores what each user has spent."""

    async def add(self, user: str, usd: float, at: float) -> None: ...

    async def charge(self, user: str, spent: Spent, at: float, loop: str = "") -> None: ...

    async def spent(self, user: str, since: float, until: float = math.inf) -> float: ...


class ProjectStore(Protocol):
    """Stores each project's settings."""

    async def settings_of(self, path: str) -> ProjectSettings: ...

    async def put_settings(self, path: str, settings: ProjectSettings) -> None: ...


class HostStore(Protocol):
    """Stores the hosts that a project's loops, or a chat's loops with no project, may always reach."""

    async def add(self, chat: str, project: Project | None, hosts: Iterable[str]) -> None: ...


class MessageStore(Protocol):
    """Queues messages for delivery."""

    async def add(self, chat: str, message: Message) -> None: ...


class Records(Protocol):
    """All the stores. Whatever is written inside one of `database`'s transactions is committed together."""

    @property
    def database(self) -> Transactions: ...
    @property
    def loops(self) -> LoopStore: ...
    @property
    def outbox(self) -> MessageStore: ...
    @property
    def notes(self) -> NoteStore: ...
    @property
    def ledger(self) -> SpendingStore: ...
    @property
    def projects(self) -> ProjectStore: ...
    @property
    def hosts(self) -> HostStore: ...


class Actions(Protocol):
    """Lists and runs the actions that a loop may ask for."""

    async def offered(self, loop: Loop) -> Mapping[str, str]:
        """The descriptions of the loop's actions, by name."""

    async def act(self, loop: Loop, action: Action, directory: Path) -> ActionOutcome: ...


class Watcher:
    """The base of what follows loops' progress, such as a live display. It may miss an update without harm."""

    def changed(self, loop: Loop) -> None: ...

    def busy_with(self, loop: Loop, activity: str) -> None: ...


Narrator = Callable[[Loop, Notice], Iterable[tuple[str, Message]]]
"""Which chats hear of a notice, and in what words."""


class Views(Protocol):
    """Renders the files that show a loop's state in its directory. Paths are relative to that."""

    passing: Sequence[str]
    """Kept out of commits, and deleted at the end."""
    staying: Sequence[str]
    """Committed, in a loop with stories."""
    log: str
    """A file that earlier work may have begun, and that a loop with stories adds to."""

    def render(self, loop: Loop, earlier_log: str) -> Mapping[str, str]: ...

    def task_file(self, loop: Loop) -> str:
        """The view that is the loop's task file with its ticks. Empty if it has none."""

    def is_earlier_version(self, path: str, data: bytes, loop: Loop) -> bool:
        """Whether a project's file at a view's path is that view from earlier work, and so may be rewritten."""

    def decoded(self, earlier_log: bytes) -> str: ...

    def learnings(self, earlier_log: str) -> str: ...
