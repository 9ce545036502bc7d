"""All that the bot and its workers say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.cluster.cargo import Crate
from bot.cluster.line import Question
from core.engine.errands import Sent
from core.loop.state import Loop
from storage.sqlite.homes import Home


@dataclass(frozen=True)
class Order:
    """Everything that a worker needs for a loop's job. `baseline` comes only with a loop that changes workers."""

    loop: Loop
    secrets: Mapping[str, str] = field(repr=False)
    home: Home
    files: Crate = field(default_factory=Crate)
    actions: Mapping[str, str] = field(default_factory=dict)
    baseline: str = ""


# What a worker asks of the bot.


@dataclass(frozen=True)
class Claim(Question[bool]):
    """To become the home of a loop that has none."""

    tag = "Claim"
    answer = bool
    loop: str
    worker: str


@dataclass(frozen=True)
class Fetch(Question[Order | None]):
    """There is no order once the job has ended or gone to another worker."""

    tag = "Fetch"
    answer = Order | None
    loop: str
    worker: str
    job: int


@dataclass(frozen=True)
class StillDue(Question[bool]):
    """For a job whose activity has ended."""

    tag = "StillDue"
    answer = bool
    loop: str
    worker: str
    job: int


@dataclass(frozen=True)
class Report(Question[None]):
    """`key` makes a repeat harmless. `saved` is the remote's branch that holds the checkpoint."""

    tag = "Report"
    answer = type(None)
    loop: str
    worker: str
    key: str
    event: str
    files: Crate = field(default_factory=Crate)
    baseline: str = ""
    saved: str = ""


@dataclass(frozen=True)
class Busy(Question[None]):
    tag = "Busy"
    answer = type(None)
    loop: str
    activity: str


@dataclass(frozen=True)
class Acted:
    outcome: str
    files: Mapping[str, str]


@dataclass(frozen=True)
class CarryOut(Question[Acted]):
    """The accounts are the bot's, so it runs actions, on copies of the files that they name."""

    tag = "CarryOut"
    answer = Acted
    loop: str
    job: int
    files: Mapping[str, str]


# What the bot asks of a worker.


@dataclass(frozen=True)
class Ping(Question[None]):
    tag = "Ping"
    answer = type(None)


@dataclass(frozen=True)
class Diff(Question[str]):
    tag = "Diff"
    answer = str
    order: Order
    limit: int


@dataclass(frozen=True)
class Files(Question[tuple[Sent, Crate]]):
    tag = "Files"
    answer = tuple[Sent, Crate]
    order: Order
    name: str


@dataclass(frozen=True)
class Push(Question[str]):
    tag = "Push"
    answer = str
    order: Order
