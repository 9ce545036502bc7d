"""What `make chaos` does to the real process, in a cheap form."""

import asyncio
import shutil

import pytest

from bot.background.health import announce_shortages
from bot.chat.commands import schedules
from core.engine import disk_space
from tests.support.harness import OWNER, git
from tests.support.scripted import answers, finishes, plans


@pytest.fixture(autouse=True)
def two_steps(agent):
    agent.plan = plans("Dig", "Sow")


def once_at_step_two(agent, mishap):
    agent.work = lambda turn: (agent.steps == [1, 2] and mishap(turn)) or finishes(turn)


@pytest.mark.parametrize("made_again", [False, True])
async def test_a_directory_deleted_during_a_turn_comes_back(bot, agent, made_again):
    def delete(turn):
        shutil.rmtree(turn.directory)
        if made_again:
            turn.directory.mkdir()
        return answers(status="done", summary="Written into the void")

    once_at_step_two(agent, delete)
    assert "Task complete" in (await bot.say("ralph loop garden")).text
    assert agent.steps == [1, 2, 2] and "was deleted" in agent.turns[-1].prompt
    assert agent.turns[-1].read("part1.txt")
    assert not git(agent.turns[-1].directory, "log", "--diff-filter=D", "--oneline")


async def test_a_loop_whose_history_went_too_says_so_until_it_is_back(bot, agent, tmp_path):
    once_at_step_two(agent, lambda _: answers(status="ask", summary="Which seeds?"))
    await bot.say("ralph loop garden")
    (tmp_path / "workspace").rename(tmp_path / "backup")
    assert "are gone" in (await bot.say("Peas")).text
    assert "are gone" in (await bot.say("/retry")).text
    shutil.rmtree(tmp_path / "workspace")
    shutil.copytree(tmp_path / "backup/history", tmp_path / "workspace/history")
    assert "Task complete" in (await bot.say("/retry")).text
    assert agent.turns[-1].read("part1.txt")


async def test_a_full_disk_is_no_failure_and_work_goes_on_by_itself(bot, agent, monkeypatch):
    monkeypatch.setattr(disk_space, "POLL_INTERVAL", 0.01)
    await bot.restart()
    disk, told = bot.services.workspaces.disk_space, asyncio.Queue()

    def fill(_):
        disk.least_bytes = float("inf")
        return "echo No space left on device >&2; exit 1"

    once_at_step_two(agent, fill)
    announcing = asyncio.create_task(announce_shortages(disk, bot.services.store.loops, lambda *said: told.put(said)))
    await bot.send("ralph loop garden")
    chat, said = await asyncio.wait_for(told.get(), 90)
    assert chat == OWNER and "Ralph Loop paused" in said.text and "is full" in said.text
    await bot.send("/status")
    await bot.read()
    assert bot.holding("is full") and agent.steps == [1, 2]
    disk.least_bytes = 0
    assert "Task complete" in (await bot.settled()).text
    assert (await bot.loop()).iterations == 2 and told.empty()
    announcing.cancel()


async def test_words_that_come_just_as_the_loop_ends_get_an_offer(bot, agent, monkeypatch):
    once_at_step_two(agent, lambda _: answers(status="ask", summary="Which seeds?"))
    await bot.say("ralph loop garden")
    answered = schedules.answered

    async def after_the_end(context):
        await asyncio.create_task(bot.say("/cancel"))
        return await answered(context)

    monkeypatch.setattr(schedules, "answered", after_the_end)
    assert "Shall I run that" in (await bot.say("Peas")).text
