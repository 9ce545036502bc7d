"""A record that cannot be read is set aside, and everything else goes on."""

import sqlite3
import time
from contextlib import closing

import pytest

from bot.background.retention import DAY, tidy
from bot.background.scheduler import Scheduler
from tests.support.harness import FRIEND, OWNER
from tests.support.scripted import answers, finishes, plans
from tests.support.waiting import eventually

CUT = "substr(snapshot, 1, 200)"


@pytest.fixture(autouse=True)
def one_step(agent):
    agent.plan = plans("Dig")


def sql(root, statement):
    with closing(sqlite3.connect(root / "home/ralph.db", timeout=30)) as database, database:
        return database.execute(statement).fetchall()


def damage_first_loop(root, how=CUT):
    """Its id and its snapshot, as they then are."""
    return sql(root, f"UPDATE loops SET snapshot = {how} WHERE seq = 1 RETURNING id, hex(snapshot)")[0]


async def test_the_bot_starts_the_queue_goes_on_and_the_chat_is_told_once(bot, agent):
    agent.work = "echo half > draft.txt; sleep 60"
    await bot.send("ralph loop beans", user=FRIEND)
    await bot.send("ralph loop peas", user=FRIEND)
    await eventually(lambda: agent.steps and (agent.turns[-1].directory / "draft.txt").exists())
    await bot.stop()
    loop_id, snapshot = damage_first_loop(bot.root)
    agent.work = finishes
    for _ in range(2):
        await bot.restart()
        await bot.settled(FRIEND)
    assert [(loop.goal, loop.state) for loop in await bot.loops()] == [("peas", "done")]
    (told,) = bot.holding("damaged")
    assert loop_id in told.text and agent.turns[-1].read("draft.txt") == "half\n"
    await tidy(bot.services, time.time() + 400 * DAY)
    assert sql(bot.root, "SELECT hex(snapshot) FROM loops WHERE seq = 1") == [(snapshot,)]


@pytest.mark.parametrize("how", [CUT, "'{}'", "CAST(x'fffe00' AS TEXT)"])
async def test_a_listing_that_meets_the_damage_leaves_that_loop_out(bot, how):
    async def is_told():
        await bot.read()
        return bot.holding("damaged")

    await bot.say("/ralph beans")
    await bot.say("/cancel")
    await bot.say("/ralph peas")
    loop_id, _ = damage_first_loop(bot.root, how)
    await bot.say("/history")
    await eventually(is_told)
    assert "peas" in bot.holding("erases that loop")[0].text
    assert "peas" in (await bot.say("/status")).text
    await bot.say(f"/forget {loop_id}")
    assert len(bot.holding("damaged")) == 1 and len(sql(bot.root, "SELECT 1 FROM loops")) == 2


def test_the_command_line_lists_the_others_and_runs_on(cli, agent):
    agent.work = answers(status="ask", summary="Where?")
    cli("run", "beans", exits=3)
    cli("run", "peas", exits=3)
    loop_id, _ = damage_first_loop(cli.root)
    listing = cli("status")
    assert "queued" in listing.stdout.lower() and loop_id not in listing.stdout and loop_id in listing.stderr
    agent.work = finishes
    resumed = cli("resume").stdout
    assert "damaged" in resumed and "Task complete" in resumed
    assert cli("status", "--json").stderr.count(loop_id) == 1


async def test_a_damaged_schedule_holds_up_no_other(bot):
    for user in (FRIEND, OWNER):
        await bot.say("/timezone UTC", user=user)
        await bot.say("/schedule every 10m weed", user=user)
    sql(bot.root, f"UPDATE schedules SET record = substr(record, 1, 20) WHERE chat = '{FRIEND}'")
    await Scheduler(bot.services, "*").run_due(time.time() + 600)
    assert len(await bot.loops()) == 1
