import asyncio
import threading

import pytest

from bot.background.scheduler import Reminders
from tests.support.harness import OWNER
from tests.support.scripted import answers, fails, finishes, plans
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_hosts

QUESTION = answers(status="ask", summary="How deep?")


async def test_a_pause_gets_one_reminder_even_across_a_restart_and_its_buttons_work(bot, agent):
    agent.plan, agent.work = plans("Dig"), answers(status="ask", summary="How deep?", choices=["A spade", "Two"])
    await bot.restart(remind_after=0.3)
    await bot.say("ralph loop dig a bed")
    await bot.restart()
    reminders = Reminders(bot.services, "*")
    alarm = asyncio.create_task(reminders.run())
    reminder = await eventually(bot.read)
    alarm.cancel()
    assert "still waits" in reminder.text and "How deep?" in reminder.text
    assert await reminders.run_due() is None and not await bot.read(OWNER)
    agent.work = finishes
    assert "Task complete" in (await bot.press(reminder, "Two")).text


async def test_status_and_log_say_why_it_is_paused_and_a_follow_up_knows_the_last_task(bot, agent):
    agent.plan, agent.work = plans("Dig"), fails("the spade broke")
    await bot.say("ralph loop dig a bed")
    assert "the spade broke" in (await bot.say("/status")).text
    agent.work = finishes
    await bot.say("take the fork")
    log = (await bot.say("/log")).text
    assert log.index("failed: the spade broke") < log.index("you said: take the fork") < log.index("done: Did it")
    await bot.press(await bot.say("make it wider"), "Follow up")
    first, second = agent.of("plan")
    assert "dig a bed" in second.prompt and "make it wider" in second.prompt and second.directory == first.directory


async def test_cancelling_a_queued_loop_by_a_reply_leaves_the_other_in_hand(bot, agent):
    agent.plan, agent.work = plans("Dig"), QUESTION
    await bot.say("ralph loop dig a bed")
    queued = await bot.say("ralph loop paint the shed")
    assert "cancelled: paint the shed" in (await bot.say("/cancel", reply_to=queued)).text
    agent.work = finishes
    await bot.say("a spade")
    await bot.press(queued, "Cancel")
    assert [file.name for file in (await bot.say("/files")).files] == ["part1.txt"]
    await bot.say("/skip")
    assert "skipped" not in (await bot.say("/log")).text


async def test_pause_and_resume_say_what_is_true_when_sent_twice(bot, agent):
    released = threading.Event()
    agent.plan = lambda _: released.wait(90) and plans("Dig")
    await bot.send("ralph loop dig")
    await eventually(lambda: agent.of("plan"))
    for text in ("/pause", "/pause", "/resume", "/pause"):
        await bot.send(text)
    released.set()
    assert "Ralph Loop paused" in (await bot.settled()).text
    assert [said.text.split()[0] for said in bot.heard[:4]] == ["Pausing", "Pausing", "It", "Pausing"]
    assert "paused already" in (await bot.say("/pause")).text


async def test_a_group_follows_up_by_a_reply_and_an_offer_that_was_taken_in_words_is_spent(bot, agent):
    agent.plan = plans("Dig")
    offer = await bot.say("dig a bed")
    ending = await bot.say("Run it in Ralph loop")
    assert "no longer applies" in (await bot.press(offer, "Run it")).text
    assert "Follow up" in (await bot.say("wider", reply_to=ending, private=False)).buttons[1].label
    assert "as a reply" in (await bot.say("/loop", private=False)).text


async def test_a_long_error_comes_after_the_advice_so_that_the_part_which_rings_holds_it(bot, agent):
    agent.plan, agent.work = plans("Dig"), fails("stone " * 900)
    pause = (await bot.say("ralph loop dig")).text
    assert pause.index("Please advise") < 1000 < pause.rindex("stone stone")
