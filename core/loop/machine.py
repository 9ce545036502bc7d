"""Every transition of a loop.

    queued ──▶ running ──▶ done, stopped or cancelled
                │  ▲
                ▼  │
         paused or waiting

`decide` takes a loop and an event, and returns the new loop and its effects. It works in two moves. First the event
is recorded as facts: a step passed, an attempt failed, the user answered. Then, if the loop is running and has no job
under way, the agenda reads those facts and names the next one. No handler chooses what comes next, so resuming after
a pause or a restart needs no code of its own.

A job replaces the one before it, which the engine ends. An event that no longer fits (an old button, a late result)
is normal: the loop comes back unchanged, with no effects. There is no I/O here, and time is an argument.
"""

from copy import copy
from dataclasses import replace
from typing import assert_never

from core.loop import events as e
from core.loop import notices
from core.loop.agenda import next_move
from core.loop.jobs import Close, Job, Park, RunTurn, Wait
from core.loop.plan import TITLE_LENGTH, Step, StepStatus, in_phases, phases
from core.loop.results import PlanResult, WorkResult
from core.loop.state import Attempt, Guidance, Loop, Pause
from core.text import both_ends, head, one_line

Effect = Job | notices.Notice

FIRST_WAIT, LONGEST_WAIT = 5, 15 * 60
KEPT_ATTEMPTS, KEPT_NOTES, KEPT_FILES = 5, 20, 200
ERROR_LENGTH, SUMMARY_LENGTH, NAME_LENGTH = 6000, 3000, 80


def decide(loop: Loop, event: e.Event, now: float) -> tuple[Loop, list[Effect]]:
    machine = _Machine(copy(loop), now)
    machine.record(event)
    machine.move_on()
    return machine.loop, machine.effects


