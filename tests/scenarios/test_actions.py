"""The engine's side of actions, with a deed that only counts how often it ran."""

import asyncio
from dataclasses import dataclass, field

import pytest

from bot.settings.actions import ActionRegistry
from core.actions.handler import ActionResult, Assessment
from tests.support.harness import FRIEND, OWNER
from tests.support.scripted import answers, finishes, plans
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_hosts


@dataclass
class Bell:
    name: str = "ring"
    description: str = "Ring the bell"
    safe: bool = False
    covers: str = ""
    hangs: bool = False
    rung: list = field(default_factory=list)

    async def assess(self, args, context):
        return Assessment(self.safe, self.covers)

    async def perform(self, args, context):
        self.rung.append(args)
        if self.hangs:
            await asyncio.Event().wait()
        return ActionResult("it rang 7731")


@pytest.fixture
def bell(monkeypatch, agent):
    async def only_the_bell(_):
        return [bell]

    bell = Bell()
    monkeypatch.setattr(ActionRegistry, "__call__", only_the_bell)
    ask = answers(status="done", summary="Ready", actions=[{"name": "ring", "args": {"tune": "high\nlow: x"}}])
    agent.plan, agent.work = plans("Call"), lambda turn: ask if len(agent.steps) == 1 else finishes(turn)
    return bell


async def test_an_approval_covers_what_was_shown_and_works_once(bot, agent, bell):
    first = await bot.say("ralph loop call them in")
    assert "tune: high\n  low: x" in first.text and "Ring the bell" in agent.of("plan")[0].prompt
    bell.covers = "attached: other bytes"
    second = await bot.press(first, "Approve")
    assert "other bytes" in second.text and "no longer" in (await bot.press(first, "Approve")).text and not bell.rung
    assert "it rang 7731" in (await bot.press(second, "Approve")).text
    assert len(bell.rung) == 1 and agent.steps == [1, 1] and "it rang 7731" in agent.of("work")[1].prompt


@pytest.mark.parametrize(("answer", "told"), [("no", "rejected"), ("louder, please", "not carried out")])
async def test_any_other_answer_runs_nothing(bot, agent, bell, answer, told):
    await bot.say("ralph loop call them in")
    assert "Task complete" in (await bot.say(answer)).text
    assert not bell.rung and told in agent.of("work")[1].prompt


async def test_an_approval_that_comes_too_late_runs_nothing(bot, bell):
    await bot.restart(approval_timeout=1e-6)
    await bot.press(await bot.say("ralph loop call them in"), "Approve")
    assert not bell.rung and bot.holding("nobody approved it in time")


async def test_a_stop_in_mid_action_asks_and_never_runs_it_again(bot, agent, bell):
    bell.safe = bell.hangs = True
    await bot.send("ralph loop call them in")
    await eventually(lambda: bell.rung)
    await bot.restart()
    doubt = await bot.settled()
    assert "cannot tell" in doubt.text
    assert "Task complete" in (await bot.press(doubt, "Go on")).text
    assert len(bell.rung) == 1 and "may or may not" in agent.of("work")[1].prompt


async def test_a_guest_needs_the_grant_and_the_owner_approves(bot, agent, bell):
    await bot.say("ralph loop call them in", user=FRIEND)
    assert "Ring the bell" not in agent.turns[0].prompt and "No such action" in agent.of("work")[1].prompt
    agent.turns.clear()
    await bot.restart(action_users=(int(FRIEND),), telegram_bot_token="1:token")
    await bot.say("ralph loop call them in", user=FRIEND)
    assert "Only the bot's owner" in (await bot.say("yes", user=FRIEND)).text and not bell.rung
    assert "tune: high" in (await bot.read(OWNER)).text
    await bot.send("/approve")
    assert "Task complete" in (await bot.settled(FRIEND)).text and len(bell.rung) == 1


async def test_stop_all_halts_the_turn_and_holds_across_a_restart(bot, agent):
    agent.plan, agent.work = plans("Dig"), "sleep 600"
    await bot.send("ralph loop dig")
    await eventually(lambda: agent.steps)
    await bot.send("/stop all", user=FRIEND)
    assert bot.services.engine.is_busy
    await bot.send("/stop all")
    assert not bot.services.engine.is_busy
    await bot.restart()
    assert not bot.services.engine.is_busy
    agent.work = finishes
    assert "Task complete" in (await bot.say("/resume all")).text
