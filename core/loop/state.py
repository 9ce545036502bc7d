"""The whole state of one loop. It is what is stored, so a new field needs a default."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from math import inf
from typing import Annotated, Any, Literal

from pydantic import Discriminator

from core.loop.jobs import Action, AwaitChildren, Close, Ending, Job, RunTurn
from core.loop.modes import Mode
from core.loop.plan import Step, StepStatus
from core.loop.review import Review
from core.loop.task import Merge, NamedIssue, Place, Project, Recipe, VaultView
from core.loop.verdict import Check, Grade, Page, Proof, Replacement, Tally, Verdict
from core.messages import File

UNLIMITED = 10**12
_CHILD_MARK = "-child"

State = Literal["queued", "running", "paused", "waiting", Ending]
Approval = Literal["start", "plan"]
Allowance = Literal["budget", "time", "daily"]
Acting = Literal["action", "doubt", "cycle"]
Trouble = Literal["failures", "idle", "blocked", "review", "setup", "skipped"]
Asking = Literal["question", "secret", "command", "checks", "hosts"]
PauseReason = Literal[Asking, "asked", "undone", Trouble, Acting, Approval, Allowance]


@dataclass(frozen=True)
class Pause:
    """Why a loop waits for a person, and what it shows them."""

    reason: PauseReason
    detail: str = ""
    choices: tuple[str, ...] = ()
    subject: str = ""
    """The name of the secret or the action, or the command that waits for approval."""
    question: str = ""
    """An action's request in one plain line."""
    hosts: tuple[str, ...] = ()
    """Those that wait for approval, each as host:port."""


@dataclass(frozen=True)
class Attempt:
    """A failed attempt at the current step."""

    error: str
    strategy: str = ""
    explanation: str = ""
    """What the agent itself said of that attempt."""
    plain_error: str = ""
    """The error for a person, where `error` holds JSON that only the agent can use."""

    @property
    def for_people(self) -> str:
        return self.plain_error or self.error


@dataclass(frozen=True)
class Guidance:
    """Something the user sent after the goal. `question` is what it answers, if anything."""

    text: str
    files: tuple[File, ...] = ()
    question: str = ""
    quotation: str = ""
    """The message that it replied to."""
    changes_goal: bool = False
    """It came with /replan."""
    step: int = 0
    """The step whose child loop it answered. The others read it too, but take no extra turn for it."""


@dataclass(frozen=True)
class EarlierLoop:
    """What a follow-up is told of a loop before it."""

    goal: str
    state: State
    outcome: str
    guidance: tuple[Guidance, ...]
    notes: tuple[str, ...]
    issues: tuple[NamedIssue, ...] = ()


@dataclass(frozen=True)
class Feedback:
    """A failed check of a pull request, or a comment on it. `source` is the check's name, or the author and place."""

    kind: Literal["check", "comment"]
    source: str
    text: str


@dataclass(frozen=True)
class Setup:
    """Where the search for a project's recipe stands."""

    problem: str = ""
    """Why the tests do not run yet."""
    baseline: Verdict = field(default_factory=Verdict)
    """The best baseline so far. It stands if the user says to go on."""
    turns: int = 0
    turn_is_due: bool = False
    proposal: Recipe | None = None
    """The agent's recipe, until the engine has tried it."""


@dataclass(frozen=True)
class Limits:
    """The limits on a loop's iterations, time and money. Zero means no limit."""

    iterations: int = 0
    idle_iterations: int = 3
    turn_seconds: float = 30 * 60
    work_seconds: float = 0
    budget_usd: float = 0
    budget_is_explicit: bool = False
    """The user set the budget. Only then does a subscription's estimated cost count against it."""
    daily_usd: float = 0
    """What all of the user's loops may spend in 24 hours."""
    remind_seconds: float = 0
    """How long a pause waits for its one reminder."""
    approval_seconds: float = 0
    """How long an action waits for approval."""
    parallel: int = 1
    """How many steps may be worked on at once."""


@dataclass(frozen=True)
class Used:
    """An amount of iterations, working time and money."""

    iterations: int = 0
    seconds: float = 0
    usd: float = 0


