"""Any events in any order keep the machine's promises."""

import re
from copy import copy

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from core.loop import events as e
from core.loop import notices
from core.loop.jobs import Job, RunAction, RunGate, RunTurn, Wait
from core.loop.machine import decide
from core.loop.modes import MODES, VAULT
from core.loop.results import ReviewResult
from core.loop.state import Limits, Loop
from core.loop.verdict import Check, Verdict
from storage.sqlite.codec import decode, encode
from tests.support.driver import ROUTINE, new_loop, plan, work
from tests.support.harness import ROOT

DRAWN = set(re.findall(r"(\w+) --> (\w+)", (ROOT / "docs/architecture.md").read_text("utf-8")))
CHECK = Check("make test")
PAUSES = st.none() | st.integers(0, 3)
REQUESTS = st.one_of(
    st.builds(e.UserMessage, st.just("hint"), pause=PAUSES),
    st.builds(e.Resumed, PAUSES),
    st.builds(e.Skipped, st.integers(0, 3)),
    st.builds(e.Undone, st.integers(0, 3)),
    st.builds(e.Approved),
    st.builds(e.CheckChanged, st.just(CHECK), st.sampled_from(["", "true"])),
    st.builds(e.Approved),
    st.builds(e.Rejected, st.integers(2, 3)),
    st.builds(e.LimitSet, st.sampled_from([None, 1.0]), st.sampled_from([None, 20.0])),
    st.builds(e.PauseAsked, st.booleans()),
    st.builds(e.Cancelled, st.integers(2, 3)),
    st.builds(e.Spent, st.just(10), st.sampled_from([None, 0.5])),
)
MISHAPS = [e.Crashed("boom"), e.Unavailable("429"), e.Blocked("401"), e.DailyLimitReached(9), work("ask", "Which?")]
RINGS = work("done", actions=[{"name": "ring"}] * 2)
TURNS = {
    "plan": [plan("a"), plan("a", "b"), plan(*"abcd")],
    "work": [
        *[work("done")] * 6,
        work("done", substeps=["x"]),
        work("continue"),
        work("failed"),
        work("obsolete"),
        RINGS,
    ],
    "review": [ReviewResult(approved=True)] * 3 + [ReviewResult(approved=False, findings=["no"])] * 3,
    "cleanup": [work("done")] * 3,
}


def outcomes(job):
    if isinstance(job, RunAction):
        return [e.ActionEnded("rang"), e.ActionHeld("ring"), e.ActionInDoubt("cut off"), e.ActionDeferred()]
    if isinstance(job, RunTurn):
        return TURNS[job.kind] + MISHAPS
    if isinstance(job, RunGate):
        return [*[Verdict()] * 4, Verdict(problems="red"), Verdict(problems="gone", vanished=("test_a",))]
    return [e.Completed()] if isinstance(job, Wait) else [*[ROUTINE[type(job)]] * 9, e.Blocked("disk full")]


class AnyOrder(RuleBasedStateMachine):
    @initialize(mode=st.sampled_from([*MODES.values(), VAULT]), iterations=st.sampled_from([0, 3, 50]))
    def begin(self, mode, iterations):
        self.loop = new_loop(mode, limits=Limits(iterations), checks=(CHECK,))
        self.apply(e.Began())

    def apply(self, event):
        before, untouched = self.loop, copy(self.loop)
        self.loop, effects = decide(before, event, 0)
        after = self.loop
        assert before == untouched
        assert before.state == after.state or (before.state, after.state) in DRAWN
        if isinstance(after.job, RunAction) and after.job.action.approved_by and not before.actions[0].approved_by:
            assert isinstance(event, e.Approved), "only a person approves an action"
        assert after.iterations >= before.iterations and (after.cost_usd or 0) >= (before.cost_usd or 0)
        assert [effect for effect in effects if isinstance(effect, Job)] == (
            [after.job] if after.job_number != before.job_number else []
        )
        assert (notices.Paused() in effects) == (after.pause_number != before.pause_number)
        assert any(isinstance(effect, notices.Ended) for effect in effects) == (after.ended and not before.ended)
        assert isinstance(event, e.CheckChanged | e.Undone) or set(before.checks) <= set(after.checks)
        if sum(step.passed for step in after.steps) > sum(step.passed for step in before.steps):
            assert event.outcome == Verdict(), "only the gate ticks a step"
        if isinstance(event, e.Undone):
            return
        assert all(new.passed for old, new in zip(before.steps[:-1], after.steps, strict=False) if old.passed)
        if before.state in ("done", "cancelled"):
            assert (after.state, effects) == (before.state, [])

    @rule(request=REQUESTS)
    def a_person_acts(self, request):
        self.apply(request)

    @precondition(lambda self: self.loop.job)
    @rule(data=st.data(), jobs=st.integers(1, 4))
    def jobs_end(self, data, jobs):
        for _ in range(jobs):
            if job := self.loop.job:
                outcome, since = data.draw(st.sampled_from(outcomes(job))), data.draw(st.sampled_from(["", "a"]))
                self.apply(e.JobEnded(self.loop.job_number, outcome, 1, "b", len(self.loop.guidance), since))

    @rule()
    def a_result_comes_late(self):
        assert decide(self.loop, e.JobEnded(self.loop.job_number - 1, work("done")), 0) == (self.loop, [])

    @rule()
    def the_bot_restarts(self):
        assert decode(Loop, encode(self.loop)) == self.loop

    @invariant()
    def it_is_never_stuck_in_silence(self):
        loop = self.loop
        assert (loop.state == "paused") == (loop.pause is not None)
        assert (loop.state == "waiting") == isinstance(loop.job, Wait)
        assert loop.state == "paused" or loop.ended == (loop.job is None)

    @invariant()
    def done_means_done(self):
        if (loop := self.loop).state == "done":
            assert not (loop.actions or loop.step or loop.unread or loop.review.findings)
            assert loop.mode.plans or loop.promise_kept
            assert loop.proven and not loop.verdict.problems
            assert loop.mode.critic == "none" or loop.review.outcome != "due"

    @invariant()
    def no_turn_starts_past_a_limit(self):
        loop = self.loop
        if isinstance(loop.job, RunTurn):
            assert loop.failures < loop.mode.max_failures
            assert not loop.mode.supervised or ("start" if loop.job.kind == "plan" else "plan") in loop.approvals
        if loop.job == RunTurn("work") and loop.limits.iterations:
            assert loop.iteration <= loop.allowance_from.iterations + loop.limits.iterations


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(derandomize=True, max_examples=150, stateful_step_count=30, deadline=None)
