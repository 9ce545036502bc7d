import pytest

from bot.chat.answers import parse_answer
from bot.chat.texts.pauses import paused as pause_message
from core.loop import events as e
from core.loop.pauses import PAUSE_RULES, accepts
from core.loop.state import Pause
from tests.support.driver import new_loop


def paused(reason, choices=()):
    return new_loop(state="paused", pause=Pause(reason, choices=choices), pause_number=3)


@pytest.mark.parametrize(
    ("reason", "text", "meant"),
    [
        ("budget", "20", e.LimitSet(budget_usd=20)),
        ("time", "12h", e.LimitSet(work_seconds=12 * 3600)),
        ("budget", "Yes, please!", e.Approved(3)),
        ("action", "no", e.Rejected(3)),
        ("action", "No, don't send it", e.Rejected(3)),
        ("action", "Yes, send it", e.Approved(3)),
        ("action", "ok, go ahead and pay it. Thanks!", e.Approved(3)),
        ("action", "👍🏽", e.Approved(3)),
        ("action", "cancel", e.Cancelled(3)),
        ("failures", "Stop!", e.Cancelled(3)),
        ("action", "/cancel", e.Cancelled(3)),
        ("review", "approve", e.Approved(3)),
        ("failures", "Skip", e.Skipped(3)),
        ("failures", "retry", e.Resumed(3)),
        ("question", "/stop", e.Cancelled(3)),
        ("secret", "/reject", e.Rejected(3)),
        ("secret", "cancel", e.Cancelled(3)),
        ("secret", "approve", None),
        ("failures", " ", None),
    ],
)
def test_words_that_settle_a_pause(reason, text, meant):
    assert parse_answer(paused(reason), text) == meant


@pytest.mark.parametrize(
    ("reason", "text"),
    [
        ("budget", "20 is too much"),
        ("daily", "20"),
        ("plan", "no"),
        ("review", "yes"),
        ("failures", "approve"),
        ("failures", "skip the slow test"),
        ("question", "skip"),
        ("question", "stop"),
        ("action", "yes, but make it 50"),
        ("action", "send it to Bob"),
        ("action", "yes?"),
        ("action", "yesterday"),
    ],
)
def test_other_words_go_to_the_agent(reason, text):
    assert parse_answer(paused(reason), text) == e.UserMessage(text, pause=3)


@pytest.mark.parametrize(("text", "meant"), [("2", "blue"), ("3", "3"), ("0", "0")])
def test_a_number_is_the_choice_shown_under_it(text, meant):
    assert parse_answer(paused("question", ("red", "blue")), text).text == meant


def test_a_number_stands_for_itself_where_the_choices_are_numbers():
    assert parse_answer(paused("question", ("2", "4", "8")), "2").text == "2"


def test_the_daily_limit_offers_no_button_that_lifts_it():
    assert [button.command for button in pause_message(paused("daily")).buttons] == ["/retry", "/cancel"]


@pytest.mark.parametrize("reason", PAUSE_RULES)
def test_no_button_gives_an_answer_that_does_not_fit(reason):
    loop = paused(reason)
    commands = {button.command for button in pause_message(loop).buttons}
    assert "/approve" not in commands or accepts(loop, "approve")
    assert "/reject" not in commands or accepts(loop, "reject")