@dataclass(frozen=True)
class Child:
    """What a child loop, which works on one step in a directory of its own, does not share with its parent.

    A field that `Loop` has too means the same. The plan, the limits, the guidance and all the rest are the parent's.
    """

    id: str
    own_step: int
    guidance_read: int = 0
    began_at: float = 0
    state: State = "queued"
    """`queued` while it waits for its files, and `done` while it waits to be merged."""
    job: Annotated[Job, Discriminator("job")] | None = None
    job_number: int = 0
    worked_before_job: float | None = None
    pause: Pause | None = None
    pause_wanted: Pause | None = None

    directory: str = ""
    fork: str = ""
    head: str = ""
    revert_to: str = ""
    merge: Merge | None = None
    """The latest merge of its work with its parent's, which its directory holds."""
    was_sent_back: bool = False
    conflicts: tuple[str, ...] = ()
    """The files that conflicted when it was last merged."""

    attempts: tuple[Attempt, ...] = ()
    failures: int = 0
    retry_at: float = 0
    idle: int = 0
    last_summary: str = ""
    last_strategy: str = ""
    files: tuple[str, ...] = ()
    turn_began_at: float = 0
    actions: tuple[Action, ...] = ()
    outcomes: tuple[str, ...] = ()
    allowed_commands: tuple[str, ...] = ()
    started_commands: tuple[str, ...] = ()

    claim: StepStatus | None = None
    page: Page | None = None
    page_seen: bool = False
    verdict: Verdict | None = None
    failing_checks: tuple[Check, ...] = ()
    replacements: tuple[Replacement, ...] = ()
    refused_replacements: tuple[str, ...] = ()

    @property
    def is_closing(self) -> bool:
        return isinstance(self.job, Close)


