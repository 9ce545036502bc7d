from typing import get_args

import pytest

from core.loop import events as e
from core.loop import notices
from core.loop.jobs import Action
from core.loop.machine import decide
from core.loop.pauses import PAUSE_RULES, accepts
from core.loop.state import Pause, PauseReason
from core.loop.verdict import Verdict
from tests.support.driver import Driver, new_loop, plan, work


def paused(reason, **fields):
    actions = (Action(1, "ring", "{}"),) if reason in ("action", "doubt") else ()
    return new_loop(state="paused", pause=Pause(reason), pause_number=1, actions=actions, **fields)


def test_every_reason_has_a_rule():
    assert set(PAUSE_RULES) == set(get_args(PauseReason))


@pytest.mark.parametrize("reason", PAUSE_RULES)
@pytest.mark.parametrize("verdict", [None, Verdict(problems="gone", vanished=("test_a",))])
def test_the_machine_acts_on_exactly_the_answers_that_fit(reason, verdict):
    loop = paused(reason, verdict=verdict)
    for answer, event in (("approve", e.Approved), ("reject", e.Rejected)):
        assert (decide(loop, event(1), 0)[0] != loop) == accepts(loop, answer)
        assert decide(loop, event(2), 0) == (loop, [])


def two_payments():
    actions = [{"name": "pay", "args": {"usd": usd}} for usd in (5, 5000)]
    return Driver(new_loop(may_act=True)).play(plan("Pay"), work("continue", actions=actions))


def outcomes(driver):
    return [notice.outcome.partition(":")[0] for notice in driver.notices if isinstance(notice, notices.Acted)]


@pytest.mark.parametrize("cut", [e.PauseAsked(at_once=True), e.Blocked("The disk is full."), e.ActionInDoubt("Lost.")])
@pytest.mark.parametrize("then", [e.UserMessage("pay less"), e.Skipped(), e.Undone(), e.Cancelled()])
def test_an_action_that_may_have_run_is_never_reported_as_not_carried_out(cut, then):
    assert outcomes(two_payments().play(cut, then)) == ["in doubt", "not carried out"]


def test_a_second_try_does_not_hide_that_the_first_may_have_run():
    driver = two_payments().play(e.ActionInDoubt("Lost."), e.Resumed(), e.ActionHeld("usd: 5"), e.UserMessage("wait"))
    assert outcomes(driver) == ["in doubt", "not carried out", "not carried out"]


def test_an_interrupted_action_that_turns_out_not_to_have_begun_is_not_in_doubt():
    driver = two_payments().play(e.PauseAsked(at_once=True), e.Resumed(), e.ActionHeld("usd: 5"), e.UserMessage("wait"))
    assert outcomes(driver) == ["not carried out", "not carried out"]
