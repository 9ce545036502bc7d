import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from bot.background.scheduler import QUIET_SECONDS, Scheduler
from bot.settings.actions import ActionRegistry
from core.actions.handler import ActionResult, Assessment
from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, finishes, plans, prints, works
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_hosts


@pytest.fixture(autouse=True)
def one_step(agent):
    agent.plan = plans("Look")


async def schedule(bot, text, **more):
    await bot.say("/timezone UTC", **more)
    return await bot.say(f"/schedule {text}", **more)


async def stored(bot, chat=OWNER):
    return await bot.services.store.schedules.in_chat(chat)


async def at_rest(bot, chat=OWNER):
    async def is_at_rest():
        return not (await bot.is_busy(chat) or any(loop.job for loop in await bot.loops()))

    await eventually(is_at_rest)
    before = len(bot.heard)
    await bot.read(chat)
    return bot.heard[before:]


async def come_due(bot, late=0, chat=OWNER):
    """What the chat hears of it."""
    await Scheduler(bot.services, "*").run_due((await stored(bot, chat))[0].due_at + late)
    return await at_rest(bot, chat)


async def test_the_first_schedule_waits_for_a_time_zone_and_a_new_zone_moves_it(bot):
    assert "time zone" in (await bot.say("/schedule daily 09:00 sum up the news")).text
    assert await Scheduler(bot.services, "*").run_due(time.time() + 10**6) is None
    await bot.restart()
    assert "mean Asia/Tokyo" in (await bot.say("Tokio")).text
    assert "run that as a loop" in (await bot.say("dig a bed first")).text
    assert (await bot.say("tokyo")).text.count(", 09:00") == 3
    assert datetime.fromtimestamp((await stored(bot))[0].due_at, UTC).hour == 0
    assert "09:00" in (await bot.say("/timezone utc+2")).text
    assert datetime.fromtimestamp((await stored(bot))[0].due_at, UTC).hour == 7
    assert "run that as a loop" in (await bot.say("Berlin")).text


async def test_what_could_never_run_is_refused_when_it_is_scheduled(bot):
    for text, cause in {
        "": "Write /schedule",
        "every 10m": "no task",
        "every 10m ralph:": "no task",
        "every 10m /status": "a command",
        "every 10m dig --budget lots": "--budget needs",
        "every 10m --mode prd dig --completion-promise DUG": "belongs to repeat",
    }.items():
        assert cause in (await bot.say(f"/schedule {text}")).text
    assert "no files" in (await bot.say("/schedule every 10m dig", files={"bed.txt": "here"})).text
    assert not await stored(bot)


async def test_unschedule_by_number_by_button_alone_and_all(bot):
    await schedule(bot, "every 1h dig")
    second = await bot.say("/schedule every 2h sow")
    assert "Nothing is scheduled" in (await bot.say("/unschedule all", user=FRIEND)).text
    assert "that number" in (await bot.say("/unschedule 3")).text
    assert "sow" in (await bot.say("/unschedule 2")).text
    await bot.say("/schedule every 3h water")
    assert "gone already" in (await bot.press(second, "Unschedule")).text
    assert "water" in (await bot.press(await bot.say("/unschedule"), "Unschedule 2")).text
    assert "dig" in (await bot.say("/unschedule")).text
    await bot.say("/schedule every 1h dig")
    await bot.say("/schedule every 2h sow")
    assert (await bot.say("/unschedule ALL")).text.count("Removed") == 2 and not await stored(bot)


async def test_missed_runs_are_made_up_once_beside_the_chat_and_one_message_holds_the_result(bot, agent):
    agent.work = answers(status="ask", summary="How deep?")
    await bot.say("ralph loop dig a bed")
    await schedule(bot, "every 10m sum up the news")
    await bot.restart()
    summary = "Rain is coming. " * 150 + "Bring a coat."
    make = "echo 'Frost on Friday' > short.md; seq 5000 > long.txt; printf 'PNG\\0' > map.png"
    agent.work = works(make, summary=summary, files=["map.png", "long.txt", "short.md"])
    (result,) = await come_due(bot, late=86400)
    assert all(part in result.text for part in ("Task complete", summary, "Frost on Friday", "unverified", "Files:"))
    assert "4999" not in result.text and "PNG" not in result.text and len(result.files) == 3
    own, run = await bot.loops()
    assert own.state == "paused" and run.directory != own.directory and "unattended" not in agent.turns[1].prompt
    assert run.id[:6] in (await bot.say("/history")).text
    assert "/unschedule 1" in (await bot.say(f"/forget {run.id[:6]}")).text and await bot.loops() == [own]


