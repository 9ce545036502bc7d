"""The machine keeps its invariants under random events, and those events reach every part of it."""

import re
from copy import copy
from itertools import takewhile
from typing import get_args

import pytest

from core.loop import events as e
from core.loop import notices
from core.loop.draft import Effect
from core.loop.jobs import (
    AwaitChildren,
    CheckPage,
    Close,
    Ending,
    Job,
    Revert,
    RunAction,
    RunGate,
    RunTurn,
    SaveForPause,
    TurnKind,
    Wait,
)
from core.loop.machine import decide
from core.loop.results import PlanResult
from core.loop.review import Review
from core.loop.setup_events import MAX_SETUP_TURNS
from core.loop.state import Loop, Pause, PauseReason, State
from core.loop.verdict import GRADES, Verdict
from storage.sqlite.codec import decode, encode
from tests.core.loop.random_runs import (
    OUTCOMES,
    USERS_CHECK,
    ParallelRun,
    RandomRun,
    changes_files,
    kind_of_job,
    whenever,
)
from tests.support.driver import Driver, new_loop
from tests.support.harness import ROOT

SEEDS = range(800)
FAULT = "A fault in ralphbot itself"
NEW_COURSE = e.UserMessage | e.Skipped | e.Undone | e.ReplanAsked | e.Cancelled


@pytest.fixture(scope="module")
def decisions():
    return [decision for seed in SEEDS for decision in RandomRun(seed)]


@pytest.fixture(scope="module")
def with_parallel(decisions):
    """The decisions, and some of a parent's too. Its invariants are in test_parallel_invariants.py."""
    parallel = (decision for seed in range(30) for decision in ParallelRun(seed))
    return [*decisions, *(one for one in parallel if not isinstance(one.event, e.FromChild))]


always = whenever(lambda d: True)


def ends_a_gate(d):
    return isinstance(d.before.job, RunGate) and isinstance(d.outcome, Verdict)


def ends_a_turn(d):
    """A turn that met an obstacle does not count, since it is taken again."""
    return isinstance(d.before.job, RunTurn) and d.outcome and not isinstance(d.outcome, e.Obstacle)


# What the runs reach. When one of these fails on something new, teach random_runs.py to get there.


def test_the_runs_make_exactly_the_transitions_of_the_manual(decisions):
    drawn = set(re.findall(r"(\w+) --> (\w+)", (ROOT / "docs/architecture.md").read_text("utf-8")))
    assert {(d.before.state, d.after.state) for d in decisions if d.before.state != d.after.state} == drawn
    assert {state for transition in drawn for state in transition} == set(get_args(State))


def test_the_runs_reach_and_leave_every_pause(decisions):
    left = {d.before.pause.reason for d in decisions if d.before.pause and not d.after.pause}
    assert left == set(get_args(PauseReason))


def test_the_runs_start_every_job_and_give_every_notice(with_parallel):
    effects = [effect for d in with_parallel for effect in d.effects]
    assert set(map(type, effects)) == set(get_args(Effect))
    assert {job.kind for job in effects if isinstance(job, RunTurn)} == set(get_args(TurnKind)) - {"answer"}
    assert {job.ending for job in effects if isinstance(job, Close)} == set(get_args(Ending))


def test_every_event_and_outcome_changes_a_loop_in_some_run(with_parallel):
    effective = [d for d in with_parallel if d.after != d.before]
    assert {type(d.event) for d in effective} == set(get_args(e.Event))
    assert {type(d.outcome) for d in effective if d.outcome} == set(get_args(e.Outcome)) - {e.ChildClosed}


# How jobs end.


def test_no_outcome_that_the_engine_can_give_is_a_fault(with_parallel):
    """Every job that a run started gets every outcome, since chance would leave out the rare pairs."""
    running = (d.after for d in with_parallel if d.after.job and not isinstance(d.after.job, AwaitChildren))
    loops = {(kind_of_job(loop), loop.mode.name, loop.cleanup): loop for loop in running}
    assert {kind for kind, *_ in loops} == set(OUTCOMES) - {"close of a child"}
    for (kind, *_), loop in loops.items():
        for outcome in (*OUTCOMES[kind].usual, *OUTCOMES[kind].unlucky):
            after, _ = decide(loop, e.JobEnded(loop.job_number, outcome), 0)
            assert not (after.pause and FAULT in after.pause.detail), (kind, outcome)


