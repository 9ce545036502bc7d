"""Everything that can happen to a loop."""

from dataclasses import dataclass, field

from core.loop.results import PlanResult, Result, ReviewResult, SetupResult, WorkResult
from core.loop.review import FailedCheck, HiddenFile
from core.loop.task import Merge, ProjectSettings, Recipe
from core.loop.verdict import Check, Proof, Verdict
from core.messages import File

# What people do. An event with a `pause` number was meant for that pause alone.


@dataclass(frozen=True)
class UserMessage:
    """A person's words or files: an answer while the loop is paused, and guidance at any other time.

    With `before_pause`, they were written before the loop's pause, so they are guidance and the pause stays.
    """

    text: str
    files: tuple[File, ...] = ()
    pause: int | None = None
    quotation: str = ""
    before_pause: bool = False


@dataclass(frozen=True)
class Resumed:
    """A person asked a paused, waiting or stopped loop to go on."""

    pause: int | None = None


@dataclass(frozen=True)
class Skipped:
    """A person asked to leave out the current step."""

    pause: int | None = None


@dataclass(frozen=True)
class Undone:
    """A person asked to take back the last step."""

    pause: int | None = None


@dataclass(frozen=True)
class ReplanAsked:
    """A person changed the goal, and asked for new steps in the place of the open ones."""

    text: str
    files: tuple[File, ...] = ()
    quotation: str = ""


@dataclass(frozen=True)
class Approved:
    """A person said yes to what the pause asks, and with `always` for later loops too."""

    pause: int | None = None
    by: str = "the user"
    always: bool = False


@dataclass(frozen=True)
class Rejected:
    """A person said no to what the pause asks."""

    pause: int | None = None
    by: str = "the user"


@dataclass(frozen=True)
class LimitSet:
    """A person set a new budget or working time, as a total for the whole loop."""

    budget_usd: float | None = None
    work_seconds: float | None = None


@dataclass(frozen=True)
class CheckChanged:
    """A person replaced a check or, with an empty `replacement`, dropped it. `others` are dropped with it."""

    check: Check
    replacement: str = ""
    others: tuple[Check, ...] = ()
    pause: int | None = None


@dataclass(frozen=True)
class RecipeSet:
    """A person set the command that gets the project ready. With an empty one, the engine looks for its own again."""

    command: str


@dataclass(frozen=True)
class PauseAsked:
    """A person asked for a pause. The turn under way may finish, unless `at_once`."""

    at_once: bool = False


@dataclass(frozen=True)
class Cancelled:
    """A person asked to end the loop at once."""

    pause: int | None = None


# How a job can come out.


@dataclass(frozen=True)
class Prepared:
    """The loop's directory is ready. `notes` say what earlier work left in it."""

    directory: str
    notes: tuple[str, ...] = ()
    started_on: str = ""


@dataclass(frozen=True)
class RecipesTried:
    """The best recipe that was found for a project, and the baseline under it."""

    recipe: Recipe
    baseline: Verdict
    problem: str = ""
    """Why the tests do not load and run under it. Empty when they do."""
    agent_may_help: bool = False
    needs_user: bool = False
    """No change to the code would mend the problem."""
    worth_storing: bool = True


@dataclass(frozen=True)
class Merged:
    """The other branch is merged, perhaps with conflicts. `baseline` is the new one, if it brought anything."""

    merge: Merge
    baseline: Verdict | None = None


@dataclass(frozen=True)
class ChildPrepared:
    """A child loop has its files. If it had work of its own, that is the `merge` of it with the parent's."""

    directory: str
    merge: Merge | None = None


@dataclass(frozen=True)
class ChildMerged:
    """A child loop's work was merged. The gate gave its `verdict` unless there were conflicts."""

    merge: Merge
    verdict: Verdict | None = None
    caution: str = ""
    """Which of another step's ignored files it replaced."""


