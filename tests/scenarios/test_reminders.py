import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from unittest.mock import Mock

import pytest
from pydantic import ValidationError

from bot.app import open_app
from bot.background.reminders import ReminderSender
from bot.background.retention import tidy
from bot.background.scheduler import Scheduler
from bot.chat import timetable
from bot.settings import Settings
from core.actions.handler import ActionResult, Assessment
from core.tasks import in_background
from storage.backup import back_up, restore
from storage.sqlite.members import Member
from tests.support.harness import FRIEND, OWNER, ROOT
from tests.support.scripted import answers, finishes, plans
from tests.support.waiting import eventually

DAY = 86400
GROUP = {"chat": "-5", "private": False}


async def stored(bot, chat=OWNER):
    return await bot.services.store.reminders.in_chat(chat)


async def after(bot, seconds, chat=OWNER):
    """What the chat hears when that much time has passed."""
    await ReminderSender(bot.services, "*").run_due(time.time() + seconds)
    before = len(bot.heard)
    await bot.read(chat)
    return bot.heard[before:]


def hour_of(entry):
    return datetime.fromtimestamp(entry.due_at, UTC).hour


def sets_one(agent, when, name="set_reminder"):
    ask = answers(status="continue", actions=[{"name": name, "args": {"when": when, "text": "Chase Acme"}}])
    agent.plan = plans("Set it")
    agent.work = lambda turn: ask if turn.iteration == 1 else finishes(turn)


async def test_it_comes_once_by_its_timer_with_no_zone_no_model_and_despite_a_halt(bot, agent):
    await bot.say("/stop all")
    async with in_background(ReminderSender(bot.services, "*").run()):
        await bot.say("/remind in 1 second call the <b>bank</b> 🔔")
        while not bot.holding("🔔"):
            await eventually(bot.read)
    assert [one.text for one in bot.holding("🔔")] == ["🔔 call the <b>bank</b> 🔔"] and bot.holding("UTC")
    await bot.restart()
    assert not await after(bot, DAY) and not agent.turns and not await bot.loops()


@pytest.mark.parametrize("has_fifos", [True, False])
async def test_one_that_another_process_sets_wakes_the_bot(bot, monkeypatch, has_fifos):
    if not has_fifos:
        monkeypatch.setattr("os.mkfifo", Mock(side_effect=PermissionError))
        monkeypatch.setattr("bot.background.reminders.LOOK_INTERVAL", 0.01)
    await bot.say("/remind 1h dig")
    (reminder,) = await stored(bot)
    async with (
        open_app(bot.services.settings) as vault,
        in_background(ReminderSender(vault, "").run()),
        in_background(ReminderSender(bot.services, "*").run()),
    ):
        await eventually(bot.services.timers._scheduler.get_jobs)
        async with vault.store.database.transaction():
            await vault.store.reminders.put(replace(reminder, due_at=time.time()))
            await asyncio.sleep(0.1)  # The bot is woken while it cannot see the row yet.
        await eventually(bot.read)
    assert bot.holding("🔔 dig")


async def test_one_that_waited_for_its_user_is_sent_when_they_are_let_in(bot):
    await bot.say("/remind 1h dig", user=FRIEND)
    await bot.say("/remind 1h sow")
    await bot.restart(allowed_users=(int(OWNER),))
    (reminder,) = await stored(bot, FRIEND)
    await bot.services.store.reminders.put(replace(reminder, due_at=time.time()))
    async with in_background(ReminderSender(bot.services, "*").run()):
        await eventually(bot.services.timers._scheduler.get_jobs)
        await bot.services.store.paired.put(Member(FRIEND, "Ann", "guest"))
        await eventually(partial(bot.read, FRIEND))
    assert bot.holding("🔔 dig")


def test_no_other_text_holds_the_bell():
    sources = [file for package in ("bot", "core", "storage") for file in ROOT.glob(f"{package}/**/*.py")]
    assert [file.name for file in sources if "🔔" in file.read_text("utf-8")] == ["reminders.py"]


async def test_the_ways_to_ask(bot):
    await bot.restart(timezone="Tokyo")
    for text in (
        "/remind 10m call Bob",
        "/remind me tomorrow at 3pm to call Bob",
        "remind me to call Bob every weekday at 9",
        "remind me tomorrow to call Bob at 3pm",
        "Can you remind me to call Bob on 1 May?",
    ):
        assert "Asia/Tokyo time" in (await bot.say(text)).text
    spoken = "Remind me, in twenty minutes, to call Bob"
    asked = await bot.say(spoken, transcript=spoken)
    assert [one.text for one in await stored(bot)] == ["call Bob"] * 6
    await bot.say("remind me about this tomorrow", reply_to=asked)
    assert (await stored(bot))[-1].text == asked.text