class _Machine:
    def __init__(self, loop: Loop, now: float) -> None:
        self.loop, self.now = loop, now
        self.effects: list[Effect] = []

    def record(self, event: e.Event) -> None:
        loop = self.loop
        match event:
            case e.Began():
                if loop.state == "queued":
                    loop.state = "running"
            case e.Spent():
                loop.tokens += event.tokens
                if event.cost_usd is not None:
                    loop.cost_usd = (loop.cost_usd or 0) + event.cost_usd
            case e.JobEnded():
                if loop.job and event.number == loop.job_number:
                    self.job_ended(loop.job, event)
            case _:
                if self.fits(event):
                    self.requested(event)

    def move_on(self) -> None:
        loop = self.loop
        if loop.state != "running" or loop.job:
            return
        if loop.steps and not loop.step and loop.unread:
            self.put(len(loop.steps), loop.steps[-1].reopened())
        move = next_move(loop)
        if isinstance(move, Pause):
            self.pause(move)
        else:
            self.start(move)

    # What people do.

    def fits(self, request: e.Request) -> bool:
        loop = self.loop
        if (meant_for := getattr(request, "pause", None)) is not None:
            return loop.state == "paused" and meant_for == loop.pause_number
        if loop.ended:
            return loop.state == "stopped" and isinstance(request, e.Resumed)
        return not (isinstance(loop.job, Close) and loop.job.ending == "cancelled")

    def requested(self, request: e.Request) -> None:
        match request:
            case e.Told():
                self.told(request)
            case e.Resumed():
                self.resumed()
            case e.Skipped():
                self.skipped()
            case e.PauseAsked():
                self.pause_asked(request.at_once)
            case e.Cancelled():
                self.go_on()
                self.start(Close("cancelled"))
            case _:
                assert_never(request)

    def told(self, told: e.Told) -> None:
        loop = self.loop
        question = loop.pause.detail if loop.pause and loop.pause.reason == "question" else ""
        loop.guidance += (Guidance(told.text, told.files, question),)
        if loop.pause:
            self.go_on()

    def resumed(self) -> None:
        loop = self.loop
        loop.pause_wanted = False
        if loop.state == "stopped":
            loop.allowance_from, loop.stop_reason = loop.iterations, ""
        if loop.state in ("paused", "waiting", "stopped"):
            self.go_on()

    def skipped(self) -> None:
        if self.loop.step and self.loop.state != "queued":
            self.go_on()
            self.end_step("skipped")

    def pause_asked(self, at_once: bool) -> None:
        loop = self.loop
        if loop.state == "waiting" or (loop.state == "running" and at_once):
            self.pause(Pause("asked"))
        elif loop.state == "running":
            loop.pause_wanted = True

    # What jobs report.

    def job_ended(self, job: Job, ended: e.JobEnded) -> None:
        loop = self.loop
        loop.job = None
        loop.worked_seconds += ended.seconds
        if isinstance(job, RunTurn) and not isinstance(ended.outcome, e.Unavailable | e.Blocked):
            self.count_turn(job, ended)
        loop.head = ended.head or loop.head
        match ended.outcome:
            case e.Prepared(directory):
                loop.directory, loop.base = directory, loop.head
            case PlanResult() as plan:
                self.planned(plan)
            case WorkResult() as result:
                self.reported(result)
            case e.Crashed(error):
                self.attempt_failed(error)
            case e.Unavailable() as outage:
                self.wait_out(outage)
            case e.Blocked(reason):
                self.blocked(job, reason)
            case e.Elapsed():
                loop.state = "running"
            case e.Closed() as closed if isinstance(job, Close):
                self.closed(job, closed)

    def count_turn(self, turn: RunTurn, ended: e.JobEnded) -> None:
        loop = self.loop
        loop.waits, loop.guidance_read = 0, ended.guidance_read
        if turn.kind == "work":
            loop.iterations += 1
            loop.idle = loop.idle + 1 if ended.head == loop.head else 0

    def planned(self, plan: PlanResult) -> None:
        loop = self.loop
        loop.title = one_line(plan.title, NAME_LENGTH) or loop.title
        loop.steps = in_phases(
            [Step(one_line(s.title, TITLE_LENGTH), one_line(s.phase, NAME_LENGTH), (*s.criteria,)) for s in plan.steps]
        )
        loop.failures, loop.attempts = 0, ()
        if not loop.plan_only:
            self.effects.append(notices.Started())

    def reported(self, result: WorkResult) -> None:
        loop = self.loop
        loop.last_summary = head(result.summary, SUMMARY_LENGTH)
        loop.files = tuple(dict.fromkeys((*loop.files, *result.files)))[-KEPT_FILES:]
        if result.notes:
            loop.notes = (*loop.notes, head(result.notes, SUMMARY_LENGTH))[-KEPT_NOTES:]
        if result.status == "ask":
            self.pause(Pause("question", loop.last_summary, tuple(result.choices)))
        elif result.status == "failed":
            self.attempt_failed(result.summary or "The agent gave no reason.", result.strategy)
        elif step := loop.step:
            self.progressed(step, result)

    def progressed(self, step: Step, result: WorkResult) -> None:
        loop = self.loop
        loop.failures = 0
        whole_step_obsolete = result.status == "obsolete" and not step.substep
        if result.status != "continue":
            step, loop.idle = step.with_current_part_done(loop.last_summary), 0
        step = step.with_substeps(result.substeps)
        self.put(loop.step_number, step)
        if whole_step_obsolete:
            self.end_step("obsolete")
        elif step.own_work_done and not step.substep:
            self.end_step("done")

    def attempt_failed(self, error: str, strategy: str = "") -> None:
        loop = self.loop
        loop.failures += 1
        attempt = Attempt(both_ends(error, ERROR_LENGTH), head(strategy, SUMMARY_LENGTH))
        loop.attempts = (*loop.attempts, attempt)[-KEPT_ATTEMPTS:]

    def wait_out(self, outage: e.Unavailable) -> None:
        loop = self.loop
        stated = outage.until if outage.until and outage.until > self.now else None
        until = stated or self.now + min(FIRST_WAIT * 2**loop.waits, LONGEST_WAIT)
        if not loop.waits:
            self.effects.append(notices.Waiting(outage.reason, until))
        loop.state, loop.waits = "waiting", loop.waits + 1
        self.start(Wait(until))

    def blocked(self, job: Job, reason: str) -> None:
        if isinstance(job, Close) and job.ending == "cancelled":
            self.closed(job, e.Closed())
        elif not isinstance(job, Park):
            self.pause(Pause("blocked", reason))

    def closed(self, job: Close, closed: e.Closed) -> None:
        loop = self.loop
        if job.ending == "done" and loop.unread and not loop.plan_only:
            return
        loop.state, loop.stop_reason = job.ending, job.reason
        self.effects.append(notices.Ended(closed))

    # The moves that several events share.

    def start(self, job: Job) -> None:
        self.loop.job = job
        self.loop.job_number += 1
        self.effects.append(job)

    def pause(self, pause: Pause) -> None:
        loop = self.loop
        loop.state, loop.pause, loop.pause_wanted = "paused", pause, False
        loop.pause_number += 1
        self.effects.append(notices.Paused())
        self.start(Park())

    def go_on(self) -> None:
        """A person's word wipes the run of failures, never the iterations or the money spent."""
        loop = self.loop
        loop.state, loop.job, loop.pause = "running", None, None
        loop.failures = loop.idle = 0

    def put(self, number: int, step: Step) -> None:
        steps = self.loop.steps
        self.loop.steps = (*steps[: number - 1], step, *steps[number:])

    def end_step(self, status: StepStatus) -> None:
        loop = self.loop
        number = loop.step_number
        step = loop.steps[number - 1]
        self.put(number, replace(step, status=status, ended_at=self.now))
        loop.failures, loop.idle, loop.attempts = 0, 0, ()
        if loop.step and loop.step.phase != step.phase:
            ended = phases(loop.steps[:number])[-1]
            self.effects.append(notices.PhaseEnded(ended, phases(loop.steps[loop.step_number - 1 :])[0]))
