"""Plays events into the machine, standing where the engine would."""

from dataclasses import replace

from core.loop import events as e
from core.loop.jobs import Close, Job, Park, Prepare
from core.loop.machine import decide
from core.loop.modes import SPRINT
from core.loop.results import PlanResult, WorkResult
from core.loop.state import Limits, Loop

ROUTINE = {Prepare: e.Prepared("/somewhere"), Park: e.Parked(), Close: e.Closed()}


def new_loop(mode=SPRINT, **fields):
    loop = Loop("id", "chat", "user", mode, Limits(mode.max_iterations), "Grow beans", "Beans", created_at=0)
    return replace(loop, **fields)


def plan(*steps, **more):
    return PlanResult(steps=list(steps), **more)


def work(status, summary="", **more):
    return WorkResult(status=status, summary=summary, **more)


class Driver:
    def __init__(self, loop):
        self.loop, self.notices, self.now = loop, [], 1000.0
        self.send(e.Began())

    def send(self, event, *, routine=True):
        self.loop, effects = decide(self.loop, event, self.now)
        self.notices += [effect for effect in effects if not isinstance(effect, Job)]
        if routine and type(self.loop.job) in ROUTINE:
            self.end_job(ROUTINE[type(self.loop.job)])

    def end_job(self, outcome, *, changed=True, **more):
        loop = self.loop
        head = f"commit{loop.job_number}" if changed else loop.head
        self.send(e.JobEnded(loop.job_number, outcome, 1, head, len(loop.guidance)), **more)

    def play(self, *happenings):
        for happening in happenings:
            (self.end_job if isinstance(happening, e.Outcome) else self.send)(happening)
        return self

    @property
    def said(self):
        return [type(notice).__name__ for notice in self.notices]
