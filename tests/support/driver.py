"""Plays events into the machine, standing where the engine would."""

from dataclasses import replace

from core.loop import events as e
from core.loop.jobs import Close, Job, Prepare, Revert, RunGate, SaveForPause, TakeBaseline
from core.loop.machine import decide
from core.loop.modes import SPRINT
from core.loop.notices import Notice
from core.loop.results import PlanResult, WorkResult
from core.loop.state import Limits, Loop
from core.loop.verdict import Verdict

ROUTINE = {
    Prepare: e.Prepared("/somewhere"),
    TakeBaseline: Verdict(),
    RunGate: Verdict(),
    Revert: e.Completed(),
    SaveForPause: e.Completed(),
    Close: e.Closed(),
}


def new_loop(mode=SPRINT, **fields):
    loop = Loop("id", "chat", "user", mode, Limits(mode.max_iterations), "Grow beans", "Beans", created_at=0)
    return replace(loop, **fields)


def plan(*steps, **more):
    return PlanResult(steps=list(steps), **more)


def work(status, summary="", **more):
    return WorkResult(status=status, summary=summary, **more)


class Driver:
    """Jobs that are not turns end by themselves, unless their kind is `by_hand`."""

    def __init__(self, loop, by_hand=()):
        self.loop, self.by_hand, self.jobs, self.notices, self.now = loop, by_hand, [], [], 1000.0
        self.memory = []
        self.send(e.Began())

    def send(self, event):
        self.loop, effects = decide(self.loop, event, self.now)
        for effect in effects:
            kept = self.jobs if isinstance(effect, Job) else self.notices if isinstance(effect, Notice) else self.memory
            kept.append(effect)
        if (kind := type(self.loop.job)) in ROUTINE and kind not in self.by_hand:
            self.end_job(ROUTINE[kind], changed=kind in (Prepare, Revert))

    def end_job(self, outcome, *, changed=True):
        loop = self.loop
        head, since = (f"commit{loop.job_number}", loop.head) if changed else (loop.head, "")
        self.send(e.JobEnded(loop.job_number, outcome, 1, head, len(loop.guidance), since))

    def play(self, *happenings):
        for happening in happenings:
            (self.end_job if isinstance(happening, e.Outcome) else self.send)(happening)
        return self

    @property
    def said(self):
        return [type(notice).__name__ for notice in self.notices]
