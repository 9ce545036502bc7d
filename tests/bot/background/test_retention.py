import time
from pathlib import Path

import pytest

from bot.background.retention import DAY, tidy
from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, finishes, plans


def in_days(days):
    return time.time() + days * DAY


@pytest.fixture
async def shop(bot, agent, tmp_path):
    (project := tmp_path / "shop").mkdir()
    git(project, "init")
    git(project, "commit", "--allow-empty", "-m", "Begin")
    agent.plan = plans("Dig")
    await bot.restart(projects={"shop": project}, sandbox="none")
    await bot.say("/project shop")
    return project


async def test_an_old_loop_is_cleared_and_the_latest_can_still_be_resumed(bot, agent, shop):
    agent.work = lambda turn: finishes(turn, status="continue")
    await bot.say("ralph loop beans --max-iterations 1")
    await bot.say("ralph loop peas --max-iterations 1")
    (old, latest), store = await bot.loops(), bot.services.store
    assert await tidy(bot.services, in_days(29)) == 0
    assert await tidy(bot.services, in_days(31)) == 1
    assert await tidy(bot.services, in_days(31)) == 0

    assert [path.name for path in bot.root.glob("workspace/history/*")] == [latest.id]
    assert [path.name for path in bot.root.glob("home/loops/*")] == [latest.id]
    assert await store.database.rows("SELECT loop FROM outbox UNION SELECT loop FROM journal") == [(latest.id,)]
    assert git(shop, "show", f"{old.branch}:part1.txt") == "1\n"
    assert old.id[:6] in (await bot.say("/history")).text
    assert "part1.txt" in (await bot.say("/diff")).text
    agent.work = finishes
    assert "Task complete" in (await bot.say("/resume")).text

    await bot.say("/forget")
    assert f"cleared. Its work is on the branch {old.branch}" in (await bot.say("/diff")).text
    assert "Nothing to resume" in (await bot.say("/resume")).text


async def test_nothing_goes_that_is_open_unsent_or_unhandled(bot, agent, shop):
    agent.work = answers(status="ask", summary="Which bed?")
    await bot.say("ralph loop beans")
    await bot.send("ralph loop peas", files={"seeds.txt": "for the queued loop"})
    await bot.say("/dry", user=FRIEND)
    workspaces, store = bot.services.workspaces, bot.services.store
    stray = Path(workspaces.spooled("stray", b"nobody's").path)
    handled, _ = await store.inbox.add("telegram", [("1", "{}"), ("2", "{}")])
    await store.inbox.close([handled.id])

    assert await tidy(bot.services, in_days(400)) == 0
    assert not stray.exists() and [path.read_text() for path in workspaces.spool.iterdir()] == ["for the queued loop"]
    assert await store.database.rows("SELECT key FROM inbox") == [("2",)]
    assert await store.outbox.next_for(OWNER)
    agent.work = finishes
    await bot.say("The north one")
    assert [loop.state for loop in await bot.loops()] == ["done", "done"]

    await bot.restart(keep_days=0)
    assert await tidy(bot.services, in_days(400)) == 0
