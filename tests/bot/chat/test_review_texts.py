"""What the user and the reviewer are told of a review and of a grade."""

from dataclasses import replace

from bot.chat.texts.progress import card
from bot.chat.texts.receipt import evidence
from core.agents.prompt import build_prompt
from core.loop import events as e
from core.loop.modes import SPRINT
from tests.support.driver import Driver, new_loop, plan, work


def test_the_card_shows_the_findings_and_the_next_review_is_told_them_with_the_guidance():
    driver = Driver(new_loop(replace(SPRINT, critic="architect")))
    driver.play(plan("Sow"), work("done"), e.Reviewed(False, ("Too shallow", "Too dry")))
    assert "Reviewer: 2 findings, mending" in card(driver.loop).text

    driver.play(e.UserMessage("Use peas."), work("done"))
    prompt = build_prompt(driver.loop, "review", "+ a row of peas", answers_in_text=True)
    assert all(words in prompt for words in ("Grow beans", "Use peas.", "+ a row of peas", "Too shallow"))


def test_an_unverified_ending_names_the_actions_that_were_carried_out():
    asks = work("continue", actions=[{"name": "send_mail"}, {"name": "post"}])
    driver = Driver(new_loop()).play(plan("Write"), asks, e.ActionEnded("Sent."), e.ActionEnded("No.", succeeded=False))
    loop = driver.play(work("done")).loop
    assert evidence(loop) == "This is unverified, as there was no check to run.\nCarried out: send_mail."