async def test_what_is_refused_and_what_is_no_reminder(bot, monkeypatch):
    await bot.restart(timezone="UTC")
    for text, cause in {
        "/remind": "Write /remind",
        "/remind tomorrow": "remind you of",
        "/remind yesterday at 3pm dig": "has passed",
        "/remind tomorrow " + "x" * 3000: "3,000 characters",
        "remind me after lunch to dig": "after lunch",
        "remind me to dig every other monday": "every other monday",
        "remind me to confirm dinner on friday with Anna tomorrow": "“on friday” and “tomorrow”",
        "remind me at 3pm to dig tomorrow": "“at 3pm” and “tomorrow”",
        "remind me what we said on friday": "run that as a loop",
    }.items():
        assert cause in (await bot.say(text)).text
    assert "Kept bed.txt" in (await bot.say("/remind 10m dig", files={"bed.txt": "here"})).text
    await bot.say("remind me in 10m to dig", forwarded=True)
    assert not await stored(bot)
    monkeypatch.setattr(timetable, "MAX_REMINDERS", 1)
    await bot.say("/remind 10m dig")
    assert "the most" in (await bot.say("/remind 10m sow")).text and len(await stored(bot)) == 1


async def test_a_time_of_day_waits_for_a_zone_and_follows_a_new_one(bot):
    assert "time zone" in (await bot.say("/remind in 3 days at 3pm call the bank")).text
    await bot.say("/remind 1 Jan 2020 too late")
    await bot.say("/remind in 2 hours stretch")
    await bot.restart()
    assert "/unremind" in (await bot.say("Tokio")).text
    assert "has passed" in (await bot.say("Tokyo")).text and bot.holding(", 15:00, Asia/Tokyo time")
    bank, stretch = await stored(bot)
    await bot.say("/timezone UTC+2")
    assert [hour_of(bank), hour_of((await stored(bot))[0])] == [6, 13] and (await stored(bot))[1] == stretch


async def test_the_setting_is_the_zone_of_a_chat_that_has_none(bot, agent):
    with pytest.raises(ValidationError):
        Settings(timezone="Mars/Olympus")
    await bot.say("/schedule daily 9am dig")
    await bot.restart(timezone="utc+2")
    await timetable.Timetable(bot.services.store, bot.services.settings).start_waiting("*")
    assert hour_of((await bot.services.store.schedules.all())[0]) == 7
    assert "UTC+02:00" in (await bot.say("/timezone")).text
    agent.plan = plans("Dig")
    await bot.say("ralph loop dig")
    assert "UTC+02:00" in agent.turns[0].prompt and "UTC until" not in (await bot.say("/cost")).text


@pytest.mark.both_hosts
async def test_an_action_knows_the_zone(bot, agent, monkeypatch):
    class Clock:
        name = description = "clock"

        async def assess(self, args, context):
            return Assessment(safe=True)

        async def perform(self, args, context):
            return ActionResult(f"The action saw {context.timezone}")

    async def only_the_clock(_):
        return [Clock()]

    monkeypatch.setattr("bot.settings.actions.ActionRegistry.__call__", only_the_clock)
    await bot.restart(timezone="Lisbon")
    sets_one(agent, "", name="clock")
    await bot.say("ralph loop dig")
    assert "The action saw Europe/Lisbon" in agent.turns[-1].prompt


async def test_after_downtime_or_a_restore_each_comes_late_and_once(bot, tmp_path):
    await bot.say("/remind in 10 minutes dig")
    await bot.say("/remind every 2 hours drink")
    back_up(bot.settings["home"], tmp_path / "backup.tgz")
    restore(tmp_path / "backup.tgz", tmp_path / "restored")
    await bot.restart(home=tmp_path / "restored")
    dig, drink = await after(bot, 3 * DAY)
    assert dig.text.startswith("🔔 dig\nThis was due on") and drink.text.startswith("🔔 drink")
    assert not await after(bot, 3 * DAY + 60) and len(await after(bot, 3 * DAY + 7300)) == 1
    assert not await after(bot, 0) and len(await after(bot, 7300)) == 1, "the clock was set back"


