import re
from dataclasses import replace
from pathlib import Path

import pytest

import core.loop
from core.agents.prompt import build_prompt
from core.loop import events as e
from core.loop.jobs import CheckPage, RunGate, RunTurn
from core.loop.modes import GUARDED, MODES, REPEAT, SPRINT
from core.loop.state import Limits
from core.loop.verdict import Check, Page, Verdict
from tests.support.driver import Driver, new_loop, plan, work


def test_the_machine_knows_no_mode_by_name():
    names = re.compile(rf"mode\.name|\"(?:{'|'.join(MODES)})\"")
    files = Path(core.loop.__file__).parent.glob("*.py")
    assert [file.name for file in files if names.search(file.read_text())] == ["modes.py"]


def test_a_promise_that_the_gate_refuses_is_only_the_next_iteration():
    run = Driver(new_loop(REPEAT, promise="DONE", limits=Limits(5)), by_hand=[RunGate])
    run.play(*[work("done"), Verdict(problems="red")] * 4)
    assert (run.loop.job, run.loop.failures, run.loop.attempts[-1].error) == (RunTurn("work"), 0, "red")
    assert run.play(work("done"), Verdict()).loop.state == "done"
    assert run.said == ["Started", "Ended"]


def test_three_crashes_in_a_row_pause_a_repeat_loop():
    crash = e.Crashed("boom")
    run = Driver(new_loop(REPEAT)).play(crash, crash, work("continue"), crash, crash)
    assert run.loop.state == "running" and run.play(crash).loop.pause.reason == "failures"


def test_a_loop_with_no_promise_is_checked_when_its_iterations_are_used():
    run = Driver(new_loop(REPEAT, limits=Limits(1), checks=(Check("true", goal=True),))).play(work("continue"))
    assert run.loop.state == "stopped" and run.loop.proven


def test_a_guarded_plan_is_revised_until_it_is_approved():
    run = Driver(new_loop(GUARDED))
    assert run.loop.pause.reason == "start" and not run.loop.directory
    run.play(e.Resumed(), e.UserMessage("be quick"))
    assert run.loop.pause.reason == "start"
    run.play(e.Approved(), plan("a", checks=["old"]), e.UserMessage("no, b"), plan("b", checks=["new"]))
    assert run.loop.pause.reason == "plan" and RunTurn("work") not in run.jobs and "Started" not in run.said
    run.play(e.Approved())
    assert (run.loop.step.title, run.loop.checks) == ("b", (Check("new", goal=True),))
    assert run.play(*[work("failed", "no")] * 3).loop.state == "stopped"


@pytest.mark.parametrize(
    ("answer", "left"), [(e.Approved(), 2), (e.Resumed(), 2), (e.LimitSet(budget_usd=10), 7), (e.UserMessage("go"), -1)]
)
def test_only_a_grant_gets_a_loop_past_its_budget(answer, left):
    run = Driver(new_loop(REPEAT, limits=Limits(budget_usd=2))).play(e.Spent(1, 3), work("continue"))
    assert run.loop.pause.reason == "budget"
    loop = run.play(answer).loop
    assert (loop.left.usd, loop.state == "running", loop.cost_usd) == (left, left > 0, 3)


@pytest.mark.parametrize(("explicit", "state"), [(False, "running"), (True, "paused")])
def test_an_estimate_counts_only_against_an_explicit_budget(explicit, state):
    run = Driver(new_loop(REPEAT, limits=Limits(budget_usd=2, budget_is_explicit=explicit)))
    assert run.play(e.Spent(1, 3, estimate=True), work("continue")).loop.state == state


def test_notes_and_failures_are_remembered_at_once_and_progress_every_third_iteration():
    run = Driver(new_loop(REPEAT)).play(work("continue", "a", notes="n"), work("failed", "b"), work("continue", "c"))
    assert [lesson.kind for lesson in run.memory] == ["note", "failure", "progress"]


@pytest.mark.parametrize("mode", [SPRINT, REPEAT], ids=["sprint", "repeat"])
@pytest.mark.parametrize("note_length", [10, 100, 2000])
def test_the_prompt_does_not_grow_with_the_loop(mode, note_length):
    run, sizes = Driver(new_loop(replace(mode, max_iterations=0))), {}
    if mode.plans:
        run.play(plan(*"abcdefgh"))
    for number in range(1, 501):
        sizes[number] = len(build_prompt(run.loop, "work", answers_in_text=True))
        run.play(work("continue", "Went on. " * 9, notes=f"{number} " + "x" * note_length))
    assert run.loop.iterations == 500 and sizes[500] <= 2 * sizes[5]


def test_guidance_during_the_last_iteration_does_not_turn_success_into_a_stop():
    run = Driver(new_loop(REPEAT, promise="DONE", limits=Limits(1)))
    run.send(e.UserMessage("and sweep up"))
    run.send(e.JobEnded(run.loop.job_number, work("done"), guidance_read=0))
    assert run.loop.job == RunTurn("work") and run.play(work("done")).loop.state == "done"


def test_a_revision_that_crashes_is_tried_again():
    run = Driver(new_loop(GUARDED)).play(e.Approved(), plan("a"), e.UserMessage("no, b"), e.Crashed("boom"))
    assert run.loop.job == RunTurn("plan")


def test_a_page_is_looked_at_again_after_each_claim():
    page = Page("index.html")
    run = Driver(new_loop(), by_hand=[RunGate]).play(plan("a"), work("done", page=page), e.PageChecked())
    assert run.play(Verdict(problems="red"), work("done")).loop.job == CheckPage(page)