def test_an_unforeseen_outcome_pauses_the_loop_and_names_the_fault():
    driver = Driver(new_loop()).play(e.ActionDeferred())
    assert driver.loop.pause.reason == "blocked"
    assert driver.loop.pause.detail == f"{FAULT}: the job turn ended with ActionPutOff."
    assert driver.said == ["Paused"]
    assert driver.play(e.Resumed()).loop.job == RunTurn("plan")


# Approvals.


def new_approvals(d):
    given = [(action.number, action.args, action.shown, action.approved_by) for action in d.before.actions]
    approved = [action for action in d.after.actions if action.approved_by]
    return [one for one in approved if (one.number, one.args, one.shown, one.approved_by) not in given]


@whenever(new_approvals)
def test_only_a_person_approves_an_action_and_only_the_one_shown(d):
    (action,) = new_approvals(d)
    assert isinstance(d.event, e.Approved) and action.approved_by == d.event.by
    assert d.before.pause.reason == "action" and d.before.pause.detail == action.shown
    assert d.after.job == RunAction(action)
    assert action.number == d.before.actions[0].number


@whenever(lambda d: d.before.expires_at and d.now >= d.before.expires_at and d.after != d.before)
def test_an_action_that_waited_too_long_is_never_approved(d):
    assert not new_approvals(d)
    if isinstance(d.event, e.TimerFired):
        assert d.before.actions[0] not in d.after.actions


@whenever(lambda d: isinstance(d.outcome, e.ActionHeld))
def test_a_held_action_waits_for_a_new_approval(d):
    assert d.after.pause.reason == "action"
    assert not d.after.actions[0].approved_by


@whenever(lambda d: d.before.actions and d.before.pause and isinstance(d.event, NEW_COURSE) and d.after != d.before)
def test_a_word_that_changes_course_drops_the_waiting_actions(d):
    assert not d.after.actions
    assert [effect.action for effect in d.effects if isinstance(effect, notices.Acted)] == list(d.before.actions)


@whenever(lambda d: len(d.after.allowed_commands) > len(d.before.allowed_commands))
def test_only_a_person_allows_a_command(d):
    assert isinstance(d.event, e.Approved) and d.before.pause.reason == "command"
    assert d.after.allowed_commands == (*d.before.allowed_commands, d.before.pause.subject)


@whenever(lambda d: d.after.approved_hosts != d.before.approved_hosts or notices.HostsKept in map(type, d.effects))
def test_only_a_person_allows_hosts_and_only_those_shown(d):
    assert isinstance(d.event, e.Approved) and d.before.pause.reason == "hosts"
    kept = [host for effect in d.effects if isinstance(effect, notices.HostsKept) for host in effect.hosts]
    assert (*d.after.approved_hosts, *kept) == (*d.before.approved_hosts, *d.before.pause.hosts)


@whenever(lambda d: isinstance(d.outcome, e.HostsHeld))
def test_a_question_about_hosts_costs_no_attempt(d):
    assert (d.after.iterations, d.after.failures) == (d.before.iterations, d.before.failures)


@whenever(lambda d: d.before.allowed_commands and (isinstance(d.event, e.ApprovalUsed) or ends_a_turn(d)))
def test_an_allowed_command_is_good_for_one_run_in_the_next_turn(d):
    assert d.before.allowed_commands[0] not in d.after.allowed_commands


@whenever(lambda d: set(d.after.approvals) - set(d.before.approvals) and not d.before.preapproved)
def test_only_a_person_approves_the_start_and_the_plan(d):
    assert isinstance(d.event, e.Approved)
    assert d.after.approvals == (*d.before.approvals, d.before.pause.reason)


@whenever(lambda d: d.after.mode.supervised and isinstance(d.after.job, RunTurn))
def test_a_guarded_loop_takes_no_turn_unapproved(d):
    assert "start" in d.after.approvals
    assert "plan" in d.after.approvals or d.after.job.kind in ("setup", "plan")


# Proof.


def finishes(d):
    return d.after.state == "done" and d.before.state != "done" and not d.after.plan_only


def passed_steps(loop):
    return {number for number, step in enumerate(loop.steps, 1) if step.passed}


@whenever(finishes)
def test_a_loop_is_done_only_after_a_final_gate_passed_on_its_head(d):
    """This reads the run's events, and none of the flags that the machine keeps for itself."""
    last = next(past for past in d.history() if changes_files(past.before) or ends_a_gate(past))
    assert last.before.job == RunGate(final=True)
    assert not last.outcome.problems
    assert last.event.head == d.after.head