@dataclass(frozen=True)
class ChildClosed:
    """A child loop has ended. Its directory stays if it `has_work` that was not merged."""

    has_work: bool = False


@dataclass(frozen=True)
class Crashed:
    """The turn gave no result."""

    error: str
    plain_error: str = ""


@dataclass(frozen=True)
class CutShort:
    """The loop's money or time ran out during the turn."""


@dataclass(frozen=True)
class DailyLimitReached:
    """The job did not start, since the user's loops have spent their daily budget."""

    spent_usd: float


@dataclass(frozen=True)
class PageChecked:
    """The step's web page was checked. `doubt` says why it could not be confirmed, though nothing was found wrong."""

    picture: File | None = None
    problems: str = ""
    doubt: str = ""


@dataclass(frozen=True)
class Reviewed:
    """The reviewer gave its verdict. `files` are all that are kept for its checks, the earlier ones among them."""

    approved: bool
    findings: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    files: tuple[HiddenFile, ...] = ()
    withdrawn: tuple[str, ...] = ()
    unusable_files: tuple[str, ...] = ()
    """A sentence on each file that it named and that was not kept."""


@dataclass(frozen=True)
class HiddenChecksRan:
    """The reviewer's checks were run. `proof` is the evidence among those that passed."""

    failed: tuple[FailedCheck, ...] = ()
    proof: Proof = field(default_factory=Proof)


@dataclass(frozen=True)
class Unavailable:
    """The model's service is limiting us, or is down. That is nobody's failure."""

    reason: str
    until: float | None = None
    agent: str = ""
    stand_in: str = ""
    """The fallback that can take over at once."""


@dataclass(frozen=True)
class CommandHeld:
    """The turn was ended at a command that needs a person's approval."""

    command: str
    danger: str


@dataclass(frozen=True)
class HostsHeld:
    """The job was refused hosts that a person may allow. It runs again after the answer."""

    hosts: tuple[str, ...]


@dataclass(frozen=True)
class ActionHeld:
    """An action waits for a person to approve exactly what is `shown`."""

    shown: str
    question: str = ""


@dataclass(frozen=True)
class ActionEnded:
    """An action succeeded or failed. `text` is its result or its error."""

    text: str
    succeeded: bool = True
    read_mail: bool = False
    bookmark: str = ""
    file: str = ""
    """The path, on the bot's machine, of a file that it made for the user."""


@dataclass(frozen=True)
class ActionInDoubt:
    """An action was begun, and nobody knows whether it took effect."""

    reason: str


@dataclass(frozen=True)
class ActionDeferred:
    """An action must wait, since the vault's cycle has used its quota."""


@dataclass(frozen=True)
class Blocked:
    """A job cannot succeed until a person has acted."""

    reason: str


@dataclass(frozen=True)
class Completed:
    """A job ended with nothing to report."""


@dataclass(frozen=True)
class Closed:
    """The loop's results were collected. `unsent` files come with the reason; `leaked` secrets are in the commits."""

    changed: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    unsent: tuple[str, ...] = ()
    leaked: tuple[str, ...] = ()
    off_branch: str = ""
    """Which work is not on the branch, why, and where it is kept."""
    blocked: str = ""
    """Why a cancelled loop's work could not be collected. The other fields then say nothing about it."""


Obstacle = Unavailable | CommandHeld | HostsHeld | Blocked | DailyLimitReached
ActionOutcome = ActionHeld | ActionEnded | ActionInDoubt | ActionDeferred
Findings = Verdict | RecipesTried | Merged | ChildMerged | PageChecked | Reviewed | HiddenChecksRan
Lifecycle = Prepared | ChildPrepared | Completed | Closed | ChildClosed
Outcome = Lifecycle | Result | Findings | ActionOutcome | Crashed | CutShort | Obstacle

# What the engine reports.


@dataclass(frozen=True)
class Began:
    """The loop has reached the front of its chat's queue."""

    recalled: tuple[str, ...] = ()
    settings: ProjectSettings | None = None


