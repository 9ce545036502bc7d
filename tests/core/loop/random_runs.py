"""Plays seeded random events into the machine, in the place of the engine, the clock and the user."""

from copy import copy
from dataclasses import dataclass, field, replace
from random import Random

from core.loop import events as e
from core.loop.draft import Effect
from core.loop.jobs import AwaitChildren, RunTurn, Wait
from core.loop.machine import decide
from core.loop.modes import MODES, VAULT
from core.loop.plan import Step
from core.loop.results import ReviewResult, SetupResult
from core.loop.review import FailedCheck, HiddenFile
from core.loop.state import Limits, Loop
from core.loop.task import Merge, Project, ProjectSettings, Recipe
from core.loop.verdict import Check, CheckResult, Page, Proof, Tally, Verdict
from core.messages import File
from tests.support.driver import new_loop, plan, work

EVENTS_IN_A_RUN = 80

CHECK = Check("make test")
PASSED = Verdict((CheckResult(CHECK, "passed", Tally(3)),), tests=Tally(3))
EVIDENCE = Proof(("test_a",), 1)
UNCHECKED = Verdict(cautions=("No test ran.",))
RED = Verdict((CheckResult(CHECK, "failed"),), problems="Red.")
USERS_CHECK = Check("test -d bed", goal=True)
REPLACEMENTS = [{"old": old, "new": f"{old} -o -d pots"} for old in ("test -f beans", USERS_CHECK.command, "unknown")]
RECIPE = Recipe("make install")
STORIES = (
    Step("Dig", story="A"),
    Step("Sow", story="B", depends_on=("A",)),
    Step("Paint the fence", story="C"),
    Step("Reap", story="D", depends_on=("B",)),
)
ACTIONS = [{"name": "send_mail", "args": {"to": "ada@example.org"}}, {"name": "read_mail"}]

BLOCKED = e.Blocked("The disk is full.")
HOSTS = e.HostsHeld(("example.org:443",))
MODEL_TROUBLE = [
    HOSTS,
    e.Unavailable("429"),
    e.Unavailable("429", until=5000, agent="claude"),
    e.Unavailable("529", agent="claude", stand_in="codex"),
    e.CutShort(),
    e.DailyLimitReached(9),
    BLOCKED,
]
TURN_TROUBLE = [e.Crashed("Killed."), e.CommandHeld("git push", "pushes"), *MODEL_TROUBLE]
NO_PROGRESS = [work("failed", "Stuck."), work("ask", "Which?"), work("ask", "I need a key.", secret="API_KEY")]
MERGE = Merge("ours", "theirs", "ancestor", "merged")


@dataclass(frozen=True)
class Outcomes:
    """The ways in which one kind of job can end. A run with no bad luck draws only `usual` ones."""

    usual: list
    unlucky: list = field(default_factory=list)


