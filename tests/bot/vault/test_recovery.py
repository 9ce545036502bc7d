"""The vault goes on after a damaged record or a wrong clock."""

import asyncio

import pytest

from core.tasks import end_task
from tests.support.clock import clock_ahead, poll_the_clock
from tests.support.harness import OWNER
from tests.support.scripted import answers, fails, finishes
from tests.support.waiting import eventually

POSTS = answers(status="continue", summary="Ready", actions=[{"name": "post", "args": {"text": "Hello"}}])


@pytest.mark.parametrize("work", [POSTS, answers(status="ask", summary="Which?"), fails("no ledger")], ids=range(3))
async def test_a_task_whose_loop_is_damaged_goes_to_failed(vault, bot, agent, work):
    bot.settings["telegram_bot_token"] = "1:dummy"
    agent.work = work
    vault.action()
    vault.configure(max_retries=0)
    vault.drop("task.md", "Close the books")
    await vault.cycle()
    await bot.services.store.database.write("UPDATE loops SET snapshot = substr(snapshot, 1, 200)")
    await vault.restart()
    agent.work = finishes
    vault.drop("other.md", "Go on")
    await vault.cycle()
    await bot.read(OWNER)
    failed = vault.read("Failed/task.md")
    assert failed.startswith("Close the books") and "damaged" in failed and len(bot.holding("damaged")) == 1
    assert vault.names("Done") == ["other.md"] and not vault.names("Pending_Approval")
    assert "healthy" in vault.read("Dashboard.md")


async def test_the_next_cycle_comes_when_the_clock_is_put_back(vault, bot, monkeypatch):
    poll_the_clock(monkeypatch)
    await vault.restart()
    with clock_ahead():
        running = asyncio.create_task(vault.running.run())
        await eventually(bot.services.timers._scheduler.get_jobs)
    await eventually(lambda: vault.read("Logs/ralph_loop.log").count("A cycle begins") == 2)
    await end_task(running)


async def test_a_request_from_under_a_wrong_clock_can_still_be_approved(vault, agent):
    posts = vault.action()
    agent.work = lambda turn: finishes(turn) if posts() else POSTS
    vault.drop("task.md", "Announce")
    with clock_ahead():
        await vault.cycle()
    (request,) = (vault / "Pending_Approval").iterdir()
    request.rename(vault / "Approved" / request.name)
    await vault.cycle()
    assert posts() == ["Hello"]
