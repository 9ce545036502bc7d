"""All that the bot and its workers say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.cluster.rpc import Call
from bot.cluster.serialization import FileBlobs
from core.engine.queries import SentFiles
from core.loop.state import Loop
from storage.sqlite.placements import Placement


@dataclass(frozen=True)
class JobOrder:
    """Everything that a worker needs for a loop's job. `baseline` comes only with a loop that changes workers."""

    loop: Loop
    secrets: Mapping[str, str] = field(repr=False)
    home: Placement
    files: FileBlobs = field(default_factory=FileBlobs)
    actions: Mapping[str, str] = field(default_factory=dict)
    baseline: str = ""


# What a worker asks of the bot.


@dataclass(frozen=True)
class ClaimLoop(Call[bool]):
    """To become the home of a loop that has none."""

    tag = "Claim"
    answer = bool
    loop: str
    worker: str


@dataclass(frozen=True)
class FetchJob(Call[JobOrder | None]):
    """There is no order once the job has ended or gone to another worker."""

    tag = "Fetch"
    answer = JobOrder | None
    loop: str
    worker: str
    job: int


@dataclass(frozen=True)
class IsJobDue(Call[bool]):
    """For a job whose activity has ended."""

    tag = "StillDue"
    answer = bool
    loop: str
    worker: str
    job: int


@dataclass(frozen=True)
class ReportEvent(Call[None]):
    """`key` makes a repeat harmless. `saved` is the remote's branch that holds the checkpoint."""

    tag = "Report"
    answer = type(None)
    loop: str
    worker: str
    key: str
    event: str
    files: FileBlobs = field(default_factory=FileBlobs)
    baseline: str = ""
    saved: str = ""


@dataclass(frozen=True)
class ReportActivity(Call[None]):
    tag = "Busy"
    answer = type(None)
    loop: str
    activity: str


@dataclass(frozen=True)
class ActionReply:
    outcome: str
    files: Mapping[str, str]


@dataclass(frozen=True)
class ExecuteAction(Call[ActionReply]):
    """The accounts are the bot's, so it runs actions, on copies of the files that they name."""

    tag = "CarryOut"
    answer = ActionReply
    loop: str
    job: int
    files: Mapping[str, str]


# What the bot asks of a worker.


@dataclass(frozen=True)
class Ping(Call[None]):
    tag = "Ping"
    answer = type(None)


@dataclass(frozen=True)
class GetDiff(Call[str]):
    tag = "Diff"
    answer = str
    order: JobOrder
    limit: int


@dataclass(frozen=True)
class GetFiles(Call[tuple[SentFiles, FileBlobs]]):
    tag = "Files"
    answer = tuple[SentFiles, FileBlobs]
    order: JobOrder
    name: str


@dataclass(frozen=True)
class PushBranch(Call[str]):
    tag = "Push"
    answer = str
    order: JobOrder
