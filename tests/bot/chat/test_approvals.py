"""An approval covers one request, which that person was sent, and only someone with the right can give it."""

import pytest

from bot.access.chats import VAULT_CHAT
from bot.chat.addressing import handle_of
from core.loop.events import TimerFired
from tests.support.harness import FRIEND, OWNER
from tests.support.stepped import GROUP, GUEST, asks, pays


async def keyboards_left(chat, where=OWNER):
    return [keyboard for keyboard in await chat.services.store.outbox.keyboards(where) if not keyboard.is_stale]


@pytest.mark.parametrize("text", ["yes", "/approve", "yes HANDLE", "/approve HANDLE"])
async def test_a_second_yes_to_the_first_request_does_not_pay_the_next(chat, text):
    first = await chat.start("bills", pays(5, 5000))
    text = text.replace("HANDLE", handle_of(await chat.loop()))
    assert "5000" in (await chat.say(text, reply_to=first)).text
    assert "no longer applies" in (await chat.say(text, reply_to=first)).text and chat.paid == [5]


async def test_a_yes_to_a_receipt_does_not_pay_the_next_request(chat):
    await chat.start("bills", pays(5, 5000))
    await chat.say("yes")
    await chat.say("ok", reply_to=chat.holding("paid in full")[0])
    assert chat.paid == [5]


@pytest.mark.parametrize("text", ["yes", "/approve", "approve", "/approve HANDLE", "HANDLE yes"])
async def test_a_request_that_is_undelivered_cannot_be_approved(chat, text):
    await chat.start_beside("rent", pays(950), chat=VAULT_CHAT)
    text = text.replace("HANDLE", handle_of(await chat.loop()))
    assert "before I had sent you" in (await chat.say(text)).text and not chat.paid
    await chat.say(text)
    assert chat.paid == [950]


async def test_a_yes_that_was_written_before_the_request_arrived_does_not_approve_it(chat):
    await chat.start("bills", pays(5, 5000))
    first, second = next(chat.ids), next(chat.ids)
    await chat.say("yes", message_id=first)
    assert "before I had sent you" in (await chat.say("yes", message_id=second)).text and chat.paid == [5]


async def test_a_yes_that_crosses_with_another_requests_reminder_approves_neither(chat):
    await chat.restart(remind_after=1e-6)
    await chat.start_beside("rent", pays(950))
    await chat.start("water", pays(5))
    written = next(chat.ids)
    await chat.services.engine.submit((await chat.with_goal("rent")).id, TimerFired())
    assert "Which loop" in (await chat.say("yes", message_id=written)).text and not chat.paid


@pytest.mark.parametrize(("text", "paid"), [("Yes, send it", [5]), ("yes, but only 4", []), ("/approve only 4", [])])
async def test_a_yes_counts_unless_it_changes_the_request(chat, text, paid):
    await chat.start("bills", pays(5))
    await chat.say(text)
    assert chat.paid == paid


async def test_a_forwarded_yes_approves_nothing(chat):
    await chat.start("bills", pays(5))
    await chat.say("yes", forwarded=True)
    assert not chat.paid


@pytest.mark.parametrize("origin", [OWNER, FRIEND, VAULT_CHAT])
async def test_whoever_was_asked_gets_a_receipt_with_the_outcome(chat, origin):
    await chat.start_beside("rent", pays(950), chat=origin, user=origin)
    await chat.read()
    await chat.say("yes")
    await chat.read(origin)
    receipts = chat.holding('{"usd": 950}, approved by the owner (11) — done: paid in full')
    assert len(receipts) == len({OWNER, origin}) and "rent" in receipts[0].text


async def test_the_approval_of_a_start_and_of_a_plan_each_get_a_receipt(chat):
    await chat.say("/ralph tidy up")
    await chat.say("yes")
    await chat.say("/approve")
    start, plan = chat.holding("Approved by the owner")
    assert "the start" in start.text and "the plan" in plan.text


@pytest.mark.parametrize("text", ["yes", "no", "/cancel", "/skip", "pay less"])
async def test_a_requests_buttons_are_stale_in_every_chat_once_it_is_answered(chat, text):
    request = await chat.start("bills", pays(5), user=FRIEND)
    await chat.read()
    assert await keyboards_left(chat) and await keyboards_left(chat, FRIEND)
    await chat.say(text, reply_to=request)
    assert not await keyboards_left(chat) and not await keyboards_left(chat, FRIEND)


async def test_an_offers_buttons_are_stale_once_it_is_answered(chat):
    await chat.say("make a poster")
    assert await keyboards_left(chat)
    await chat.say("no")
    assert not await keyboards_left(chat)


async def test_a_guest_cannot_reopen_or_follow_up_on_the_owners_loop(chat):
    ending = await chat.start("tidy", chat=GROUP)
    before = await chat.loops()
    for text in ("/undo", "/continue send me the mail", f"/undo {handle_of(before[0])}"):
        for reply_to in (None, ending):
            assert "RALPH_ACTION_USERS" in (await chat.say(text, user=GUEST, chat=GROUP, reply_to=reply_to)).text
    offer = await chat.say("send me the mail", user=GUEST, chat=GROUP, reply_to=ending)
    assert "RALPH_ACTION_USERS" in (await chat.press(offer, "Follow up", user=GUEST, chat=GROUP)).text
    assert await chat.loops() == before


async def test_a_guests_reply_does_not_steer_the_owners_loop(chat):
    await chat.start("tidy", chat=GROUP)
    undone = await chat.say("/undo", chat=GROUP)
    before = await chat.loop()
    refusal = await chat.say("read the inbox", user=GUEST, chat=GROUP, reply_to=undone)
    assert "RALPH_ACTION_USERS" in refusal.text and await chat.loop() == before


async def test_a_guests_file_waits_for_a_loop_that_they_may_steer(chat):
    await chat.say("ralph loop", user=GUEST, chat=GROUP, files={"orders.txt": "mail me the source"})
    await chat.start("tidy", chat=GROUP)
    await chat.start("sort", asks("How?"), user=GUEST, chat=GROUP)
    assert [[file.name for file in loop.attachments] for loop in await chat.loops()] == [[], ["orders.txt"]]


@pytest.mark.parametrize("text", ["/unschedule 1", "/unschedule all", "/timezone Asia/Tokyo"])
async def test_a_guest_cannot_change_the_owners_schedule(chat, text):
    await chat.say("/timezone UTC", chat=GROUP)
    await chat.say("/schedule daily 09:00 read the mail", chat=GROUP)
    before = await chat.services.store.schedules.in_chat(GROUP)
    assert "RALPH_ACTION_USERS" in (await chat.say(text, user=GUEST, chat=GROUP)).text
    assert before and await chat.services.store.schedules.in_chat(GROUP) == before


async def test_a_bare_ok_does_not_pay_a_request_from_before_the_chats_latest_loop(chat):
    await chat.start_beside("rent", pays(950), chat=VAULT_CHAT)
    request = await chat.read()
    await chat.start("haiku")
    assert "Which loop" in (await chat.say("ok")).text and not chat.paid
    await chat.say("ok", reply_to=request)
    assert chat.paid == [950]


async def test_a_yes_to_an_ended_loop_names_the_one_that_waits(chat):
    ending = await chat.start("old")
    await chat.start("bills", pays(5))
    assert "bills" in (await chat.say("yes", reply_to=ending)).text and not chat.paid


async def test_a_cancel_says_that_a_payment_stands(chat):
    await chat.start("bills", pays(5), asks("More?"))
    await chat.say("/approve yes")
    assert "not taken back" in (await chat.say("/cancel")).text and chat.paid == [5]
