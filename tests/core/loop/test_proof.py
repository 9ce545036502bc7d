import pytest

from core.loop import events as e
from core.loop.jobs import Close, Revert, RunGate, RunTurn
from core.loop.modes import PRD, SPRINT
from core.loop.results import ReviewResult
from core.loop.verdict import Check, Verdict
from tests.support.driver import Driver, new_loop, plan, work

DONE = work("done")
GREEN, RED, GONE = Verdict(), Verdict(problems="test_a failed"), Verdict(problems="gone", vanished=("test_a",))
YES, NO = ReviewResult(approved=True), ReviewResult(approved=False, findings=["No header"])
CHECK = Check("make test")
WORK, REVIEW, CLEANUP, FINAL = RunTurn("work"), RunTurn("review"), RunTurn("cleanup"), RunGate(final=True)
STORIES = [DONE, GREEN, DONE, GREEN]

# In a plan of two steps: mode, what happens -> the next job or else the state, and the steps that have passed.
TRANSITIONS = {
    "done is only a claim": (SPRINT, [DONE], RunGate(final=False), 0),
    "so is obsolete": (SPRINT, [work("obsolete")], RunGate(final=False), 0),
    "the last step gets the goal checks": (SPRINT, [DONE, GREEN, DONE], FINAL, 1),
    "a refused claim is a failed attempt": (SPRINT, [DONE, RED, DONE, RED], "paused", 0),
    "skipping does not skip the gate": (SPRINT, [DONE, GREEN, e.Skipped()], FINAL, 1),
    "a red gate does not take back the skip": (SPRINT, [DONE, GREEN, e.Skipped(), RED], "paused", 1),
    "nor does an earlier hint": (SPRINT, [DONE, GREEN, e.UserMessage("Try"), e.Skipped(), GREEN], "done", 1),
    "but a later hint does": (SPRINT, [DONE, GREEN, e.Skipped(), RED, e.UserMessage("Try")], WORK, 1),
    "or the check can go": (SPRINT, [DONE, GREEN, e.Skipped(), RED, e.CheckChanged(CHECK), GREEN], "done", 1),
    "letting tests go needs no turn": (SPRINT, [DONE, GONE, DONE, GONE, e.Approved()], RunGate(final=False), 0),
    "approval does not pass a failure": (SPRINT, [DONE, RED, DONE, RED, e.Approved()], "paused", 0),
    "nor does dropping a check": (SPRINT, [DONE, RED, DONE, RED, e.CheckChanged(CHECK)], RunGate(final=False), 0),
    "undo takes the tick": (SPRINT, [DONE, GREEN, e.Undone()], "paused", 0),
    "undo takes a failed step's changes first": (SPRINT, [DONE, GREEN, DONE, RED, e.Undone()], "paused", 1),
    "undo works on an ended loop": (SPRINT, [*STORIES, e.Undone()], "paused", 1),
    "prd bears two failures": (PRD, [DONE, RED, DONE, RED], WORK, 0),
    "stories are followed by a review": (PRD, STORIES, REVIEW, 2),
    "findings get a work turn": (PRD, [*STORIES, NO], WORK, 2),
    "then the gate, then the reviewer": (PRD, [*STORIES, NO, DONE, GREEN], REVIEW, 2),
    "the third refusal pauses": (PRD, [*STORIES, *[NO, DONE, GREEN] * 2, NO], "paused", 2),
    "the user may overrule it": (PRD, [*STORIES, *[NO, DONE, GREEN] * 2, NO, e.Approved(), GREEN], CLEANUP, 2),
    "no verdict is no approval": (PRD, [*STORIES, *[e.Crashed("prose")] * 3], "paused", 2),
    "the cleanup is gated": (PRD, [*STORIES, YES, DONE], FINAL, 2),
    "and ends the loop": (PRD, [*STORIES, YES, DONE, GREEN], "done", 2),
    "work after approval is reviewed again": (PRD, [*STORIES, e.UserMessage("more"), YES, DONE, GREEN], REVIEW, 2),
}


def started(mode):
    return Driver(new_loop(mode, checks=(CHECK,)), by_hand=[RunGate]).play(plan("Dig", "Sow"))


@pytest.mark.parametrize(("mode", "happenings", "expected", "passed"), TRANSITIONS.values(), ids=TRANSITIONS)
def test_transitions(mode, happenings, expected, passed):
    loop = started(mode).play(*happenings).loop
    assert (loop.job or loop.state, sum(step.passed for step in loop.steps)) == (expected, passed)


@pytest.mark.parametrize("mishap", [[DONE, RED], [e.Crashed("exit 1")]])
def test_a_bad_cleanup_is_undone(mishap):
    driver = started(PRD).play(*STORIES, YES)
    approved = driver.loop.head
    loop = driver.play(*mishap, GREEN).loop
    assert Revert(approved) in driver.jobs and (loop.state, loop.cleanup) == ("done", "undone")


def test_an_agent_adds_checks_but_cannot_bring_back_a_dropped_one():
    driver = started(SPRINT).play(work("ask", checks=["test -s a", "test -s b"]))
    driver.play(e.CheckChanged(Check("test -s a", goal=True)), e.Resumed(), work("continue", checks=["test -s a"]))
    assert driver.loop.checks == (CHECK, Check("test -s b", goal=True))


def test_a_check_goes_with_the_work_that_brought_it():
    run = Driver(new_loop()).play(plan("a", "b", checks=["planned"]), work("done", checks=["added"]), e.Undone())
    assert [check.command for check in run.loop.checks] == ["planned"]


def interrupt(driver):
    """The turn commits something, and then meets an outage."""
    driver.end_job(e.Unavailable("429"))
    driver.end_job(e.Completed(), changed=False)


def test_undo_takes_back_what_an_interrupted_turn_changed():
    driver = Driver(new_loop()).play(plan("a"))
    start = driver.loop.head
    interrupt(driver)
    assert Revert(start) in driver.play(DONE, e.Undone()).jobs


def test_a_cleanup_that_breaks_the_gate_is_undone_from_its_first_turn():
    driver = Driver(new_loop(PRD), by_hand=(RunGate,)).play(plan("a"), DONE)
    driver.end_job(GREEN, changed=False)
    driver.end_job(YES, changed=False)
    start = driver.loop.head
    interrupt(driver)
    driver.end_job(DONE)
    driver.end_job(RED, changed=False)
    assert Revert(start) in driver.jobs


def test_a_pause_during_the_close_sends_the_work_through_the_gate_again():
    driver = Driver(new_loop(), by_hand=(Close, RunGate)).play(plan("a"), DONE, GREEN)
    assert driver.loop.job == Close("done")
    assert driver.play(e.PauseAsked(at_once=True), e.Resumed()).loop.job == FINAL
