"""A loop while an event is being applied to it, with the changes that many transitions share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

from core.loop import notices
from core.loop.jobs import Job, RunTurn, SaveForPause, StartChildJob, Wait
from core.loop.pauses import rule_of
from core.loop.plan import Step, StepStatus, holding_back, phases
from core.loop.results import WorkResult
from core.loop.state import Attempt, Child, Loop, Pause, own_fields
from core.text import both_ends, head, one_line, printable

Effect = Job | StartChildJob | notices.Notice | notices.Record

KEPT_ATTEMPTS = 5
MAX_WAIT = 15 * 60
ERROR_LENGTH = 6000
SUMMARY_LENGTH = 3000
REPORT_LENGTH = 100_000
LESSON_LENGTH = 300
NAME_LENGTH = 80


def failure_opening(title: str) -> str:
    """How the stored note of a failed step or task begins. Recall finds the step by it, so it must not change."""
    return f"“{one_line(printable(title), ERROR_LENGTH)}” failed"


@dataclass
class Draft(Loop):
    """A mutable copy of a loop that collects the effects of one event."""

    now: float = 0
    effects: list[Effect] = field(default_factory=list)

    def finished(self) -> Loop:
        return Loop(**{one.name: getattr(self, one.name) for one in fields(Loop)})

    @contextmanager
    def in_child(self, child: Child) -> Iterator["Draft"]:
        """A draft of the child. Afterwards its own fields go back into `children`, and all others into this loop."""
        draft = replace(self, **own_fields(child), effects=[])
        yield draft
        own = own_fields(draft)
        self.effects += [StartChildJob(child.id) if isinstance(one, Job) else one for one in draft.effects]
        vars(self).update({name: value for name, value in vars(draft).items() if name not in (*own, "effects")})
        self.change_child(child.id, **own)

    def change_child(self, child_id: str, /, **changes: Any) -> None:
        self.children = tuple(replace(one, **changes) if one.id == child_id else one for one in self.children)

    def tell(self, notice: notices.Notice | notices.Record) -> None:
        self.effects.append(notice)

    def start(self, job: Job) -> None:
        self.job = job
        self.job_number += 1
        self.worked_before_job = self.worked_seconds
        if job == RunTurn("work"):
            self.turn_began_at = self.now
        self.state = "waiting" if isinstance(job, Wait) else self.state
        self.effects.append(job)

    def hold(self, pause: Pause) -> None:
        self.pause_wanted = None
        if self.is_child:
            # Its parent shows one pause at a time.
            self.state, self.pause = "paused", pause
        else:
            self.show(pause)
        self.start(SaveForPause())

    def show(self, pause: Pause, asking: str = "") -> None:
        self.state, self.pause, self.asking = "paused", pause, asking
        self.pause_number += 1
        self.paused_at = self.now
        self.reminded = not rule_of(self).reminds
        self.tell(notices.Paused())

    def go_on(self) -> None:
        """Set the loop running after a person's word. That resets the failures, never the iterations or the money."""
        self.proven = False  # They may have edited the files while the loop stood still.
        self.state, self.stop_reason = "running", ""
        self.job = self.pause = None
        self.asking = ""
        self.failures = self.idle = self.retry_at = 0
        self.review = replace(self.review, refusals=0)

    def renew_iterations(self) -> None:
        self.allowance_from = replace(self.allowance_from, iterations=self.iterations)

    def fail_attempt(self, error: str, strategy: str = "", explanation: str = "", plain_error: str = "") -> None:
        if self.mode.retry_seconds:
            self.retry_at = self.now + min(self.mode.retry_seconds * 2**self.failures, MAX_WAIT)
        self.failures += 1
        self.record_attempt(error, strategy, explanation, plain_error)

    def record_attempt(self, error: str, strategy: str, explanation: str = "", plain_error: str = "") -> None:
        attempt = Attempt(both_ends(error, ERROR_LENGTH), head(strategy, SUMMARY_LENGTH), explanation, plain_error)
        self.attempts = (*self.attempts, attempt)[-KEPT_ATTEMPTS:]
        tried = f" (tried: {one_line(strategy, LESSON_LENGTH)})" if strategy else ""
        what = self.step.title if self.step else self.title
        self.tell(notices.Remember("failure", f"{failure_opening(what)}{tried}: {one_line(error, LESSON_LENGTH)}"))

    def keep_report(self, result: WorkResult) -> None:
        if result.report and result.status not in ("failed", "ask"):
            self.report = both_ends(result.report, REPORT_LENGTH)

    def start_afresh(self) -> None:
        self.failures = self.idle = 0
        self.attempts = self.failing_checks = self.replacements = ()
        self.claim = self.page = None

    def invalidate_proof(self) -> None:
        self.verdict, self.proven = None, False

    def put(self, number: int, step: Step) -> None:
        self.steps = holding_back((*self.steps[: number - 1], step, *self.steps[number:]))

    def reopen_step(self) -> None:
        """Mark the current step as needing more work or, with none open, the last that is not held back."""
        self.promise_kept = False
        if number := self.step_number or self.last_step_number:
            self.put(number, replace(self.steps[number - 1], status="open", own_work_done=False))

    def end_step(self, status: StepStatus) -> None:
        number = self.step_number
        step = self.steps[number - 1]
        self.put(number, replace(step, status=status, ended_at=self.now))
        self.start_afresh()
        phase = phases(self.steps)[len(phases(self.steps[:number])) - 1]
        if phase.ended and (following := next((one for one in self.steps if one.status == "open"), None)):
            self.tell(notices.PhaseEnded(phase, following.phase))