# All that core/engine can report, by kind of job. `JobRunner` turns any exception into `Blocked`.
OUTCOMES = {
    "prepare": Outcomes([e.Prepared("/somewhere")], [BLOCKED]),
    "baseline": Outcomes([PASSED, UNCHECKED], [BLOCKED, HOSTS]),
    "baseline of a project": Outcomes(
        [
            e.RecipesTried(RECIPE, PASSED),
            e.RecipesTried(RECIPE, UNCHECKED, "No module named yaml.", agent_may_help=True, needs_user=True),
        ],
        [
            e.RecipesTried(RECIPE, UNCHECKED, "cargo is missing.", needs_user=True),
            e.RecipesTried(RECIPE, UNCHECKED, "A test has a syntax error.", worth_storing=False),
            BLOCKED,
        ],
    ),
    "merge": Outcomes([e.Merged(MERGE, PASSED), e.Merged(replace(MERGE, conflicts=("a",)), PASSED)], [BLOCKED]),
    "prepare child": Outcomes([e.ChildPrepared("/elsewhere"), e.ChildPrepared("/elsewhere", MERGE)], [BLOCKED]),
    "merge child": Outcomes(
        [e.ChildMerged(MERGE, PASSED), e.ChildMerged(MERGE, replace(PASSED, proof=EVIDENCE))],
        [
            e.ChildMerged(replace(MERGE, conflicts=("a",))),
            e.ChildMerged(MERGE, RED),
            e.ChildMerged(MERGE, Verdict(problems="Gone.", vanished=("test_a",))),
            HOSTS,
            BLOCKED,
        ],
    ),
    "close of a child": Outcomes([e.ChildClosed()], [e.ChildClosed(has_work=True), BLOCKED]),
    "setup turn": Outcomes([SetupResult(setup="make deps"), SetupResult(setup="true")], TURN_TROUBLE),
    "plan turn": Outcomes(
        [
            plan("a"),
            plan("a", "b", checks=["test -f beans", USERS_CHECK.command]),
            plan(*"abcd"),
            plan("Sow", "Weed", "Reap"),
        ],
        [*NO_PROGRESS, work("ask", "May I?", replace_checks=REPLACEMENTS), *TURN_TROUBLE],
    ),
    "work turn": Outcomes(
        [
            work("done", "Sown."),
            work("done", notes="Beans like sun.", checks=["test -f peas"]),
            work("done", page=Page("http://localhost:8000")),
            work("done", actions=ACTIONS),
            work("done", replace_checks=REPLACEMENTS),
            work("obsolete"),
            work("continue"),
        ],
        [
            work("done", substeps=["x"]),
            work("done", actions=ACTIONS, replace_checks=REPLACEMENTS),
            work("failed", "The check is wrong.", replace_checks=REPLACEMENTS),
            work("ask", "Which?", choices=["This", "That"], replace_checks=REPLACEMENTS),
            *NO_PROGRESS,
            *TURN_TROUBLE,
        ],
    ),
    "review turn": Outcomes(
        [
            ReviewResult(approved=True),
            ReviewResult(approved=False, findings=["No."]),
            e.Reviewed(True, ("Fine.",), ("sh exam",), (HiddenFile("exam", "test -f beans"),)),
            e.Reviewed(False, ("No.",), ("sh exam", "sh more")),
        ],
        [
            e.Reviewed(True, checks=("sh lost",), unusable_files=("There is no such file.",)),
            e.Completed(),
            *TURN_TROUBLE,
        ],
    ),
    "hidden checks": Outcomes(
        [e.HiddenChecksRan(proof=EVIDENCE), e.HiddenChecksRan()],
        [
            *(e.HiddenChecksRan((FailedCheck("sh exam", "Red.", fault),)) for fault in ("work", "check", "either")),
            e.HiddenChecksRan(proof=Proof(forged_by="sh exam")),
            BLOCKED,
        ],
    ),
    "cleanup turn": Outcomes([work("done")], [*NO_PROGRESS, *TURN_TROUBLE]),
    "judge": Outcomes(
        [PASSED, replace(PASSED, proof=EVIDENCE)],
        [
            RED,
            Verdict(problems="Gone.", vanished=("test_a",)),
            Verdict(problems="Weak.", weakened=("test_a",)),
            HOSTS,
            BLOCKED,
        ],
    ),
    "look": Outcomes(
        [e.PageChecked(File("screenshot.png", "/spool/1")), e.PageChecked(doubt="There is no browser.")],
        [e.PageChecked(problems="The page is blank."), *MODEL_TROUBLE],
    ),
    "act": Outcomes(
        [e.ActionHeld("to: ada@example.org"), e.ActionEnded("Sent.")],
        [e.ActionEnded("Bounced.", succeeded=False), e.ActionInDoubt("Cut off."), e.ActionDeferred(), BLOCKED],
    ),
    "revert": Outcomes([e.Completed()], [BLOCKED]),
    "wait": Outcomes([e.Completed()]),
    "park": Outcomes([e.Completed()], [e.Closed(), BLOCKED]),
    "close": Outcomes([e.Closed()], [BLOCKED]),
}


def kind_of_job(loop):
    """The key in `OUTCOMES` of the job under way."""
    if isinstance(loop.job, RunTurn):
        return f"{loop.job.kind} turn"
    if loop.is_child and loop.job.job == "close":
        return "close of a child"
    return "baseline of a project" if loop.job.job == "baseline" and loop.project else loop.job.job


def changes_files(loop):
    """Whether the job under way may change the work."""
    return bool(loop.job) and kind_of_job(loop) in ("work turn", "cleanup turn", "revert")


