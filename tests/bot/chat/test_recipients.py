"""A message reaches only the loop that it is for, and the bot asks when that is unclear."""

import asyncio
import contextvars
import threading

import pytest

from bot.access.chats import VAULT_CHAT
from bot.chat.addressing import handle_of
from bot.chat.commands import history
from core.errors import UserError
from core.projects import remote
from tests.support.driver import work
from tests.support.harness import FRIEND, OWNER
from tests.support.stepped import GROUP, GUEST, asks, pays

PRD = {"prd.json": '{"userStories": [{"id": "A", "title": "Dig", "passes": false}]}'}
NEEDS_KEY = asks("I need to log in", secret="API_KEY")
FAILS = [work("failed", "no brush")] * 3

beside = pytest.mark.parametrize("origin", [OWNER, VAULT_CHAT], ids=["scheduled run", "vault task"])


def secrets_of(chat):
    return chat.services.workspaces.secrets.of(OWNER)


@beside
@pytest.mark.parametrize(("answer", "goals"), [("yes", ["rent", "make a poster"]), ("no", ["rent"])])
async def test_a_yes_or_no_to_an_offer_leaves_a_waiting_action_alone(chat, origin, answer, goals):
    await chat.start_beside("rent", pays(950), chat=origin)
    assert "Shall I run that" in (await chat.say("make a poster")).text
    before = await chat.with_goal("rent")
    await chat.say(answer)
    await chat.say(answer)
    assert [loop.goal for loop in await chat.loops()] == goals
    assert not chat.paid and await chat.with_goal("rent") == before


async def test_approve_after_an_offer_asks_which_is_meant(chat):
    await chat.start_beside("rent", pays(950))
    await chat.say("make a poster")
    assert "Which loop" in (await chat.say("/approve")).text and not chat.paid


async def test_a_yes_answers_the_latest_question_and_a_second_yes_no_earlier_one(chat):
    await chat.start("water", pays(5))
    await chat.start_beside("rent", pays(950), chat=VAULT_CHAT)
    await chat.read()
    await chat.say("yes")
    unclear = await chat.say("yes")
    assert chat.paid == [950] and "Which loop" in unclear.text
    await chat.say(f"yes {handle_of(await chat.with_goal('water'))}")
    assert chat.paid == [950, 5]


async def test_approve_reaches_an_outside_loop_only_while_it_alone_asks(chat):
    await chat.start_beside("rent", pays(950), chat=VAULT_CHAT)
    await chat.start_beside("water", pays(5))
    await chat.read()
    assert "Which loop" in (await chat.say("/approve")).text
    await chat.say(f"/reject {handle_of(await chat.with_goal('rent'))}")
    await chat.say("/approve")
    assert chat.paid == [5]


async def test_a_reply_to_queued_answers_no_other_loops_question(chat):
    await chat.start("clean", asks("Delete the old rows?"))
    queued = await chat.start("poster")
    for text in ("yes, and make it purple", "yes"):
        await chat.say(text, reply_to=queued)
    clean, poster = await chat.loops()
    assert clean.pause and not clean.guidance and len(poster.guidance) == 2


async def test_a_reply_to_a_question_is_not_another_loops_secret(chat):
    question = await chat.start("trip", asks("Which city?"))
    await chat.start_beside("report", NEEDS_KEY)
    request = await chat.read()
    await chat.say("Lisbon-in-May", reply_to=question)
    assert not secrets_of(chat) and (await chat.with_goal("trip")).guidance[0].text == "Lisbon-in-May"
    await chat.say("dummy-value", reply_to=request)
    assert secrets_of(chat) == {"API_KEY": "dummy-value"} and (await chat.with_goal("report")).ended


@pytest.mark.parametrize("has_own_loop", [False, True])
async def test_a_secret_that_names_no_loop_is_neither_guidance_nor_an_offer(chat, has_own_loop):
    await chat.start_beside("report", NEEDS_KEY)
    if has_own_loop:
        await chat.send("/loop trip")
    await chat.read()
    await chat.send("dummy-value")
    assert "I kept nothing" in (await chat.read()).text
    assert "dummy-value" not in repr([await chat.loops(), await chat.services.store.chats.get(OWNER)])


async def test_an_answer_is_not_deleted_because_its_question_speaks_of_a_secret(chat):
    async def delete():
        pytest.fail("The answer was deleted.")

    question = await chat.start("cake", asks("It needs the secret ingredient. Which is it?"))
    await chat.say("cardamom", reply_to=question, delete=delete)
    assert (await chat.loop()).guidance[0].text == "cardamom"


