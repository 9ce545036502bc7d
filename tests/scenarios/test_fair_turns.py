import time

from bot.background.scheduler import Scheduler
from tests.support.harness import FRIEND
from tests.support.scripted import plans
from tests.support.waiting import eventually


async def test_the_owner_gets_the_next_slot_and_keeps_it_though_a_guests_schedules_were_waiting_first(bot, agent):
    async def owner_waits_for_a_slot():
        return (await bot.loop()).directory

    until_told = "until [ -e go ]; do sleep 0.05; done; rm go\n"
    agent.plan = lambda turn: (until_told if "busywork" in turn.prompt else "") + plans("Look")
    await bot.restart(max_parallel=2)
    await bot.say("/timezone UTC", user=FRIEND)
    for number in range(5):
        await bot.say(f"/schedule every 10m busywork {number}", user=FRIEND)
    await Scheduler(bot.services, "*").run_due(time.time() + 600)
    await eventually(lambda: len(agent.turns) == 2)
    await bot.send("ralph loop my own task")
    await eventually(owner_waits_for_a_slot)
    (agent.turns[0].directory / "go").touch()
    assert "Task complete" in (await bot.settled()).text
    assert ["my own task" in turn.prompt for turn in agent.turns[:4]] == [False, False, True, True]