@dataclass(frozen=True, repr=False)
class Decision:
    """One call of `decide`, with a link to the call before it in the same run."""

    before: Loop
    event: e.Event
    now: float
    after: Loop
    effects: list[Effect]
    previous: "Decision | None"

    @property
    def outcome(self):
        """How the job under way ended, or None if the event is anything else."""
        is_current = isinstance(self.event, e.JobEnded) and self.event.number == self.before.job_number
        return self.event.outcome if is_current and self.before.job else None

    def history(self):
        """This decision and those before it, latest first."""
        decision = self
        while decision:
            yield decision
            decision = decision.previous

    def __str__(self):
        return f"{self.now:g}s {self.event!r}\n    -> {self.after.state}: {self.after.pause or self.after.job}"


def whenever(applies):
    """Make a test that checks every decision to which an invariant applies, and fails if there is none.

    Both `applies` and the decorated check get one `Decision`, called `d` throughout.
    """

    def as_test(check):
        def test(decisions):
            cases = list(filter(applies, decisions))
            assert cases, "No run got to where this invariant applies."
            for case in cases:
                try:
                    check(case)
                except Exception as error:
                    events = "\n".join(map(str, reversed(list(case.history()))))
                    error.add_note(f"The run of {case.before.id}, in {case.before.mode.name} mode:\n{events}")
                    raise

        return test

    return as_test