@whenever(finishes)
def test_a_person_has_had_no_pause_to_edit_in_since_that_gate(d):
    assert ends_a_gate(next(past for past in d.history() if past.before.pause or ends_a_gate(past)))


@whenever(lambda d: d.after.proven and not d.before.proven)
def test_only_a_passing_final_gate_proves_the_work(d):
    assert d.before.job == RunGate(final=True) and not d.outcome.problems


@whenever(lambda d: ends_a_turn(d) and changes_files(d.before))
def test_a_turn_that_may_write_voids_the_proof(d):
    assert not d.after.proven and d.after.verdict is None


@whenever(lambda d: isinstance(d.after.job, RunGate) and d.after.claim and d.after.page)
def test_a_page_is_looked_at_before_its_step_is_judged(d):
    assert d.after.page_seen


@whenever(finishes)
def test_a_loop_that_is_done_has_nothing_left_to_do(d):
    loop = d.after
    assert not (loop.step or loop.actions or loop.owes_a_turn or loop.review.findings or loop.revert_to)
    assert loop.mode.plans or loop.promise_kept
    assert loop.mode.critic == "none" or loop.review.outcome != "due"
    assert not loop.mode.cleans_up or loop.cleanup in ("kept", "undone")


@whenever(lambda d: finishes(d) and d.after.review.checks)
def test_the_reviewers_checks_have_run_since_the_last_gate(d):
    last = next(past for past in d.history() if isinstance(past.outcome, Verdict | e.HiddenChecksRan | e.Reviewed))
    assert isinstance(last.outcome, e.HiddenChecksRan)
    assert all(failed.fault == "check" for failed in last.outcome.failed)
    assert d.after.grade != "proven" or last.outcome.proof.holds


@whenever(lambda d: finishes(d) and d.after.mode.proof != "unverified")
def test_a_loop_ends_below_the_grade_that_was_asked_for_only_on_a_persons_word(d):
    assert GRADES.index(d.after.grade) >= GRADES.index(d.after.mode.proof) or d.after.review.outcome == "overruled"


@whenever(lambda d: d.after.mode.proof != d.before.mode.proof or d.after.excused != d.before.excused)
def test_only_a_person_lowers_the_grade_or_excuses_a_test(d):
    assert isinstance(d.event, e.Approved)


def is_a_plan(d):
    """It numbers the steps anew."""
    return isinstance(d.outcome, PlanResult)


@whenever(lambda d: passed_steps(d.after) - passed_steps(d.before) and not is_a_plan(d))
def test_only_a_passing_gate_ticks_a_step(d):
    assert ends_a_gate(d) and not d.outcome.problems
    assert passed_steps(d.after) - passed_steps(d.before) == {d.before.step_number}


@whenever(lambda d: passed_steps(d.before) - passed_steps(d.after) and not is_a_plan(d))
def test_only_the_last_step_loses_its_tick_without_an_undo(d):
    if not isinstance(d.event, e.Undone):
        (number,) = passed_steps(d.before) - passed_steps(d.after)
        assert all(step.held_back for step in d.before.steps[number:])


@whenever(lambda d: set(d.before.checks) - set(d.after.checks))
def test_only_a_person_removes_a_check(d):
    is_approved = isinstance(d.event, e.Approved) and d.before.pause.reason == "checks"
    assert is_approved or isinstance(d.event, e.CheckChanged | e.Undone | e.ReplanAsked)


# Changes of mind.


def replans(d):
    return isinstance(d.event, e.ReplanAsked) and d.after != d.before


@whenever(lambda d: isinstance(d.event, e.ReplanAsked))
def test_a_new_plan_can_be_asked_for_until_the_loop_is_done_or_cancelled(d):
    is_over = d.before.state in ("done", "cancelled") or d.before.job == Close("cancelled")
    assert replans(d) == (d.before.mode.plans and not is_over)


@whenever(replans)
def test_a_new_plan_removes_no_check_but_the_agents_own(d):
    removed = {check.replaces or check.command for check in set(d.before.checks) - set(d.after.checks)}
    assert removed <= {"test -f beans", "test -f peas"}
    assert not any("beans" in check.command for check in d.after.checks)
    assert (USERS_CHECK in d.after.checks) == (USERS_CHECK in d.before.checks)


@whenever(is_a_plan)
def test_a_plan_keeps_exactly_the_steps_that_passed_or_that_the_user_skipped(d):
    kept = [step for step in d.before.steps if step.passed or (step.status == "skipped" and not step.held_back)]
    assert [step for step in d.after.steps if step.status != "open"] == kept
    assert [step.title for step in d.after.steps[len(kept) :]] == [step.title for step in d.outcome.steps]
    stories = [step.story for step in d.after.steps if step.story]
    assert len(set(stories)) == len(stories)


