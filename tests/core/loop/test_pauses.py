from typing import get_args

import pytest

from core.loop import events as e
from core.loop import notices
from core.loop.jobs import Action
from core.loop.machine import decide
from core.loop.pauses import PAUSE_RULES, accepts
from core.loop.state import Limits, Pause, PauseReason
from core.loop.verdict import Verdict
from tests.support.driver import new_loop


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


@pytest.mark.parametrize(("event", "now", "lapsed"), [(e.TimerFired(), 60, True), (e.Rejected(1), 59, False)])
def test_an_action_is_marked_as_lapsed_only_when_its_time_ran_out(event, now, lapsed):
    _, effects = decide(paused("action", limits=Limits(approval_seconds=60)), event, now)
    assert [effect.lapsed for effect in effects if isinstance(effect, notices.Acted)] == [lapsed]
