"""A user who is no longer in gets no further turn, and keeps what they have."""

import time

from bot.background.scheduler import DORMANT_SECONDS, Scheduler
from tests.support.harness import FRIEND, OWNER
from tests.support.scripted import answers, finishes, plans
from tests.support.waiting import eventually

ONLY_THE_OWNER = (int(OWNER),)
GROUP = "-5"


async def test_a_restart_without_a_user_cancels_their_running_queued_and_paused_loops(bot, agent):
    agent.plan = plans("Dig")
    agent.work = answers(status="ask", summary="Which bed?")
    await bot.say("ralph loop sow the beans", user=FRIEND)
    agent.work = "echo half > draft.txt; sleep 60"
    for user in (FRIEND, FRIEND, OWNER):
        await bot.send("ralph loop dig", user=user, chat=GROUP, private=False)
    await eventually(lambda: len(agent.steps) == 2 and (agent.turns[-1].directory / "draft.txt").exists())
    await bot.stop()
    agent.turns.clear()
    agent.work = finishes
    await bot.restart(allowed_users=ONLY_THE_OWNER)
    await bot.settled(FRIEND)
    await bot.settled(GROUP)
    assert [loop.state for loop in await bot.loops()] == ["cancelled", "cancelled", "cancelled", "done"]
    assert [turn.kind for turn in agent.turns] == ["plan", "work"] and agent.turns[0].read("draft.txt") == "half\n"


async def test_a_message_that_was_under_way_when_its_sender_went_starts_no_turn(bot, agent):
    await bot.restart(allowed_users=ONLY_THE_OWNER)
    await bot.say("ralph loop dig", user=FRIEND)
    assert (await bot.loop()).state == "cancelled" and not agent.turns


async def test_a_schedule_starts_nothing_while_its_user_is_out_and_goes_on_when_they_are_back(bot, agent):
    await bot.say("/timezone UTC", user=FRIEND)
    await bot.say("/schedule every 10m weed", user=FRIEND)
    await bot.restart(allowed_users=ONLY_THE_OWNER)
    now = time.time() + 600
    assert await Scheduler(bot.services, "*").run_due(now) > now + DORMANT_SECONDS
    assert not await bot.loops() and not await bot.read(FRIEND)
    await bot.restart(allowed_users=(*ONLY_THE_OWNER, int(FRIEND)))
    scheduler = Scheduler(bot.services, "*")
    assert await scheduler.run_due(now) == now + 600
    await scheduler.run_due(now + 600)
    assert (await bot.loop()).goal == "weed"