async def test_done_and_snooze(bot):
    await bot.say("/remind in 1 minute dig")
    (first,) = await after(bot, 61)
    await bot.press(first, "Snooze")
    await bot.press(first, "Snooze")
    assert not await after(bot, 500)
    (second,) = await after(bot, 601)
    assert "cannot snooze" in (await bot.say("/snooze every day")).text
    await bot.say("snooze 2 hours", reply_to=second)
    assert not await after(bot, 7000) and len(await after(bot, 7201)) == 1
    assert "dig" in (await bot.say("/done")).text and not await stored(bot)
    await bot.say("/remind in 1 minute sow")
    assert "gone already" in (await bot.press(first, "Done")).text and await stored(bot)


async def test_one_that_repeats_keeps_its_times_through_a_snooze_and_a_done(bot):
    await bot.say("/remind every 10m drink")
    (sent,) = await after(bot, 601)
    await bot.press(sent, "1 day")
    await bot.press(sent, "1 hour")
    assert "comes again" in (await bot.press(sent, "Done")).text
    assert [round((one.due_at - time.time()) / 60) for one in await stored(bot)] == [20, 60]


async def test_listing_and_removing_in_a_group(bot):
    await bot.say("/remind 1h dig", **GROUP)
    await bot.say("/remind 2h sow", user=FRIEND, **GROUP)
    assert "no reminder here" in (await bot.say("/reminders")).text
    assert "Only whoever set" in (await bot.say("/unremind all", user=FRIEND, **GROUP)).text
    listed = await bot.say("/unremind", user=FRIEND, **GROUP)
    assert "sow" in (await bot.press(listed, "Remove 2", user=FRIEND, **GROUP)).text
    assert [one.text for one in await stored(bot, "-5")] == ["dig"]


async def test_a_removed_users_reminder_waits_for_their_return(bot):
    await bot.say("/remind 1h dig", user=FRIEND)
    await bot.restart(allowed_users=(int(OWNER),))
    assert await ReminderSender(bot.services, "*").run_due(time.time() + DAY) is None and not await bot.read(FRIEND)
    await bot.restart(allowed_users=(int(OWNER), int(FRIEND)))
    assert len(await after(bot, DAY, FRIEND)) == 1


async def test_only_sent_reminders_are_cleared_by_age(bot):
    await bot.say("/remind 1h dig")
    await bot.say("/remind in 2 years sow")
    await after(bot, 3601)
    for days, left in ((29, ["dig", "sow"]), (31, ["sow"])):
        await tidy(bot.services, time.time() + days * DAY)
        assert [one.text for one in await stored(bot)] == left
    assert not await bot.services.store.database.rows("SELECT 1 FROM outbox WHERE role = 'reminder'")


async def test_beside_an_open_loop_it_is_no_answer_and_an_ok_for_it_approves_nothing(bot):
    await bot.say("/ralph dig")
    await bot.say("remind me in 1 minute to stretch")
    assert len(await after(bot, 61)) == 1
    await bot.say("ok")
    loop = await bot.loop()
    assert loop.pause.reason == "start" and not loop.guidance


@pytest.mark.both_hosts
async def test_an_agent_sets_one_without_approval_and_forgetting_its_loop_removes_it(bot, agent):
    sets_one(agent, "every 2 hours")
    assert "Task complete" in (await bot.say("ralph loop bill Acme and remind me to chase them")).text
    assert "set_reminder" in agent.turns[0].prompt and "Next times" in agent.turns[-1].prompt
    (sent,) = await after(bot, 7201)
    assert sent.text == "🔔 Chase Acme\nAn agent set this reminder."
    assert "1 reminder" in (await bot.say("/forget")).text and not await stored(bot)
    assert b"Chase Acme" not in (bot.settings["home"] / "ralph.db").read_bytes()


@pytest.mark.both_hosts
async def test_a_schedule_for_a_single_time_runs_once_and_is_gone(bot, agent):
    agent.plan = plans("Look")
    assert "runs once" in (await bot.say("/schedule in 20 minutes summarise Monday's meeting")).text
    assert "once, on" in (await bot.say("/schedules")).text
    for seconds, runs in ((1100, 0), (1201, 1), (DAY, 1)):
        await Scheduler(bot.services, "*").run_due(time.time() + seconds)
        assert [loop.goal for loop in await bot.loops()] == ["summarise Monday's meeting"] * runs
    assert "Nothing is scheduled" in (await bot.say("/unschedule")).text