def since_the_replan(d):
    return list(takewhile(lambda past: not replans(past), d.history()))


@whenever(lambda d: d.after.job == RunTurn("work") and d.after.goal_changes)
def test_no_work_follows_a_replan_before_a_new_plan_and_its_approval(d):
    later = since_the_replan(d)
    assert any(map(is_a_plan, later))
    if d.after.mode.supervised and not d.after.preapproved:
        assert any(isinstance(past.event, e.Approved) and past.before.pause == Pause("plan") for past in later)


@whenever(lambda d: finishes(d) and d.after.goal_changes)
def test_only_a_gate_and_a_review_of_the_changed_goal_end_a_loop(d):
    later = since_the_replan(d)
    assert any(map(is_a_plan, later)) and any(map(ends_a_gate, later))
    assert d.after.review == Review() or any(past.before.job == RunTurn("review") for past in later)
    assert d.after.grade != "proven" or any(isinstance(past.outcome, e.HiddenChecksRan) for past in later)


@whenever(lambda d: any("pots" in check.command for check in set(d.after.checks) - set(d.before.checks)))
def test_only_a_person_approves_a_replacement_and_the_claim_then_goes_to_the_gate(d):
    assert isinstance(d.event, e.Approved) and d.before.pause.reason == "checks"
    assert {check.command for check in d.after.checks if check not in d.before.checks} == {
        one.new for one in d.before.replacements
    }
    assert not d.before.claim or isinstance(d.after.job, RunGate | CheckPage)


@whenever(lambda d: d.after.replacements)
def test_no_work_goes_on_while_a_replacement_waits_for_its_answer(d):
    assert d.after.pause or d.after.state == "cancelled" or d.after.job == Close("cancelled")


@whenever(lambda d: d.before.pause and d.before.pause.reason == "checks" and isinstance(d.event, e.Rejected))
def test_a_rejected_replacement_leaves_the_checks_and_is_owed_a_turn(d):
    if d.after != d.before:
        assert d.after.checks == d.before.checks and "rejected" in d.after.refused_replacements[-1]
        assert d.after.has_work and not d.after.claim


# Commands.


def skipped_steps(loop):
    return {number for number, step in enumerate(loop.steps, 1) if step.status == "skipped" and not step.held_back}


@whenever(lambda d: isinstance(d.event, e.Skipped | e.Undone | e.PauseAsked | e.Cancelled) and d.after != d.before)
def test_a_command_that_is_taken_is_carried_out(d):
    """The chat refuses one that changes nothing, and gives the reason."""
    match d.event:
        case e.Skipped():
            assert d.before.step_number in skipped_steps(d.after)
        case e.Undone():
            assert isinstance(d.after.job, Revert) and d.after.job in d.effects
        case e.PauseAsked():
            assert d.after.pause or (d.after.pause_wanted and not isinstance(d.after.job, Close))
        case e.Cancelled():
            assert d.effects[-1] == Close("cancelled")


@whenever(lambda d: skipped_steps(d.before) - skipped_steps(d.after))
def test_only_a_person_takes_back_a_skip(d):
    assert isinstance(d.event, e.Undone | e.UserMessage) or d.before.owes_a_turn or d.before.job == RunTurn("plan")


@whenever(lambda d: any(step.depends_on for step in d.after.steps))
def test_a_story_is_held_back_exactly_while_one_that_it_needs_is_skipped(d):
    stories = {step.story: step for step in d.after.steps}
    for step in d.after.steps:
        assert step.held_back == any(stories[name].status == "skipped" for name in step.depends_on)
        assert step.status == "skipped" or not step.held_back


@whenever(lambda d: d.after.job == RunTurn("work") and d.after.step and d.after.step.depends_on)
def test_no_story_is_worked_on_before_those_that_it_needs_have_passed(d):
    assert set(d.after.step.depends_on) <= {step.story for step in d.after.steps if step.passed}


@whenever(lambda d: d.before.revert_to and d.after.ended and not d.before.ended)
def test_a_revert_that_is_due_is_left_to_the_close_and_forgotten_only_if_that_worked(d):
    assert d.before.job == Close("cancelled")
    assert bool(d.after.revert_to) == isinstance(d.outcome, e.Blocked)


