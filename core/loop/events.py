"""Everything that can happen to a loop."""

from dataclasses import dataclass

from core.loop.results import PlanResult, Result, ReviewResult, SetupResult, WorkResult
from core.loop.task import ProjectSettings, Recipe
from core.loop.verdict import Check, Verdict
from core.messages import File

# What people do. An event with a `pause` number was meant for that pause alone.


@dataclass(frozen=True)
class UserMessage:
    """An answer while the loop is paused, and guidance at any other time."""

    text: str
    files: tuple[File, ...] = ()
    pause: int | None = None


@dataclass(frozen=True)
class Resumed:
    pause: int | None = None


@dataclass(frozen=True)
class Skipped:
    pause: int | None = None


@dataclass(frozen=True)
class Undone:
    pause: int | None = None


@dataclass(frozen=True)
class Approved:
    pause: int | None = None
    by: str = "the user"


@dataclass(frozen=True)
class Rejected:
    pause: int | None = None
    by: str = "the user"


@dataclass(frozen=True)
class LimitSet:
    """A new total for the whole loop."""

    budget_usd: float | None = None
    work_seconds: float | None = None


@dataclass(frozen=True)
class CheckChanged:
    """An empty `replacement` drops it."""

    check: Check
    replacement: str = ""


@dataclass(frozen=True)
class RecipeSet:
    """The user's command for getting the project ready. With an empty one, the engine looks for its own again."""

    command: str


@dataclass(frozen=True)
class PauseAsked:
    """The turn under way is allowed to finish, unless `at_once`."""

    at_once: bool = False


@dataclass(frozen=True)
class Cancelled:
    pause: int | None = None


# How a job can come out.


@dataclass(frozen=True)
class Prepared:
    """`notes` are what earlier work left behind that this loop should know."""

    directory: str
    notes: tuple[str, ...] = ()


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
class Crashed:
    """The turn gave no result."""

    error: str


@dataclass(frozen=True)
class CutShort:
    """The loop's money or time ran out during the turn."""


@dataclass(frozen=True)
class DailyLimitReached:
    spent_usd: float


@dataclass(frozen=True)
class PageChecked:
    """`doubt` says why the page could not be confirmed, though nothing was found wrong with it."""

    picture: File | None = None
    problems: str = ""
    doubt: str = ""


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
class ActionHeld:
    """It needs a person's approval of exactly this."""

    shown: str


@dataclass(frozen=True)
class ActionEnded:
    """`text` is the outcome, or why there is none."""

    text: str
    succeeded: bool = True
    read_mail: bool = False
    bookmark: str = ""


@dataclass(frozen=True)
class ActionInDoubt:
    """It was begun, and nobody knows whether it took effect."""

    reason: str


@dataclass(frozen=True)
class ActionDeferred:
    """This cycle has done its share."""


@dataclass(frozen=True)
class Blocked:
    """Trying again is useless until a person has acted."""

    reason: str


@dataclass(frozen=True)
class Completed:
    """For a job with nothing to report."""


@dataclass(frozen=True)
class Closed:
    """`unsent` are files that an agent named, each with the reason. `leaked` are secrets that the commits hold."""

    changed: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    unsent: tuple[str, ...] = ()
    leaked: tuple[str, ...] = ()
    off_branch: str = ""
    """Which work is not on the branch, why, and where it is kept."""


Obstacle = Unavailable | CommandHeld | Blocked | DailyLimitReached
ActionOutcome = ActionHeld | ActionEnded | ActionInDoubt | ActionDeferred
Findings = Verdict | RecipesTried | PageChecked
Outcome = Prepared | Result | Findings | ActionOutcome | Crashed | CutShort | Obstacle | Completed | Closed

# What the engine reports.


@dataclass(frozen=True)
class Began:
    """The loop's turn in its chat's queue has come."""

    recalled: tuple[str, ...] = ()
    settings: ProjectSettings | None = None


@dataclass(frozen=True)
class TimerFired:
    """The loop's `due_at` has passed."""


@dataclass(frozen=True)
class Spent:
    """Money is spent whatever becomes of the turn, so this one is never stale."""

    tokens: int
    cost_usd: float | None
    estimate: bool = False


@dataclass(frozen=True)
class ApprovalUsed:
    """Stored before the command starts, so that no end of the turn can leave the approval standing."""

    command: str


@dataclass(frozen=True)
class JobEnded:
    number: int
    outcome: Outcome
    seconds: float = 0
    head: str = ""
    guidance_read: int = 0
    changed_since: str = ""
    """The commit from before the job, if it changed any file."""
    branch: str = ""


Change = LimitSet | CheckChanged | RecipeSet
Request = UserMessage | Resumed | Skipped | Undone | Approved | Rejected | Change | PauseAsked | Cancelled
Event = Request | Began | TimerFired | Spent | ApprovalUsed | JobEnded

TAGS: dict[type, str] = {
    UserMessage: "Told",
    Resumed: "Resumed",
    Skipped: "Skipped",
    Undone: "Undone",
    Approved: "Approved",
    Rejected: "Rejected",
    LimitSet: "LimitSet",
    CheckChanged: "CheckChanged",
    RecipeSet: "RecipeSet",
    PauseAsked: "PauseAsked",
    Cancelled: "Cancelled",
    Prepared: "Prepared",
    RecipesTried: "RecipesTried",
    Crashed: "Crashed",
    CutShort: "CutShort",
    DailyLimitReached: "DailyLimitReached",
    PageChecked: "Seen",
    Unavailable: "Unavailable",
    CommandHeld: "CommandHeld",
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
    JobEnded: "JobEnded",
}
"""The names under which the journal and the cluster's inbox store events. A class may be renamed, and its tag never."""


def name_of(event: Event) -> str:
    """The stored tag of the event or, for the end of a job, of its outcome."""
    return TAGS[type(event.outcome if isinstance(event, JobEnded) else event)]