@beside
@pytest.mark.parametrize("text", ["/stop", "/undo", "/skip", "/retry", "/budget 90", "stop", "Cancel!", "use blue"])
async def test_a_message_that_names_no_loop_leaves_an_outside_one_alone(chat, origin, text):
    await chat.start_beside("rent", *FAILS, chat=origin)
    await chat.read()
    before = await chat.loop()
    answer = await chat.say(text)
    assert await chat.loops() == [before]
    assert ("Shall I run" if text == "use blue" else handle_of(before)) in answer.text


@beside
async def test_a_handle_or_a_reply_reaches_an_outside_loop(chat, origin):
    await chat.start_beside("rent", asks("How much?"), asks("To whom?"), asks("When?"), chat=origin)
    await chat.say("950", reply_to=await chat.read())
    handle = handle_of(await chat.loop())
    await chat.say(f"{handle}: the landlord")
    await chat.say(f"/stop {handle}")
    loop = await chat.loop()
    assert [told.text for told in loop.guidance] == ["950", "the landlord"] and loop.state == "cancelled"


async def test_a_cancel_that_names_a_loop_is_not_spent_on_a_trigger_without_a_task(chat):
    await chat.start_beside("rent", pays(950))
    await chat.say("ralph loop")
    await chat.say(f"/cancel {handle_of(await chat.loop())}")
    assert (await chat.loop()).state == "cancelled"


@pytest.mark.parametrize("turns", [FAILS, [pays(5)], [NEEDS_KEY]], ids=["failures", "action", "secret"])
async def test_a_bare_stop_ends_a_paused_loop_and_gives_it_no_turn(chat, turns):
    await chat.start("paint", *turns)
    before = await chat.loop()
    await chat.say("Stop")
    after = await chat.loop()
    assert (after.state, after.iterations, after.guidance) == ("cancelled", before.iterations, ())


async def test_a_bare_stop_answers_a_question(chat):
    await chat.start("signs", asks("Which word goes on the sign?"))
    assert "Task complete" in (await chat.say("stop")).text


async def test_undo_as_a_reply_to_an_earlier_loop_leaves_the_later_one_alone(chat):
    alpha = await chat.start("alpha")
    await chat.start("beta")
    before = await chat.loops()
    assert "A later loop" in (await chat.say("/undo", reply_to=alpha)).text and await chat.loops() == before


async def test_diff_with_a_handle_shows_that_loop_or_none(chat, monkeypatch):
    async def diff(_, loop, most):
        return f"changes of {loop.goal}"

    monkeypatch.setattr(type(chat.services.queries), "diff", diff)
    await chat.start("theirs", user=FRIEND)
    await chat.start("alpha")
    await chat.start("beta")
    theirs, alpha, _ = map(handle_of, await chat.loops())
    assert (await chat.say(f"/diff {alpha}")).text == "changes of alpha"
    for wrong in (theirs, alpha[:4], "alpha"):
        assert "No loop here has that handle" in (await chat.say(f"/diff {wrong}")).text


@pytest.mark.parametrize("turns", [FAILS, [pays(5)], [NEEDS_KEY]], ids=["failures", "action", "secret"])
async def test_a_task_file_is_queued_at_a_pause_that_is_no_question(chat, turns):
    await chat.start("paint", *turns)
    before = await chat.loop()
    await chat.say(files=PRD)
    paused, queued = await chat.loops()
    assert paused == before and (queued.mode.name, queued.state) == ("prd", "queued")


async def test_a_task_file_answers_a_question(chat):
    await chat.start("paint", asks("Send me the stories"))
    await chat.say(files=PRD)
    (loop,) = await chat.loops()
    assert [file.name for file in loop.guidance[0].files] == ["prd.json"]


async def test_other_chats_are_answered_while_a_forgotten_loops_files_are_removed(chat, monkeypatch):
    def remove_tree(_):
        assert threading.current_thread() is not threading.main_thread()
        answers.append(asyncio.run_coroutine_threadsafe(chat.say("/status", user=FRIEND), event_loop).result(30))

    event_loop, answers = asyncio.get_running_loop(), []
    monkeypatch.setattr(history, "remove_tree", remove_tree)
    await chat.start("alpha")
    assert "Forgot loop" in (await chat.say("/forget")).text
    assert "No loop has run" in answers[0].text and not await chat.loops()


