"""A question's buttons stay while it is open, and a reply is known by the question that it quotes."""

from dataclasses import replace

from bot.chat.context import UNKNOWN_LOOP
from core.loop.events import Resumed
from core.loop.state import Pause
from core.messages import Button
from storage.sqlite.loops import Loops
from tests.support.driver import new_loop
from tests.support.telegram import GROUP, HANG, OWNER

PAUSED = new_loop(state="paused", pause=Pause("action"), pause_number=1)


async def ask(rig, text, number=1, chat=OWNER):
    question = f"{PAUSED.id}.{number}"
    buttons = (Button("Approve", "/approve", question),)
    await rig.post(text, chat, role="pause", loop=PAUSED.id, question=question, buttons=buttons)


async def test_buttons_go_in_every_chat_once_the_loop_has_moved_on_and_not_before(rig, telegram):
    await Loops(rig.database).add(PAUSED)
    await rig.start()
    await ask(rig, "Pay 5?")
    await ask(rig, "Pay 5?", chat=GROUP)
    private, in_group = await rig.sees("Pay 5?"), await rig.sees("Pay 5?", GROUP)
    press = telegram.press(in_group, "Approve")
    await rig.until(lambda: press in telegram.answered)
    for text in ("That press was refused", "It is still open"):
        await rig.post(text, GROUP)
        await rig.sees(text, GROUP)
    assert private.buttons and in_group.buttons
    await Loops(rig.database).save(replace(PAUSED, pause_number=2), Resumed(), 0)
    rig.service.refresh_card(PAUSED.id)
    await rig.until(lambda: not private.buttons and not in_group.buttons)


async def test_buttons_go_after_a_restart_if_the_question_was_answered_meanwhile(rig, telegram):
    await Loops(rig.database).add(PAUSED)
    await rig.start()
    await ask(rig, "Pay 5?")
    await rig.post("Next")
    await rig.sees("Next")
    await rig.stop()
    await Loops(rig.database).save(replace(PAUSED, state="running", pause=None), Resumed(), 0)
    await rig.start()
    await rig.until(lambda: not telegram.sent[0].buttons)


async def test_a_reply_to_the_first_part_of_a_request_does_not_show_that_all_of_it_arrived(rig, telegram):
    await rig.start()
    await ask(rig, "a" * 4096 + "the end")
    await rig.post("Next")
    await rig.sees("Next")
    for text, part in zip(("first", "last"), telegram.sent, strict=False):
        telegram.say(text, reply_to=part)
    await rig.hears("last")
    assert [(one.quote.question, one.quote.has_buttons) for one in rig.heard] == [("id.1", False), ("id.1", True)]


async def test_a_reply_to_a_message_that_is_no_longer_on_record_is_for_no_other_loop(rig, telegram):
    await rig.start()
    await ask(rig, "Pay 5?")
    await rig.post("Next")
    await rig.sees("Next")
    await rig.database.write("DELETE FROM outbox WHERE role = 'pause'")
    telegram.fail("sendMessage", HANG)
    await ask(rig, "Pay 5000?", 2)
    telegram.say("yes", reply_to=telegram.sent[0])
    await rig.hears("yes")
    assert (rig.heard[0].quote.loop, rig.heard[0].quote.question) == (UNKNOWN_LOOP, "")
