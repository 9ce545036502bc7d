"""The machine keeps its invariants under random events while steps run in parallel."""

import pytest

from core.loop import events as e
from core.loop import notices
from core.loop.jobs import AwaitChildren, Close, MergeChild, RunTurn, StartChildJob
from core.loop.parallel import ready_steps
from core.loop.state import Loop
from storage.sqlite.codec import decode, encode
from tests.core.loop.random_runs import ParallelRun, whenever

SEEDS = range(250)


@pytest.fixture(scope="module")
def decisions():
    return [decision for seed in SEEDS for decision in ParallelRun(seed)]


def has_children(d):
    return d.before.children or d.after.children


def turns(loop):
    return [child for child in loop.children if isinstance(child.job, RunTurn)]


def new_turns(d):
    return [child for child in turns(d.after) if StartChildJob(child.id) in d.effects]


def passed(loop):
    return {number for number, step in enumerate(loop.steps, 1) if step.passed}


@whenever(has_children)
def test_it_is_never_stuck_in_silence(d):
    loop, is_busy = d.after, any(child.job for child in d.after.children)
    assert (loop.state == "paused") == (loop.pause is not None)
    assert loop.job or loop.pause or loop.ended
    assert not (is_busy and (loop.ended or not loop.job))
    assert is_busy or not isinstance(loop.job, AwaitChildren)
    assert not (loop.pause and "A fault" in loop.pause.detail)


@whenever(has_children)
def test_each_new_job_of_a_child_has_an_effect(d):
    for child in d.after.children:
        before = d.before.child(child.id)
        assert (child.job_number != (before.job_number if before else 0)) == (StartChildJob(child.id) in d.effects)


@whenever(new_turns)
def test_a_child_has_its_files_before_its_turn(d):
    assert all(child.directory for child in new_turns(d))


@whenever(lambda d: d.after.asking)
def test_the_pause_that_is_shown_is_that_of_the_child_who_asks(d):
    assert d.after.pause == d.after.child(d.after.asking).pause
    assert (d.before.asking, d.before.pause) == (d.after.asking, d.after.pause) or notices.Paused() in d.effects


@whenever(new_turns)
def test_no_turn_begins_past_a_limit_or_before_the_steps_that_it_needs(d):
    loop = d.after
    assert len(turns(loop)) <= min(loop.limits.parallel, loop.left.iterations)
    assert loop.left.usd > 0 and loop.left.seconds > 0
    assert {child.own_step for child in new_turns(d)} <= set(ready_steps(loop))
    assert not (loop.pause_wanted or (loop.pause and not loop.asking))


@whenever(lambda d: len(d.after.children) > 1)
def test_no_step_has_two_children(d):
    steps = [child.own_step for child in d.after.children if not child.is_closing]
    assert len(set(steps)) == len(steps)


@whenever(lambda d: d.before.children and passed(d.after) - passed(d.before))
def test_only_a_merge_that_passes_the_gate_ticks_a_step(d):
    assert isinstance(d.before.job, MergeChild) and not d.outcome.verdict.problems
    assert passed(d.after) - passed(d.before) == {d.before.child(d.before.job.child).own_step}


@whenever(lambda d: d.before.children and d.after.proven and not d.before.proven)
def test_only_the_merge_of_the_last_step_proves_the_work(d):
    assert d.before.job.final and not d.after.open_steps


@whenever(lambda d: isinstance(d.outcome, e.ChildMerged) and d.after.child(d.before.job.child).state == "queued")
def test_only_the_first_refusal_costs_no_attempt(d):
    before, after = (loop.child(d.before.job.child) for loop in (d.before, d.after))
    assert after.failures == before.failures + before.was_sent_back
    assert after.attempts and after.was_sent_back and not after.claim


@whenever(lambda d: d.after.ended and d.after.child_count)
def test_only_a_stopped_loop_keeps_children(d):
    assert d.after.state == "stopped" or not d.after.children


@whenever(lambda d: d.before.children and d.before.is_cancelling)
def test_nothing_holds_up_a_cancellation(d):
    assert d.after.is_cancelling and all(isinstance(child.job, Close) for child in d.after.children)


@whenever(has_children)
def test_what_was_spent_is_never_forgotten(d):
    event = d.event.event if isinstance(d.event, e.FromChild) else d.event
    assert (d.after.cost_usd or 0) == (d.before.cost_usd or 0) + (getattr(event, "cost_usd", 0) or 0)
    assert d.after.iterations >= d.before.iterations and d.after.worked_seconds >= d.before.worked_seconds


@whenever(lambda d: d.after.children and d.now % 5 == 0)
def test_every_snapshot_reads_back_as_it_was_stored(d):
    assert decode(Loop, encode(d.after)) == d.after