@dataclass
class Loop:
    """One task, from its trigger to its end. Only the machine assigns to its fields, and their values are immutable.

    A field that belongs to the current step needs a twin in `Child`, or steps that run in parallel share it.
    """

    # What was asked for.
    id: str
    chat: str
    user: str
    mode: Mode
    limits: Limits
    goal: str
    title: str
    created_at: float
    attachments: tuple[File, ...] = ()
    plan_only: bool = False
    project: Project | None = None
    start_from: str = ""
    """The branch of an earlier loop, to carry on from."""
    source: str = ""
    """The text of the task file that its steps came from."""
    promise: str = ""
    preapproved: bool = False
    agent: str = ""
    """The agent's name, or empty for the default."""
    agent_asks_permission: bool = True
    may_act: bool = False
    lane: str = ""
    """A queue beside the chat's own, for work that nobody is watching."""
    remote: bool = False
    """Its directory is on a worker."""
    place: Place | None = None
    bookmark: str = ""
    """How far the lane's last good run read the mail."""

    # Where it stands. The counters let a late result or an old button be told from a current one.
    state: State = "queued"
    job: Annotated[Job, Discriminator("job")] | None = None
    job_number: int = 0
    pause: Pause | None = None
    pause_number: int = 0
    paused_at: float = 0
    reminded: bool = False
    pause_wanted: Pause | None = None
    stop_reason: str = ""
    approvals: tuple[Approval, ...] = ()
    allowed_commands: tuple[str, ...] = ()
    """Approved commands. Each may run once, in the next turn."""
    started_commands: tuple[str, ...] = ()
    """Approved commands that were started, and that no turn has reported on."""
    refused_commands: tuple[str, ...] = ()
    stand_in: str = ""
    """The fallback agent that the user has been told of."""
    cleared: bool = False
    """It ended long ago. Its baseline and action markers are gone, so it never runs again."""

    # Its directory, and the commits at its start and now.
    directory: str = ""
    branch: str = ""
    base: str = ""
    head: str = ""
    revert_to: str = ""

    # The work so far.
    steps: tuple[Step, ...] = ()
    guidance: tuple[Guidance, ...] = ()
    guidance_read: int = 0
    attempts: tuple[Attempt, ...] = ()
    last_summary: str = ""
    last_strategy: str = ""
    notes: tuple[str, ...] = ()
    recalled: tuple[str, ...] = ()
    """What earlier loops learned on this subject."""
    files: tuple[str, ...] = ()

    # Actions: those still to come, the outcomes that no turn has read, and a line on each of the latest.
    actions: tuple[Action, ...] = ()
    action_count: int = 0
    outcomes: tuple[str, ...] = ()
    acted: tuple[str, ...] = ()
    has_read_mail: bool = False
    next_bookmark: str = ""

    # The proof. A `claim` is an agent's word that awaits the gate; any change to the files voids a verdict.
    checks: tuple[Check, ...] = ()
    proposed_checks: tuple[str, ...] = ()
    """The checks of a plan that awaits approval."""
    dropped: tuple[str, ...] = ()
    has_baseline: bool = False
    excused: tuple[str, ...] = ()
    claim: StepStatus | None = None
    page: Page | None = None
    """The current step's web page. It is checked after each claim, whether or not the claim names it again."""
    page_seen: bool = False
    promise_kept: bool = False
    verdict: Verdict | None = None
    proven: bool = False
    flaky: tuple[str, ...] = ()
    review: Review = field(default_factory=Review)
    cleanup: Literal["due", "on trial", "kept", "undone"] = "due"
    before_cleanup: str = ""

    # What counts against the limits.
    iterations: int = 0
    allowance_from: Used = field(default_factory=Used)
    failures: int = 0
    retry_at: float = 0
    idle: int = 0
    waits: int = 0
    worked_seconds: float = 0
    cost_usd: float | None = None
    estimated_usd: float = 0
    """The part of the cost that a subscription covers."""
    tokens: int = 0

    # How its project was got ready, and what the checks found. Released code may give the fields above by position.
    _: KW_ONLY
    setup: Setup = field(default_factory=Setup)
    recipe: Recipe | None = None
    red_at_baseline: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    """What the baseline could not check."""
    tests: Tally | None = None
    """The counts of the gate's last run."""
    announced: bool = False
    """Whether the start message has gone out."""

    cautions_sent: bool = False
    """The baseline's cautions went out in a message of their own, after the start message."""
    report: str = ""
    """The agent's latest account of the whole task, in Markdown."""
    started_on: str = ""
    """The branch that the project was on when it began. Empty for a follow-up."""

    # Changes of mind.
    replan_is_due: bool = False
    unplanned: tuple[str, ...] = ()
    """The titles of the task file's steps that a new plan left out."""
    agents_checks: tuple[Check, ...] = ()
    """The goal checks that came from the agent. A new plan replaces these, and no others."""
    failing_checks: tuple[Check, ...] = ()
    """Those that failed when the gate last judged the current step. Unlike the verdict, they outlast a turn."""
    replacements: tuple[Replacement, ...] = ()
    """Those that await the user's approval."""
    refused_replacements: tuple[str, ...] = ()
    """A line on each of the latest that were not made, with the reason."""

    model: str = ""
    """The model that its agent is to use, or empty for the agent's own."""
    quotation: str = ""
    """The message that its trigger replied to."""
    guidance_at_skip: int = 0
    """How much guidance had come by the last /skip."""
    carried_out: tuple[str, ...] = ()
    """The names of the actions that have succeeded."""
    cost_is_guessed: bool = False
    """Part of the cost is for a model with no listed price."""
    used_overage: bool = False
    """A subscription has charged for use beyond its allowance, and the user has been told."""

    follows: tuple[str, ...] = ()
    """The ids of the chain of loops that it follows up on, oldest first."""
    watched_pull: int = 0
    """The number of the pull request whose watch started it."""
    feedback: tuple[Feedback, ...] = ()
    was_taken_over: bool = False
    """A watch started it, and a user has reopened it since it ended. The watch may be over."""
    # The briefing. The engine fills it in for each turn and never stores it, so what a user removes is gone.
    earlier: tuple[EarlierLoop, ...] = ()
    remembered: tuple[str, ...] = ()
    timezone: str = ""
    vault: VaultView | None = None

    merge_from: str = ""
    """A branch of the project's origin, which it merges into its work first."""
    only_merges: bool = False
    """That merge is its whole task."""
    merge: Merge | None = None

    source_is_markdown: bool = False
    source_path: str = ""
    """Where the task file lies in the project, if it is one of its files."""
    left_out: tuple[str, ...] = ()
    """The titles of the task file's cancelled, deferred and optional items."""

    turn_began_at: float = 0
    """When the latest work turn was first started. A restart, which runs that turn again, leaves it as it is."""

    has_outside_text: bool = False
    """It holds an issue's or a comment's text."""
    issues: tuple[NamedIssue, ...] = ()
    """Those that its goal asks for work on."""
    related_issues: tuple[NamedIssue, ...] = ()
    """Those that its goal only mentions. Its pull request does not close them."""

    # Its network, where that goes through the proxy. A host is written as host:port.
    approved_hosts: tuple[str, ...] = ()
    rejected_hosts: tuple[str, ...] = ()
    reported_hosts: tuple[str, ...] = ()
    """The refused ones that the chat has been told of."""
    host_questions: int = 0
    warned_of_network: bool = False
    """The chat has been told that the sandbox cannot limit its network."""
    standing_hosts: tuple[str, ...] = ()
    """Those that its project or its chat always allows. They are part of the briefing."""

    worked_before_job: float | None = None
    """`worked_seconds` as its job began, so that jobs which overlap count once."""

    # Steps in parallel.
    children: tuple[Child, ...] = ()
    child_count: int = 0
    asking: str = ""
    """The id of the child whose pause it shows."""
    left_aside: tuple[str, ...] = ()
    """A sentence on each piece of its children's work that is not in its own directory."""
    own_step: int = 0
    """In a child loop, the number of its step."""
    fork: str = ""
    """In a child loop, the parent's commit that its work builds on."""

    @property
    def root_id(self) -> str:
        """The id of the loop that the chat knows: its own, or its parent's."""
        return root_of(self.id)

    @property
    def is_child(self) -> bool:
        return bool(self.own_step)

    def child(self, loop_id: str) -> Child | None:
        return next((child for child in self.children if child.id == loop_id), None)

    def as_child(self, child: Child) -> "Loop":
        """The child as a whole loop."""
        return replace(self, **own_fields(child))

    def with_id(self, loop_id: str) -> "Loop | None":
        """The loop itself, or one of its children as a whole loop."""
        if child := self.child(loop_id):
            return self.as_child(child)
        return self if loop_id == self.id else None

    @property
    def at_pause(self) -> "Loop":
        """The loop as its pause describes it. For a child's pause, that is with the child's step and its failures."""
        child = None if self.is_child else self.child(self.asking)
        return replace(self.as_child(child), id=self.id) if child else self

    @property
    def is_at_work(self) -> bool:
        """Whether it runs, or has children that go on while another of them asks."""
        return self.state == "running" or bool(self.asking and self.job and not self.pause_wanted)

    @property
    def is_cancelling(self) -> bool:
        return Close("cancelled") == (self.job.then if isinstance(self.job, AwaitChildren) else self.job)

    @property
    def is_exposed(self) -> bool:
        """Whether it holds text with which an outsider could steer the agent."""
        return self.has_outside_text or self.has_read_mail

    @property
    def ended(self) -> bool:
        return self.state in ("done", "stopped", "cancelled")

    @property
    def came_to_nothing(self) -> bool:
        """Whether it was cancelled before it changed a file, passed a step or carried out an action."""
        passed = any(step.passed and step.ended_at for step in self.steps)
        return self.state == "cancelled" and self.head == self.base and not (passed or self.carried_out)

    @property
    def start_of_work(self) -> str:
        """The commit that its own work is compared with. What a merge brought in is not its work."""
        return self.merge.commit if self.merge else self.base

    @property
    def queue(self) -> str:
        return f"{self.chat}#{self.lane}" if self.lane else self.chat

    @property
    def expires_at(self) -> float | None:
        wait = self.limits.approval_seconds
        return self.paused_at + wait if wait and self.pause and self.pause.reason == "action" else None

    @property
    def due_at(self) -> float | None:
        """When the pause's reminder or expiry is due, whichever comes first."""
        wait = 0 if self.reminded or not self.pause else self.limits.remind_seconds
        return min(filter(None, [wait and self.paused_at + wait, self.expires_at]), default=None)

    @property
    def step_number(self) -> int:
        """The number of the first open step, from 1, or 0 when there is none. A child loop has only its own."""
        numbers = (number for number, step in enumerate(self.steps, 1) if step.status == "open")
        return next((number for number in numbers if self.own_step in (0, number)), 0)

    @property
    def open_steps(self) -> int:
        return sum(step.status == "open" for step in self.steps)

    @property
    def step(self) -> Step | None:
        return self.steps[number - 1] if (number := self.step_number) else None

    @property
    def step_to_undo(self) -> int:
        """The number of the last step that changed a file or ended, or 0. A merge alone is never taken back."""
        if self.is_child:
            return self.own_step if self.steps[self.own_step - 1].base else 0
        of_children = {child.own_step for child in self.children if not child.is_closing}
        steps = ((n, step) for n, step in enumerate(self.steps, 1) if n not in of_children)
        return self._last(n for n, step in steps if step.base or (step.ended_at and not self.only_merges))

    def _last(self, numbers: Iterable[int]) -> int:
        """The number of the step that came last, or 0. In parallel, steps end out of order."""

        def end(number: int) -> float:
            step = self.steps[number - 1]
            return step.ended_at or (inf if step.base else 0)

        return max(numbers, key=lambda number: (self.limits.parallel > 1 and end(number), number), default=0)

    @property
    def owes_a_turn(self) -> bool:
        """Whether unread guidance must get a turn before the end. What came before a /skip does not take that back."""
        unread = self.guidance[max(self.guidance_read, self.guidance_at_skip) :]
        return any(one.step in (0, self.own_step) for one in unread)

    @property
    def goal_changes(self) -> tuple[Guidance, ...]:
        return tuple(one for one in self.guidance if one.changes_goal)

    @property
    def last_step_number(self) -> int:
        """The number of the last step that is not held back, or 0 when there is none."""
        return self._last(number for number, step in enumerate(self.steps, 1) if not step.held_back)

    @property
    def iteration(self) -> int:
        """The number of the iteration under way, else of the last. `iterations` counts only those that have ended."""
        turns = [(one.turn_began_at, one.id) for one in self.children if one.job == RunTurn("work")]
        if self.is_child:
            return self.iterations + sum(turn <= (self.turn_began_at, self.id) for turn in turns)
        return self.iterations + len(turns) + (self.job == RunTurn("work"))

    @property
    def has_work(self) -> bool:
        is_open = bool(self.step or self.review.findings or self.replan_is_due)
        return is_open or not (self.mode.plans or self.promise_kept)

    @property
    def proof(self) -> Proof:
        """What the final gate found to depend on the change."""
        return self.verdict.proof if self.verdict and self.proven else Proof()

    @property
    def forged_by(self) -> str:
        return self.proof.forged_by or self.review.proof.forged_by

    @property
    def grade(self) -> Grade:
        if self.forged_by or not self.proven:
            return "unverified"
        if self.review.outcome == "approved" and self.review.proof.holds:
            # A check that the reviewer insisted on, and that never ran, leaves a doubt.
            return "tested" if self.review.dropped else "proven"
        return "tested" if self.proof.holds else "unverified"

    @property
    def used(self) -> Used:
        covered = 0 if self.limits.budget_is_explicit else self.estimated_usd
        return Used(self.iterations, self.worked_seconds, (self.cost_usd or 0) - covered)

    @property
    def left(self) -> Used:
        """What is left of the current allowance. Where there is no limit, it counts down from UNLIMITED."""
        used, since = self.used, self.allowance_from
        return Used(
            (self.limits.iterations or UNLIMITED) + since.iterations - used.iterations,
            (self.limits.work_seconds or UNLIMITED) + since.seconds - used.seconds,
            round((self.limits.budget_usd or UNLIMITED) + since.usd - used.usd, 6),
        )

    @property
    def unread(self) -> tuple[Guidance, ...]:
        return self.guidance[self.guidance_read :]


_OWN_FIELDS = {one.name for one in fields(Child)} & {one.name for one in fields(Loop)}


def own_fields(holder: Child | Loop) -> dict[str, Any]:
    """The values of the fields that a child loop does not share."""
    return {name: getattr(holder, name) for name in _OWN_FIELDS}


def child_id(parent_id: str, serial: int) -> str:
    return f"{parent_id}{_CHILD_MARK}{serial}"


def root_of(loop_id: str) -> str:
    """The id of the stored loop that has this id, or that has the child with it."""
    return loop_id.partition(_CHILD_MARK)[0]
