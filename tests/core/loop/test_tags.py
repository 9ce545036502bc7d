"""What is stored under a name keeps that name, whatever the code calls it."""

from typing import get_args

from core.loop import events as e

RELEASED = """
    Told Resumed Skipped Undone Approved Rejected LimitSet CheckChanged PauseAsked Cancelled Prepared Crashed CutShort
    DailyLimitReached Seen Unavailable CommandHeld ActionHeld ActionEnded ActionInDoubt ActionPutOff Blocked Completed
    Closed PlanResult WorkResult ReviewResult Verdict Began CameDue Spent ApprovalUsed JobEnded
"""


def test_every_event_has_a_tag_of_its_own():
    assert set(e.TAGS) == {*get_args(e.Event), *get_args(e.Outcome)}
    assert len(set(e.TAGS.values())) == len(e.TAGS)


def test_no_released_tag_has_gone():
    assert set(RELEASED.split()) <= set(e.TAGS.values())