class RandomRun:
    """One loop's life. The seed picks its settings, how unlucky its jobs are and how restless its user is."""

    length = EVENTS_IN_A_RUN

    def __init__(self, seed):
        self.random = Random(seed)
        self.bad_luck = self.random.choice([0, 0.1, 0.4])
        self.restlessness = self.random.choice([0, 0.05, 0.3])
        self.loop = self.any_loop(f"seed {seed}")
        self.now = 1000
        self.last_outcomes = {}

    def __iter__(self):
        decision = None
        for _ in range(self.length):
            self.now += 1
            before, event = self.loop, self.next_event()
            self.loop, effects = decide(copy(before), event, self.now)
            decision = Decision(before, event, self.now, self.loop, effects, decision)
            yield decision
            if self.loop.ended and self.chance(0.3):
                return

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def any_loop(self, name):
        mode = self.one_of(*MODES.values(), VAULT)
        critic, proof = self.one_of(mode.critic, "architect"), self.one_of(*["unverified"] * 4, "tested", "proven")
        mode = replace(mode, critic=critic, proof=proof)
        limits = Limits(
            iterations=self.one_of(0, 2, 50),
            idle_iterations=self.one_of(1, 3),
            work_seconds=self.one_of(0, 0, 8),
            budget_usd=self.one_of(0, 1),
            remind_seconds=self.one_of(0, 600),
            approval_seconds=self.one_of(0, 3600),
        )
        steps = self.one_of((Step("From a task file"),), STORIES) if mode.plans and self.chance(0.3) else ()
        return new_loop(
            mode,
            id=name,
            limits=limits,
            checks=(CHECK, USERS_CHECK),
            steps=steps,
            source="The task file" if steps else "",
            project=Project("beans", "/beans") if self.chance(0.4) else None,
            plan_only=mode.plans and self.chance(0.05),
            preapproved=self.chance(0.2),
            merge_from="main" if name.endswith("7") else "",
        )

    def next_event(self):
        loop = self.loop
        if loop.ended:
            return self.one_of(e.Resumed(), e.Undone(), self.any_request(), self.stray_event())
        if self.chance(self.restlessness):
            return self.one_of(self.any_request(), self.stray_event())
        if loop.state == "queued":
            return e.Began(settings=ProjectSettings() if loop.project else None)
        if loop.pause and (not loop.job or self.chance(0.5)):
            return self.answer()
        if isinstance(loop.job, RunTurn) and loop.allowed_commands and self.chance(0.7):
            return e.ApprovalUsed(loop.allowed_commands[0])
        if isinstance(loop.job, RunTurn) and self.chance(0.2):
            cost, estimate = self.one_of(None, 0.6), self.chance(0.2)
            return e.Spent(10, cost, estimate, overage=bool(loop.estimated_usd) and not estimate)
        if loop.job == RunTurn("plan") and self.chance(0.05):
            return self.one_of(e.HostsRefused(private=("localhost:80",)), e.NetworkLeftOpen("landlock"))
        return self.end_of_job()

    def answer(self):
        """What comes next at a pause, mostly a word that lets the loop go on."""
        if self.loop.due_at and self.chance(0.3):
            self.now = max(self.now, self.loop.due_at)
            # The timer may be late, so that the answer comes first.
            if self.chance(0.7):
                return e.TimerFired()
        number = self.one_of(None, self.loop.pause_number)
        always = self.loop.pause.reason == "hosts" and self.chance(0.5)
        return self.one_of(e.Approved(number, by="Ada", always=always), e.Resumed(number), self.any_request())

    def any_request(self):
        """Anything that a person can ask for: typed, or by the button of this pause or of the one before."""
        number = self.one_of(None, None, self.loop.pause_number, self.loop.pause_number - 1)
        return self.one_of(
            e.UserMessage("Use peas.", pause=number),
            e.Resumed(number),
            e.Skipped(number),
            e.Undone(number),
            e.ReplanAsked("Grow peas."),
            e.Approved(number, by="Grace"),
            e.Rejected(number),
            e.Cancelled(number),
            e.PauseAsked(at_once=self.chance(0.5)),
            self.one_of(e.LimitSet(budget_usd=2), e.LimitSet(work_seconds=20)),
            e.CheckChanged(CHECK, self.one_of("", "make check"), pause=number),
            e.RecipeSet(self.one_of("", "make setup")),
        )

    def stray_event(self):
        """A report of the engine that comes late, early or for a second time."""
        ended_job = self.loop.job_number - 1 if self.loop.job else self.loop.job_number
        late_result = e.JobEnded(ended_job, self.one_of(PASSED, work("done"), e.Closed()), 1, "old commit")
        return self.one_of(late_result, e.TimerFired(), e.Began(), e.Spent(10, 0.6))

    def end_of_job(self, loop=None):
        loop = loop or self.loop
        if isinstance(loop.job, Wait):
            self.now = max(self.now, loop.job.until)
        outcome = self.any_outcome(kind_of_job(loop))
        ended = e.JobEnded(loop.job_number, outcome, seconds=1, head=loop.head, guidance_read=len(loop.guidance))
        if isinstance(outcome, e.Prepared) or (changes_files(loop) and self.chance(0.7)):
            return replace(ended, head=f"commit {loop.job_number}", changed_since=loop.head)
        return ended

    def any_outcome(self, kind):
        """Outcomes tend to repeat, since several pauses need the same setback a few times in a row."""
        if kind not in self.last_outcomes or self.chance(0.6):
            outcomes = OUTCOMES[kind]
            is_unlucky = outcomes.unlucky and self.chance(self.bad_luck)
            self.last_outcomes[kind] = self.random.choice(outcomes.unlucky if is_unlucky else outcomes.usual)
        return self.last_outcomes[kind]


class ParallelRun(RandomRun):
    """The life of a loop with stories that run in parallel. Any of its children may report next."""

    length = 2 * EVENTS_IN_A_RUN

    def any_loop(self, name):
        loop = super().any_loop(name)
        steps = (*STORIES, Step("Oil the gate", story="E"), Step("Mow", story="F"))
        limits = replace(loop.limits, parallel=self.one_of(2, 4), iterations=self.one_of(0, 5, 50))
        return replace(loop, mode=replace(loop.mode, plans=True), limits=limits, steps=steps, source="The task file")

    def next_event(self):
        loop = self.loop
        busy = [loop.as_child(child) for child in loop.children if child.job]
        if not busy or self.chance(0.1 if isinstance(loop.job, AwaitChildren) else 0.4):
            if not isinstance(loop.job, AwaitChildren):
                return super().next_event()
            if loop.pause or self.chance(3 * self.restlessness):
                return self.answer() if loop.pause else self.any_request()
        child = self.random.choice(busy)
        is_spending = isinstance(child.job, RunTurn) and self.chance(0.2)
        return e.FromChild(child.id, e.Spent(10, 0.3) if is_spending else self.end_of_job(child))