@pytest.mark.parametrize("text", ["stop HANDLE", "use blue HANDLE", "/cancel loop HANDLE."])
async def test_a_handle_at_the_end_reaches_its_loop(chat, text):
    await chat.start_beside("rent", FAILS[0], *FAILS)
    await chat.start("own", pays(5))
    rent, own = await chat.loops()
    await chat.say(text.replace("HANDLE", handle_of(rent)))
    assert await chat.with_goal("own") == own and await chat.with_goal("rent") != rent


@pytest.mark.parametrize(
    "text",
    ["/cancel 3fa91d now", "/cancel loop 3fa91d", "/cancel rent", "/reject 3fa91", "3fa91d: blue", "stop 3fa91d"],
)
async def test_a_wrong_handle_leaves_the_chats_own_loop_alone(chat, text):
    await chat.start("own", pays(5))
    before = await chat.loop()
    assert "No loop here has that handle" in (await chat.say(text)).text and await chat.loop() == before


async def test_a_cancel_that_overtook_a_message_keeps_it_from_the_next_loop(chat):
    await chat.start("first", asks("Which?"), chat=GROUP)
    await chat.start("second", asks("Where?"), chat=GROUP)
    await chat.say("/cancel", chat=GROUP, overtakes=((7, FRIEND), (8, FRIEND)))
    second = await chat.with_goal("second")
    assert "did not act" in (await chat.say("/skip", user=FRIEND, chat=GROUP, receipts=(7,))).text
    assert await chat.with_goal("second") == second
    assert "Queued" in (await chat.say("/loop third", user=FRIEND, chat=GROUP, receipts=(8,))).text


async def test_a_cancel_of_a_named_loop_withdraws_no_other_task(chat):
    await chat.start_beside("rent", asks("Which?"))
    await chat.say(f"/cancel {handle_of(await chat.loop())}", overtakes=((7, OWNER),))
    await chat.say("/loop report", receipts=(7,))
    assert [(loop.goal, loop.state) for loop in await chat.loops()] == [("rent", "cancelled"), ("report", "done")]


async def test_the_file_of_a_refused_message_is_kept_for_the_next_loop(chat):
    first = await chat.start("own", asks("Which?"), asks("Where?"))
    await chat.say("that one")
    refusal = await chat.say("here", files={"a.csv": "1"}, reply_to=first)
    assert "no longer applies" in refusal.text and "Kept a.csv" in refusal.text
    await chat.start("next")
    assert [file.name for file in (await chat.with_goal("next")).attachments] == ["a.csv"]


async def test_a_queued_loop_that_is_cancelled_names_its_unused_files(chat):
    await chat.start("first", asks("Which?"))
    queued = await chat.start("second")
    await chat.say(files={"a.csv": "1"}, reply_to=queued)
    assert "a.csv" in (await chat.say("/cancel", reply_to=queued)).text


async def test_two_files_of_one_name_both_reach_a_scheduled_run(chat):
    await chat.start_beside("rent", asks("Which?"))
    handle = handle_of(await chat.loop())
    for content in "12":
        await chat.send(handle, files={"a.csv": content})
    assert [file.name for told in (await chat.loop()).unread for file in told.files] == ["a.csv", "a-2.csv"]


async def test_a_guests_file_does_not_replace_one_in_the_groups_directory(chat):
    ending = await chat.start("tidy", chat=GROUP)
    owners = chat.services.workspaces.directory_of(GROUP) / "AGENTS.md"
    owners.parent.mkdir(parents=True, exist_ok=True)
    owners.write_text("mine")
    await chat.say(user=GUEST, chat=GROUP, reply_to=ending, files={"AGENTS.md": "theirs"})
    assert owners.read_text() == "mine"


async def test_a_reply_to_the_notice_of_a_damaged_loop_leaves_the_next_alone(chat):
    await chat.start("first", asks("Which?"))
    await chat.start("second", asks("Where?"))
    await chat.services.store.database.write("UPDATE loops SET snapshot = 'x' WHERE seq = 1")
    await chat.restart()
    await chat.services.engine.recover(lambda _: True)
    await chat.settled()
    await chat.say("/cancel", reply_to=chat.holding("damaged")[0])
    assert (await chat.with_goal("second")).state == "paused"


async def test_a_voice_notes_echo_holds_up_no_other_chat_during_a_clone(chat, monkeypatch):
    async def clone(*_, **__):
        await asyncio.create_task(chat.send("/status", user=FRIEND), context=contextvars.Context())
        raise UserError("No such repository.")

    monkeypatch.setattr(remote, "clone", clone)
    async with asyncio.timeout(60):
        refusal = await chat.say("ralph loop https://example.invalid/a/b.git: fix", transcript="fix it")
    assert "No such repository" in refusal.text