async def test_a_repeating_run_is_told_in_every_turn_to_answer_in_full_and_is_heard_in_full(bot, agent):
    news = "Rain is coming. " * 150 + "Bring a coat."
    agent.work = prints(f'{news}\n<result>{{"notes": "{"n" * 600}"}}</result>')
    await schedule(bot, "every 10m /ralph-loop sum up the news --max-iterations 2")
    (result,) = await come_due(bot)
    assert news in result.text and ["unattended" in turn.prompt for turn in agent.turns] == [True, True]


async def test_a_run_is_skipped_while_the_last_goes_on_and_that_is_said_sparingly(bot, agent):
    agent.work = answers(status="ask", summary="Which paper?")
    await schedule(bot, "every 10m sum up the news")
    (pause,) = await come_due(bot)
    (skipped,) = await come_due(bot)
    assert "skipped" in skipped.text and not await come_due(bot)
    assert "3 in a row" in (await come_due(bot, late=QUIET_SECONDS))[0].text
    assert "3 runs skipped" in (await bot.say("/schedules")).text and len(await bot.loops()) == 1
    await bot.press(skipped, "Cancel")
    await at_rest(bot)
    (pause,) = await come_due(bot)
    assert "skipped" in (await come_due(bot))[0].text
    assert "goes on" in (await bot.say("/unschedule")).text
    agent.work = finishes
    await bot.send("The Post", reply_to=pause)
    assert "Task complete" in (await at_rest(bot))[0].text


async def test_the_alarm_wakes_for_a_new_schedule_and_the_brake_holds_its_run_back(bot, agent):
    agent.work = prints("All is quiet")
    await bot.say("/stop all")
    await schedule(bot, "every 1h dig")
    assert not await come_due(bot) and not await bot.loops()
    await bot.say("/resume all")
    alarm = asyncio.create_task(Scheduler(bot.services, "*").run())
    await bot.say("/schedule every 1s /ralph_loop listen --max-iterations 1")
    while not bot.holding("All is quiet"):
        await eventually(bot.read)
    alarm.cancel()
    await asyncio.wait([alarm])
    assert "Ralph Loop stopped: listen" in bot.holding("All is quiet")[0].text


async def test_a_run_has_only_the_rights_that_its_user_has_by_then(bot, tmp_path):
    git(tmp_path, "init", "garden")
    git(tmp_path / "garden", "commit", "--allow-empty", "-m", "Start")
    await bot.restart(projects={"garden": tmp_path / "garden"}, project_users=(int(FRIEND),))
    await bot.say("/project garden", user=FRIEND)
    await schedule(bot, "every 1h weed", user=FRIEND)
    await bot.say("/project none", user=FRIEND)
    await bot.restart(project_users=())
    assert "Projects belong to the owner" in (await come_due(bot, chat=FRIEND))[0].text
    await bot.restart(allowed_users=(int(OWNER),))
    assert not await come_due(bot, chat=FRIEND) and not await bot.loops()


@dataclass
class Mailbox:
    name: str = "read"
    description: str = "Read the new mail"
    asked_from: list = field(default_factory=list)

    async def assess(self, args, context):
        return Assessment(True, "")

    async def perform(self, args, context):
        self.asked_from.append(context.bookmark)
        return ActionResult("a letter", read_mail=True, bookmark=f"mark {len(self.asked_from)}")


async def test_mail_is_read_on_from_the_last_good_run_and_having_read_it_is_never_forgotten(bot, agent, monkeypatch):
    async def only_the_mailbox(_):
        return [mailbox]

    def reads_then(last_turn):
        read = answers(status="continue", summary="Reading", actions=[{"name": "read", "args": {}}])
        return lambda turn: read if turn.iteration == 1 else last_turn

    mailbox = Mailbox()
    monkeypatch.setattr(ActionRegistry, "__call__", only_the_mailbox)
    await schedule(bot, "every 1h sort my mail --max-iterations 2")
    for status in ("done", "continue"):
        agent.work = reads_then(answers(status=status, summary="Sorted"))
        await come_due(bot)
    agent.work = finishes
    await come_due(bot)
    runs = await bot.loops()
    assert [run.state for run in runs] == ["done", "stopped", "done"] and mailbox.asked_from == ["", "mark 1"]
    assert runs[2].bookmark == "mark 1" and runs[2].has_read_mail
    for run in runs:
        await bot.say(f"/forget {run.id}")
    await come_due(bot)
    assert [run.has_read_mail for run in await bot.loops()] == [True]
