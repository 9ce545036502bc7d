import pytest

from core.loop import events as e
from core.loop.jobs import Close, RunTurn, Wait
from core.loop.machine import decide
from core.loop.plan import Step, in_phases, phases
from core.loop.state import Limits
from tests.support.driver import Driver, new_loop, plan, work

PLAN = plan("Dig", "Sow", "Water")
DONE, FAILED, MORE, ASK = work("done"), work("failed", "boom"), work("continue"), work("ask", "Which bed?")
OUTAGE = e.Unavailable("429")

# What happens after the plan -> state, step, iterations, failures.
TRANSITIONS = {
    "a step passes": ([DONE], ("running", 2, 1, 0)),
    "all steps pass": ([DONE] * 3, ("done", 0, 3, 0)),
    "progress keeps the step": ([MORE], ("running", 1, 1, 0)),
    "an obsolete step passes": ([work("obsolete")], ("running", 2, 1, 0)),
    "one failure is tried again": ([FAILED], ("running", 1, 1, 1)),
    "two failures pause": ([FAILED, e.Crashed("exit 1")], ("paused", 1, 2, 2)),
    "progress breaks a run of failures": ([FAILED, MORE, FAILED], ("running", 1, 3, 1)),
    "failures do not carry to the next step": ([FAILED, DONE, FAILED], ("running", 2, 3, 1)),
    "a question pauses at once": ([ASK], ("paused", 1, 1, 0)),
    "an answer resets failures only": ([DONE, FAILED, FAILED, e.UserMessage("hint")], ("running", 2, 3, 0)),
    "guidance resets nothing": ([FAILED, e.UserMessage("hint")], ("running", 1, 1, 1)),
    "a button works for its pause": ([ASK, e.Resumed(pause=1)], ("running", 1, 1, 0)),
    "and for no later one": ([ASK, e.Resumed(pause=1), ASK, e.Resumed(pause=1)], ("paused", 1, 2, 0)),
    "skip moves on": ([FAILED, FAILED, e.Skipped()], ("running", 2, 2, 0)),
    "an outage is no attempt": ([FAILED, OUTAGE], ("waiting", 1, 1, 1)),
    "a wait ends by itself": ([OUTAGE, e.Completed()], ("running", 1, 0, 0)),
    "a refused key pauses at once": ([e.Blocked("401")], ("paused", 1, 0, 0)),
    "pause lets the turn end": ([e.PauseAsked()], ("running", 1, 0, 0)),
    "and then holds": ([e.PauseAsked(), DONE], ("paused", 2, 1, 0)),
    "an interrupted turn is not counted": ([e.PauseAsked(at_once=True), e.Resumed()], ("running", 1, 0, 0)),
    "cancel while running": ([DONE, e.Cancelled()], ("cancelled", 2, 1, 0)),
    "cancel while paused": ([ASK, e.Cancelled()], ("cancelled", 1, 1, 0)),
    "cancel is final": ([e.Cancelled(), e.Resumed(), e.UserMessage("hi")], ("cancelled", 1, 0, 0)),
    "sub-steps hold their step": ([work("done", substeps=["a", "b"]), DONE], ("running", 1, 2, 0)),
    "until the last is done": ([work("done", substeps=["a", "b"]), DONE, DONE], ("running", 2, 3, 0)),
    "an unfinished step outlives its sub-steps": ([work("continue", substeps=["a"]), DONE], ("running", 1, 2, 0)),
    "a repeated sub-step is not new": ([work("done", substeps=["a"])] * 2, ("running", 2, 2, 0)),
    "the iteration limit stops it": ([MORE] * 50, ("stopped", 1, 50, 0)),
    "done on the last iteration is done": ([MORE] * 47 + [DONE] * 3, ("done", 0, 50, 0)),
    "resume grants a new allowance": ([MORE] * 50 + [e.Resumed()] + [MORE] * 49, ("running", 1, 99, 0)),
}


@pytest.mark.parametrize(("happenings", "expected"), TRANSITIONS.values(), ids=TRANSITIONS)
def test_transitions(happenings, expected):
    loop = Driver(new_loop()).play(PLAN, *happenings).loop
    assert (loop.state, loop.step_number, loop.iterations, loop.failures) == expected


def test_a_phase_is_announced_only_when_another_follows():
    steps = [{"title": title, "phase": phase} for phase, title in ("A1", "A2", "B3", "B4")]
    driver = Driver(new_loop()).play(plan(*steps), *[DONE] * 4)
    assert driver.said == ["Started", "PhaseEnded", "Ended"]
    assert (driver.notices[1].phase.name, driver.notices[1].following) == ("A", "B")


@pytest.mark.parametrize("size", range(2, 20))
def test_steps_without_a_phase_are_grouped_by_two_to_four(size):
    grouped = phases(in_phases([Step(f"step {number}") for number in range(size)]))
    assert all(2 <= len(phase.steps) <= 4 for phase in grouped)
    assert sum(len(phase.steps) for phase in grouped) == size


def test_a_failed_plan_is_tried_twice_and_then_pauses():
    driver = Driver(new_loop()).play(e.Crashed("no plan"), e.Crashed("no plan"))
    assert (driver.said, driver.loop.iterations) == (["Paused"], 0)
    assert driver.play(e.UserMessage("try again")).loop.job == RunTurn("plan")


def test_three_turns_that_change_nothing_pause():
    driver = Driver(new_loop()).play(PLAN)
    for expected in ("running", "running", "paused"):
        driver.end_job(MORE, changed=False)
        assert driver.loop.state == expected


def test_guidance_that_arrives_while_closing_still_gets_a_turn():
    driver = Driver(new_loop(), by_hand=[Close]).play(
        PLAN, DONE, DONE, DONE, e.UserMessage("make it purple"), e.Closed()
    )
    assert (driver.loop.job, driver.loop.step_number) == (RunTurn("work"), 3)
    assert driver.play(DONE, e.Closed()).said == ["Started", "Ended"]


def test_waits_grow_and_are_announced_once():
    driver, waits = Driver(new_loop()).play(PLAN), []
    for _ in range(3):
        waits.append(driver.play(OUTAGE).loop.job.until - driver.now)
        driver.play(e.Completed())
    assert (waits, driver.said) == ([5, 10, 20], ["Started", "Waiting"])
    assert driver.play(e.Unavailable("429", until=9999)).loop.job == Wait(9999)


def test_a_late_result_changes_nothing():
    loop = Driver(new_loop(limits=Limits())).play(PLAN, DONE).loop
    assert decide(loop, e.JobEnded(loop.job_number - 1, DONE), 0) == (loop, [])