@whenever(lambda d: d.before.job == Close("cancelled") and isinstance(d.outcome, e.Blocked))
def test_a_blocked_close_does_not_pass_for_one_that_found_no_change(d):
    assert notices.Ended(e.Closed(blocked=d.outcome.reason)) in d.effects


# Getting a project ready.


@whenever(lambda d: d.after.job == RunTurn("setup"))
def test_the_agent_has_only_a_few_tries_at_a_recipe(d):
    assert d.after.setup.turns < MAX_SETUP_TURNS


@whenever(lambda d: d.before.pause and d.before.pause.reason == "setup" and d.after.has_baseline)
def test_only_a_person_accepts_tests_that_do_not_run(d):
    assert isinstance(d.event, e.Approved)


@whenever(lambda d: d.after.job == RunTurn("work"))
def test_no_work_comes_before_the_baseline(d):
    assert d.after.has_baseline and not d.after.plan_only


# Limits.


@whenever(lambda d: isinstance(d.after.job, RunTurn | CheckPage) and d.after.job in d.effects)
def test_no_model_is_called_past_a_limit(d):
    loop = d.after
    assert loop.left.usd > 0 and loop.left.seconds > 0
    assert isinstance(loop.job, CheckPage) or loop.failures < loop.mode.max_failures
    assert loop.job != RunTurn("work") or loop.left.iterations > 0


@always
def test_what_was_spent_is_never_forgotten(d):
    assert d.after.iterations >= d.before.iterations
    assert d.after.worked_seconds >= d.before.worked_seconds
    cost = d.event.cost_usd if isinstance(d.event, e.Spent) else None
    assert (d.after.cost_usd or 0) == (d.before.cost_usd or 0) + (cost or 0)


# Events that no longer fit.


def is_stale(d):
    match d.event:
        case e.JobEnded():
            return not d.outcome
        case e.Began():
            return d.before.state != "queued"
        case e.TimerFired():
            return d.before.due_at is None or d.now < d.before.due_at
    meant_for = getattr(d.event, "pause", None)
    return meant_for is not None and not (d.before.pause and meant_for == d.before.pause_number)


@whenever(is_stale)
def test_a_stale_event_changes_nothing(d):
    assert (d.after, d.effects) == (d.before, [])


def may_reopen(d):
    goes_on = d.before.state == "stopped" and isinstance(d.event, e.Resumed | e.ReplanAsked)
    return goes_on or isinstance(d.event, e.Undone)


@whenever(lambda d: d.before.ended and not may_reopen(d))
def test_an_ended_loop_stays_ended(d):
    assert (d.after.state, d.effects) == (d.before.state, [])
    assert d.after == d.before or isinstance(d.event, e.Spent)


@whenever(lambda d: d.before.job == Close("cancelled"))
def test_nothing_holds_up_a_cancellation(d):
    if d.outcome:
        assert d.after.state == "cancelled"
    else:
        assert (d.after.job, d.effects) == (d.before.job, [])


# What the engine relies on.


@always
def test_a_loop_is_never_stuck_in_silence(d):
    loop = d.after
    assert (loop.state == "paused") == (loop.pause is not None)
    assert (loop.state == "waiting") == isinstance(loop.job, Wait)
    if loop.pause:
        assert loop.job in (None, SaveForPause())
    else:
        assert (loop.state in ("running", "waiting")) == (loop.job is not None)


@always
def test_each_new_job_pause_and_end_has_one_effect(d):
    jobs = [effect for effect in d.effects if isinstance(effect, Job)]
    assert jobs == ([] if d.after.job_number == d.before.job_number else [d.after.job])
    assert d.after.job in (None, d.before.job, *jobs)
    assert d.effects.count(notices.Paused()) == d.after.pause_number - d.before.pause_number
    assert d.after.pause in (None, d.before.pause) or notices.Paused() in d.effects
    assert sum(isinstance(effect, notices.Ended) for effect in d.effects) == (d.after.ended and not d.before.ended)


@whenever(lambda d: isinstance(d.event, e.TimerFired) and not is_stale(d))
def test_a_timer_that_fired_is_not_due_again(d):
    assert d.effects
    assert d.after.due_at != d.before.due_at


@always
def test_deciding_is_pure(d):
    loop = copy(d.before)
    assert decide(loop, d.event, d.now) == (d.after, d.effects)
    assert loop == d.before


@whenever(lambda d: d.after != d.before)
def test_every_snapshot_reads_back_as_it_was_stored(d):
    assert decode(Loop, encode(d.after)) == d.after
