import pytest

from bot.chat.triggers import parse_trigger
from bot.voice.transcribers import as_typed


@pytest.mark.parametrize(
    ("heard", "goal"),
    [
        (" Start Ralph Loop, on a garden guide.", "a garden guide."),
        ("Start, Ralph-loop. On, beans, peas and leeks.", "beans, peas and leeks."),
        ("Start a Ralf loop. Online shops for seeds.", "Online shops for seeds."),
        ("Start RalphLoop on .env files", ".env files"),
        ("Start Ralph Loop on.", ""),
        ("Ralph, loop. Sow the beans.", "Sow the beans."),
        ("Sow the beans. Run it, in Ralph Loop.", "Sow the beans."),
        ("What is a Ralph Loop?", None),
        ("Ralph Loop is slow.", None),
        ("Don't run it in Ralph Loop.", None),
    ],
)
def test_punctuation_by_ear_changes_neither_the_trigger_nor_the_task(heard, goal):
    trigger = parse_trigger(as_typed(heard))
    assert (trigger and trigger.goal) == goal
