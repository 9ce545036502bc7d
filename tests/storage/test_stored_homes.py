"""Homes as earlier versions left them. Never edit or remake one: add another with scripts/store_fixture.py."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from bot.background.reminders import ReminderSender
from bot.background.scheduler import Scheduler
from core.loop.modes import MODES, VAULT
from core.loop.plan import Step
from core.loop.state import PauseReason, State
from storage.sqlite.codec import decode
from tests.support.scripted import answers, plans, prints

pytestmark = pytest.mark.slow

HOMES = sorted(Path(__file__).with_name("stored").iterdir())
APPROVED = ("start", "plan", "command", "checks", "hosts", "action", "budget", "time", "daily")
AGENT = f"""case $RALPH_TURN in
    plan) {plans("Dig")} ;;
    review) {answers(approved=True)} ;;
    *) {prints("<promise>GROWN</promise>")}; {answers(status="done", summary="Dug")} ;;
esac"""


async def open_stored(bot, stored):
    (home := bot.settings["home"]).mkdir()
    with closing(sqlite3.connect(home / "ralph.db")) as database:
        database.executescript((stored / "ralph.sql").read_text("utf-8").replace("$ROOT", str(bot.root)))
    await bot.open(sandbox="none", agent_command=AGENT)
    for loop in (loops := await bot.loops()):
        if loop.has_baseline:
            (folder := home / "loops" / loop.id).mkdir(parents=True)
            shutil.copy(stored / "baseline.json", folder)
    return loops


@pytest.mark.parametrize("stored", HOMES, ids=lambda path: path.name)
async def test_every_loop_in_it_can_be_finished(bot, stored):
    loops = await open_stored(bot, stored)
    await bot.services.kill_switch.start(lambda chat: True)
    for chat in dict.fromkeys(loop.chat for loop in loops):
        await bot.settled(chat)
        for _ in range(3):
            loop = await bot.services.store.loops.current_in(chat)
            if loop.state in ("paused", "stopped"):
                await bot.say("/approve" if loop.pause and loop.pause.reason in APPROVED else "/resume", chat=chat)
    assert {loop.id: loop.state for loop in await bot.loops()} == {
        loop.id: "cancelled" if loop.state == "cancelled" else "done" for loop in loops
    }
    assert len(bot.holding("Task complete")) >= len(loops) - 1


async def test_the_newest_has_every_state_pause_and_mode(bot):
    loops = await open_stored(bot, HOMES[-1])
    assert {loop.state for loop in loops} == set(get_args(State))
    assert {loop.pause.reason for loop in loops if loop.pause} == set(get_args(PauseReason))
    assert {loop.mode.name for loop in loops} == {*MODES, VAULT.name}


@pytest.mark.parametrize("stored", HOMES[4:], ids=lambda path: path.name)
async def test_its_reminders_come_and_its_single_run_starts(bot, stored):
    await open_stored(bot, stored)
    await ReminderSender(bot.services, "*").run_due(time.time())
    await Scheduler(bot.services, "*").run_due(time.time())
    await bot.read("timed")
    assert len(bot.holding("🔔")) == 3 and [loop.goal for loop in await bot.loops() if loop.lane] == ["beans"]
    assert "water the beans" in (await bot.say("/snooze 1 10m", chat="timed")).text
    assert "15 Nov 2023, 09:00" in (await bot.say("UTC", chat="zoneless")).text


@pytest.mark.parametrize(("sight", "doubt"), [("confirmed", ""), ("no browser", "no browser")])
def test_a_step_keeps_the_doubt_that_was_stored_as_its_sight(sight, doubt):
    assert decode(Step, json.dumps({"title": "Dig", "sight": sight})).page_doubt == doubt