@dataclass(frozen=True)
class TimerFired:
    """The loop's `due_at` has passed."""


@dataclass(frozen=True)
class Spent:
    """A turn used tokens and money. They are spent whatever becomes of the turn, so this is never stale."""

    tokens: int
    cost_usd: float | None
    estimate: bool = False
    guessed: bool = False
    overage: bool = False


@dataclass(frozen=True)
class ApprovalUsed:
    """An approved command is about to run. This is stored first, so that no crash leaves the approval standing."""

    command: str


@dataclass(frozen=True)
class HostsRefused:
    """The sandbox refused hosts that nobody is asked about."""

    unknown: tuple[str, ...] = ()
    private: tuple[str, ...] = ()


@dataclass(frozen=True)
class NetworkLeftOpen:
    """The loop holds an outsider's text, and this sandbox cannot limit its network."""

    sandbox: str


@dataclass(frozen=True)
class JobEnded:
    """The job with this `number` ended with an outcome."""

    number: int
    outcome: Outcome
    seconds: float = 0
    head: str = ""
    guidance_read: int = 0
    changed_since: str = ""
    """The commit from before the job, if it changed any file."""
    branch: str = ""


Change = LimitSet | CheckChanged | RecipeSet | ReplanAsked
Request = UserMessage | Resumed | Skipped | Undone | Approved | Rejected | Change | PauseAsked | Cancelled
JobNews = ApprovalUsed | HostsRefused | NetworkLeftOpen
"""What a job reports before it ends, besides its spending."""
Event = Request | Began | TimerFired | Spent | JobNews | JobEnded


@dataclass(frozen=True)
class FromChild:
    """An event of a child loop's job, on its way to the parent. Only the event itself is stored."""

    child: str
    event: Event


TAGS: dict[type, str] = {
    UserMessage: "Told",
    Resumed: "Resumed",
    Skipped: "Skipped",
    Undone: "Undone",
    ReplanAsked: "ReplanAsked",
    Approved: "Approved",
    Rejected: "Rejected",
    LimitSet: "LimitSet",
    CheckChanged: "CheckChanged",
    RecipeSet: "RecipeSet",
    PauseAsked: "PauseAsked",
    Cancelled: "Cancelled",
    Prepared: "Prepared",
    RecipesTried: "RecipesTried",
    Merged: "Merged",
    ChildPrepared: "ChildPrepared",
    ChildMerged: "ChildMerged",
    ChildClosed: "ChildClosed",
    Crashed: "Crashed",
    CutShort: "CutShort",
    DailyLimitReached: "DailyLimitReached",
    PageChecked: "Seen",
    Reviewed: "Reviewed",
    HiddenChecksRan: "HiddenChecksRan",
    Unavailable: "Unavailable",
    CommandHeld: "CommandHeld",
    HostsHeld: "HostsHeld",
    ActionHeld: "ActionHeld",
    ActionEnded: "ActionEnded",
    ActionInDoubt: "ActionInDoubt",
    ActionDeferred: "ActionPutOff",
    Blocked: "Blocked",
    Completed: "Completed",
    Closed: "Closed",
    PlanResult: "PlanResult",
    WorkResult: "WorkResult",
    ReviewResult: "ReviewResult",
    SetupResult: "SetupResult",
    Verdict: "Verdict",
    Began: "Began",
    TimerFired: "CameDue",
    Spent: "Spent",
    ApprovalUsed: "ApprovalUsed",
    HostsRefused: "HostsRefused",
    NetworkLeftOpen: "NetworkLeftOpen",
    JobEnded: "JobEnded",
}
"""The names under which the journal and the cluster's inbox store events. A class may be renamed, and its tag never."""


def name_of(event: Event) -> str:
    """The stored tag of the event or, for the end of a job, of its outcome."""
    return TAGS[type(event.outcome if isinstance(event, JobEnded) else event)]
