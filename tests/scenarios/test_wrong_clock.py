"""What was timed under a wrong clock recovers when the clock is put right."""

import asyncio
import time

import pytest

from bot.background.scheduler import Reminders, Scheduler
from core.engine import timers
from core.tasks import in_background
from tests.support.clock import YEAR, clock_ahead, poll_the_clock
from tests.support.harness import OWNER
from tests.support.scripted import answers, plans
from tests.support.waiting import TIMEOUT, eventually

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def short_loops_and_checks(agent, monkeypatch):
    agent.plan = plans("Look")
    poll_the_clock(monkeypatch)


async def due_times(bot):
    return [schedule.due_at for schedule in await bot.services.store.schedules.in_chat(OWNER)]


async def test_schedules_come_back_at_the_next_start_and_sound_ones_stay(bot):
    await bot.say("/timezone UTC")
    await bot.say("/schedule every 30 days mow")
    with clock_ahead():
        await bot.say("/schedule every 10m weed")
        await bot.say("/schedule daily 09:00 water")
    sound, *_ = await due_times(bot)
    await bot.restart()
    await Scheduler(bot.services, "*").run_due(now := time.time())
    monthly, often, daily = await due_times(bot)
    assert monthly == sound and often == now + 600 and now < daily <= now + DAY and daily % DAY == 9 * 3600
    assert not await bot.loops()


async def test_a_schedule_comes_back_while_the_bot_runs(bot):
    async def is_back():
        return (await due_times(bot))[0] <= time.time() + 600

    await bot.say("/timezone UTC")
    scheduler = Scheduler(bot.services, "*")
    with clock_ahead():
        await bot.say("/schedule every 10m weed")
        running = asyncio.create_task(scheduler.run())
        await eventually(bot.services.timers._scheduler.get_jobs)
    await eventually(is_back)
    running.cancel()


async def test_a_small_step_back_repeats_no_run(bot):
    await bot.say("/timezone UTC")
    await bot.say("/schedule daily 09:00 water")
    (due,) = await due_times(bot)
    assert await Scheduler(bot.services, "*").run_due(due) == due + DAY
    assert await Scheduler(bot.services, "*").run_due(due - 5) == due + DAY


async def test_a_sleep_ends_when_the_clock_is_put_forward_past_its_time():
    async with in_background(timers.Timers().sleep_until(time.time() + DAY)) as sleeping:
        await asyncio.sleep(0)
        with clock_ahead():
            await asyncio.wait_for(sleeping, TIMEOUT)


async def test_a_reminder_counts_from_the_time_at_which_the_clock_was_put_right(bot, agent):
    agent.work = answers(status="ask", summary="Which bed?")
    with clock_ahead():
        await bot.say("ralph loop dig")
    due = await Reminders(bot.services, "*").run_due()
    assert time.time() < due <= time.time() + (await bot.loop()).limits.remind_seconds
    assert not await bot.read()


async def test_what_was_spent_a_year_ahead_does_not_use_up_every_day_until_then(bot):
    await bot.restart(daily_budget=5)
    await bot.services.store.ledger.add(OWNER, 100, time.time() + YEAR)
    assert "Task complete" in (await bot.say("ralph loop dig")).text
