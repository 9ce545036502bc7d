"""A command that comes at an awkward moment is carried out or refused, and the ending stays true."""

import json

import pytest

from bot.chat.context import Incoming, handling
from tests.support.gate_projects import write_files
from tests.support.harness import OWNER, git
from tests.support.scripted import answers, finishes, plans
from tests.support.waiting import eventually

QUESTION = answers(status="ask", summary="Which seeds?")
STORIES = [
    {"id": "A", "title": "Dig", "passes": False},
    {"id": "B", "title": "Sow", "dependsOn": ["A"], "passes": False},
    {"id": "C", "title": "Reap", "dependsOn": ["B"], "passes": False},
    {"id": "D", "title": "Paint", "passes": False},
]
PRD = {"prd.json": json.dumps({"userStories": STORIES})}


@pytest.fixture
def shop(tmp_path):
    write_files(path := tmp_path / "shop", {"till.txt": "1\n"})
    git(path, "init", "-qb", "main")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "Open the shop")
    return path


async def pause_at_step_two(bot, agent):
    agent.plan = plans("Dig", "Sow")
    agent.work = lambda turn: QUESTION if turn.step == 2 else finishes(turn)
    await bot.say("ralph loop garden")


async def test_a_skip_during_the_setup_is_refused_with_the_reason(bot, shop, tmp_path):
    await bot.restart(projects=f"shop={shop}", variables={"RALPH_SETUP_SHOP": "touch begun; sleep 60"})
    await bot.say("/project shop")
    await bot.send(files=PRD)
    await eventually(lambda: list(tmp_path.glob("workspace/checkouts/*/begun")))
    await bot.send("/skip")
    assert "still getting ready" in (await bot.read()).text
    assert {step.status for step in (await bot.loop()).steps} == {"open"}


async def test_a_cancel_straight_after_an_undo_takes_back_the_files_too(bot, agent):
    await pause_at_step_two(bot, agent)
    # The halt keeps the revert from running before the cancel comes.
    for text in ("/stop all", "/undo"):
        await bot.send(text)
    ending = await bot.say("/cancel")
    assert "0 of 2 steps done" in ending.text and "part1.txt" not in ending.text
    assert not (agent.turns[-1].directory / "part1.txt").exists()


async def test_a_cancel_with_the_project_away_does_not_say_that_nothing_changed(bot, agent, shop, tmp_path):
    await bot.restart(projects=f"shop={shop}")
    await bot.say("/project shop")
    await pause_at_step_two(bot, agent)
    shop.rename(tmp_path / "away")
    ending = await bot.say("/cancel")
    assert "could not save or list its changes" in ending.text and "No file" not in ending.text


async def test_a_skipped_story_holds_back_those_that_depend_on_it(bot, agent):
    agent.work = lambda turn: QUESTION if turn.step == 1 else finishes(turn)
    await bot.say("ralph: --critic none --no-deslop", files=PRD)
    ending = await bot.say("/skip")
    assert agent.steps == [1, 4]
    assert "Skipped: Dig\nHeld back, for depending on a skipped story: Sow; Reap" in ending.text
    stories = json.loads(agent.turns[-1].read("prd.json"))["userStories"]
    assert [story["id"] for story in stories if story["passes"]] == ["D"]
    await bot.say("/undo")
    await bot.say("/undo")
    assert {step.status for step in (await bot.loop()).steps} == {"open"}


async def test_drop_takes_several_numbers_and_says_that_the_loop_goes_on(bot, agent):
    agent.plan = plans("Dig", checks=["test -e a", "test -e part1.txt", "test -e c"])
    await bot.say("ralph loop garden")
    assert "Nothing was changed" in (await bot.say("/drop 1 4")).text
    ending = await bot.say("/drop 3, 1 and 3")
    assert bot.holding("Dropped test -e c, test -e a. The loop goes on") and "Task complete" in ending.text
    assert [check.command for check in (await bot.loop()).checks] == ["test -e part1.txt"]


async def test_drop_says_when_the_loop_stays_paused(bot, agent):
    agent.plan, agent.work = plans("Dig", checks=["test -e a"]), QUESTION
    await bot.say("ralph loop garden")
    assert "still paused" in (await bot.say("/drop 1")).text
    assert (await bot.loop()).state == "paused"


async def test_a_message_that_a_cancel_overtook_starts_nothing_and_keeps_its_file(bot, agent):
    await pause_at_step_two(bot, agent)
    await bot.say("/cancel", overtakes=((6, OWNER), (7, OWNER)))
    assert "did not act on “/undo”" in (await bot.say("/undo", receipts=(6,))).text
    refusal = await bot.say("ralph loop weed", files={"beds.csv": "1,2"}, receipts=(7,))
    assert "did not act on “ralph loop weed”" in refusal.text and "Kept beds.csv" in refusal.text
    assert [loop.state for loop in await bot.loops()] == ["cancelled"]
    await bot.say("ralph loop water")
    assert agent.turns[-1].read("beds.csv") == "1,2"


async def test_a_slow_message_does_not_bring_back_a_trigger_that_was_cancelled_meanwhile(bot):
    await bot.say("Start Ralph Loop on")
    async with handling(bot.services, Incoming(OWNER, OWNER, "/project add")) as slow:
        assert (await bot.say("/cancel")).text == "Nothing was started."
        slow.record.project = "shop"
    record = await bot.services.store.chats.get(OWNER)
    assert record.project == "shop" and not record.unfinished
