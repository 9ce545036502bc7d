"""What the engine does about an agent's limits, keys, commands and costs."""

import asyncio
import time

import pytest

from bot.settings import Settings, agents
from core.agents.programs.program import Program
from core.agents.protocol import Activity, AgentCrashed, AgentMisconfigured, AgentUnavailable, BudgetSpent, Usage
from core.agents.registry import Cooldown
from core.engine.timers import Timers
from core.loop.results import PlanResult, WorkResult
from tests.support.clock import clock_ahead, poll_the_clock
from tests.support.harness import FRIEND, OWNER
from tests.support.model_server import Call, ModelServer, Refusal
from tests.support.waiting import eventually

HOUR = 3600
ONE_TURN = "/ralph_loop dig --max-iterations 1"
PUSH = "git push origin main"


class Puppet:
    """An agent that can do what a `command` cannot. Each work turn acts out the next of `script`, and then is done."""

    answers_in_text, sees_pictures, asks_permission, readable = False, False, True, ()

    def __init__(self):
        self.script, self.turns, self.ran, self.refusals = [], [], [], []

    def will(self, *acts):
        """An act is an error, a `Usage` or a shell command. These are one turn's."""
        self.script.append(acts)

    async def run(self, turn, observe):
        if turn.kind == "plan":
            return PlanResult(title="Garden", steps=["Dig"])
        self.turns.append(turn)
        for act in self.script.pop(0) if self.script else ():
            if isinstance(act, Exception):
                raise act
            await (observe(act) if isinstance(act, Usage) else self._command(act, turn, observe))
        return WorkResult(status="done", summary="Dug")

    async def _command(self, command, turn, observe):
        await observe(Activity(command))
        refusal = await turn.permit(command)
        await turn.shell.run("true")  # Takes a command's time without running it.
        (self.refusals if refusal else self.ran).append(refusal or command)


@pytest.fixture
def puppets(bot, monkeypatch):
    made, make = {"claude": Puppet(), "gemini": Puppet()}, agents.make_agent
    monkeypatch.setattr(agents, "make_agent", lambda settings, name: made.get(name) or make(settings, name))
    bot.settings["agent"] = "claude"
    return made


@pytest.fixture
def claude(puppets):
    return puppets["claude"]


@pytest.fixture
def no_programs(monkeypatch):
    monkeypatch.setattr(Program, "find", lambda _: None)


def limited(seconds):
    return AgentUnavailable("The usage limit is reached.", time.time() + seconds)


async def waiting(bot, chat=OWNER):
    async def waiting_loop():
        loop = (await bot.services.store.loops.open_in(chat))[0]
        assert loop.job, "it came to rest instead"
        return loop.state == "waiting" and loop

    loop = await eventually(waiting_loop)
    await bot.read(chat)
    return loop


async def test_a_rate_limit_costs_no_attempt_and_is_told_once(bot, claude, monkeypatch):
    monkeypatch.setattr("core.loop.turn_events.FIRST_WAIT", 0.01)
    for _ in range(3):
        claude.will(AgentUnavailable("Too many requests."))
    end, loop = await bot.say("ralph loop dig"), await bot.loop()
    assert "Task complete" in end.text and (len(claude.turns), loop.iterations) == (4, 1)
    [told] = bot.holding("not available")
    assert "Too many requests" in told.text and "Failed attempts" not in claude.turns[-1].prompt


async def test_a_wait_outlives_a_restart_and_holds_the_other_loops_on_that_agent(bot, claude, agent):
    claude.will(limit := limited(HOUR))
    await bot.send("ralph loop dig")
    await waiting(bot)
    await bot.restart()
    await bot.send(ONE_TURN, user=FRIEND)
    loops = [await waiting(bot), await waiting(bot, FRIEND)]
    assert [(loop.state, loop.job.until) for loop in loops] == [("waiting", limit.retry_at)] * 2
    assert len(claude.turns) == 1 and len(bot.holding("usage limit")) == len(bot.holding("Another loop")) == 1

    await bot.say(f"{ONE_TURN} --agent command", chat="elsewhere")
    assert len(agent.turns) == 1
    assert "Task complete" in (await bot.say("/retry")).text


async def test_after_a_restart_the_wait_ends_by_itself(bot, claude, monkeypatch):
    monkeypatch.setattr("core.loop.turn_events.FIRST_WAIT", 0.01)
    claude.will(AgentUnavailable("Overloaded."))
    with monkeypatch.context() as before_the_restart:
        before_the_restart.setattr(Timers, "sleep_until", lambda *_: asyncio.Event().wait())
        await bot.send(ONE_TURN)
        await waiting(bot)
        await bot.stop()
    await bot.restart()
    await bot.settled()
    assert len(claude.turns) == 2 and (await bot.loop()).ended


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_wait_from_under_a_wrong_clock_ends_when_that_is_put_right(bot, claude, monkeypatch, restarts):
    poll_the_clock(monkeypatch)
    with clock_ahead():
        claude.will(limited(HOUR))
        await bot.send(ONE_TURN)
        await eventually(bot.services.timers._scheduler.get_jobs)
        if restarts:
            await bot.stop()
    if restarts:
        await bot.restart()
    await bot.settled()
    assert len(claude.turns) == 2 and (await bot.loop()).ended


async def test_the_fallback_takes_over_and_other_loops_go_straight_to_it(bot, claude, agent):
    await bot.restart(fallback_agent="command")
    claude.will(limited(HOUR))
    assert "Task complete" in (await bot.say("ralph loop dig")).text and (await bot.loop()).iterations == 1
    await bot.say(ONE_TURN, user=FRIEND)
    assert (len(claude.turns), len(agent.of("work"))) == (1, 2)
    [told] = bot.holding("not available")
    assert "claude is not available, so command goes on" in told.text


async def test_with_both_agents_limited_the_loop_waits_for_the_first_to_return(bot, puppets):
    await bot.restart(fallback_agent="gemini")
    puppets["claude"].will(sooner := limited(HOUR))
    puppets["gemini"].will(limited(5 * HOUR))
    await bot.send(ONE_TURN)
    assert (await waiting(bot)).job.until == sooner.retry_at


async def test_a_limited_fallback_hands_back_to_an_agent_that_has_returned(bot, puppets):
    await bot.restart(fallback_agent="gemini")
    puppets["claude"].will(limited(HOUR))

    async def outlasts_the_first_limit(turn, observe):
        bot.services.agents.hold("claude", Cooldown(time.time(), "over"))
        raise limited(5 * HOUR)

    puppets["gemini"].run = outlasts_the_first_limit
    await bot.say(ONE_TURN)
    assert len(puppets["claude"].turns) == 2 and bot.holding("so claude goes on")


@pytest.mark.parametrize("fallback", ["builtin", "codex", "gemini"], ids=["no model", "not installed", "bad key"])
async def test_a_fallback_that_cannot_work_is_as_none(bot, puppets, fallback, capsys, no_programs):
    await bot.restart(fallback_agent=fallback)
    puppets["claude"].will(limit := limited(HOUR))
    puppets["gemini"].will(AgentMisconfigured("The key is refused."))
    await bot.send(ONE_TURN)
    assert (await waiting(bot)).job.until == limit.retry_at
    assert "fallback agent cannot work" in capsys.readouterr().err and not bot.holding("codex goes on")
    await bot.say("/retry")
    assert len(puppets["claude"].turns) == 2 and (await bot.loop()).ended


async def test_a_missing_program_is_refused_at_the_trigger(bot, no_programs):
    for trigger in ("ralph: dig --critic codex", "ralph loop dig --agent gemini"):
        assert "npm install -g" in (await bot.say(trigger)).text
    assert not await bot.loops()


def test_auto_prefers_a_program_with_a_key_or_a_login(tmp_path, monkeypatch):
    for name in ("claude", "codex", "gemini"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert agents.default_agent(Settings(variables={})) == "claude"
    assert agents.default_agent(Settings(variables={"GEMINI_API_KEY": "dummy"})) == "gemini"
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/auth.json").write_text("{}")
    assert agents.default_agent(Settings(variables={})) == "codex"


async def test_a_refused_key_pauses_at_once_with_the_cure(bot):
    async with ModelServer() as server:
        server.will(Refusal(401), Call("finish", status="done", summary="Dug"))
        model = {"agent": "builtin", "model": "openai:gpt-4.1", "model_url": f"{server.url}/v1"}
        await bot.restart(**model, variables={"OPENAI_API_KEY": "dummy-old"}, fallback_agent="command")
        pause, loop = await bot.say(ONE_TURN), await bot.loop()
        assert "refused the key" in pause.text and "Set OPENAI_API_KEY" in pause.text
        assert (len(server.requests), loop.state, loop.iterations, loop.failures) == (1, "paused", 0, 0)
        await bot.restart(variables={"OPENAI_API_KEY": "dummy-new"})
        await bot.press(pause, "Retry")
    assert (await bot.loop()).ended and "Bearer dummy-new" in server.requests[1].headers.values()


async def test_a_push_is_held_until_exactly_that_command_is_approved(bot, claude):
    claude.will("git reset --hard", PUSH, "echo after")
    first = await bot.say("ralph loop dig")
    assert PUSH in first.text and claude.ran == ["git reset --hard"] and (await bot.loop()).iterations == 0

    await bot.restart()
    claude.will(f"{PUSH} --force")
    second = await bot.press(first, "Approve")
    assert f"{PUSH} --force" in second.text and PUSH in claude.turns[-1].prompt
    await bot.press(first, "Approve")
    assert len(claude.turns) == 2

    claude.will(f"{PUSH} --force", PUSH, PUSH)
    again = await bot.press(second, "Reject")
    assert claude.ran == ["git reset --hard", PUSH] and claude.refusals == ["Refused by the user. Do without it."]
    assert f"{PUSH}\n" in again.text and "/approve exactly this" in again.text


async def test_an_approval_is_spent_even_if_its_turn_ends_on_an_obstacle(bot, claude):
    for _ in range(3):
        claude.will(PUSH, "npm publish")
    await bot.say("ralph loop dig")
    assert "npm publish" in (await bot.say("/approve")).text
    await bot.restart()
    assert PUSH in (await bot.say("/approve")).text and claude.ran == [PUSH]
    assert f"do not repeat\n- {PUSH}" in claude.turns[-1].prompt


async def test_an_approval_lapses_with_the_turn_that_it_was_for(bot, claude):
    for acts in [["npm publish"], [], ["npm publish"]]:
        claude.will(*acts)
    await bot.say("/ralph_loop dig --completion-promise NEVER")
    assert "npm publish" in (await bot.say("yes")).text and (len(claude.turns), claude.ran) == (3, [])


async def test_guarded_mode_refuses_and_asks_nobody(bot, claude):
    claude.will(PUSH, "sh -c 'env A=1 npm publish'", "git reset --hard", "ls")
    assert "intercept" not in (await bot.say("/ralph dig")).text
    await bot.say("/approve")
    assert "Task complete" in (await bot.say("/approve")).text and claude.turns[0].supervised
    assert claude.ran == ["ls"] and ["guarded mode never allows" in why for why in claude.refusals] == [True] * 3


async def test_guarded_mode_first_says_when_commands_cannot_be_intercepted(bot, agent):
    assert "cannot intercept" in (await bot.say("/ralph dig")).text and len(bot.heard) == 1 and not agent.turns


async def test_a_guarded_loop_waits_rather_than_fall_back_on_an_agent_that_cannot_be_intercepted(bot, claude, agent):
    await bot.restart(fallback_agent="command")
    claude.will(limited(HOUR))
    await bot.say("/ralph dig")
    await bot.say("/approve")
    await bot.send("/approve")
    assert (await waiting(bot)).state == "waiting" and not agent.turns


async def test_the_budget_stops_a_turn_in_flight_but_keeps_an_answer_that_is_paid_for(bot, claude):
    claude.will(Usage(cost_usd=0.6), "echo 1", Usage(cost_usd=0.6), "echo 2", Usage(cost_usd=0.6))
    pause = await bot.say("ralph loop dig --budget 1")
    assert "$1.20 of its $1.00 budget" in pause.text and claude.ran == ["echo 1"] and not (await bot.loop()).failures
    claude.will("echo 3", Usage(cost_usd=5))
    assert "Task complete" in (await bot.press(pause, "Allow more")).text


async def test_a_guessed_price_is_shown_as_an_estimate_and_counts_against_the_default_budget(bot, claude):
    claude.will(Usage(cost_usd=11, guessed=True), "echo 1")
    assert "$11.00 of its $10.00 budget. That is an estimate" in (await bot.say("ralph loop dig")).text
    assert not claude.ran and "$11.00 (estimate)" in (await bot.say("/status")).text


async def test_a_program_is_told_what_is_left_and_may_stop_there_without_failing(bot, claude):
    claude.will(Usage(cost_usd=0.25), AgentCrashed("Oops."))
    claude.will(Usage(cost_usd=0.75), BudgetSpent())
    assert "$1.00 of its $1.00 budget" in (await bot.say("ralph loop dig --budget 1")).text
    assert [turn.budget_usd for turn in claude.turns] == [1, 0.75] and (await bot.loop()).failures == 1


async def test_a_turn_that_spends_without_showing_any_activity_is_ended_too(bot, claude, monkeypatch):
    async def spend(turn, observe):
        await observe(Usage(cost_usd=2))
        await asyncio.Event().wait()

    monkeypatch.setattr("core.engine.turns.SECONDS_TO_ANSWER", 0.01)
    monkeypatch.setattr(claude, "run", spend)
    assert "$2.00 of its $1.00 budget" in (await bot.say("ralph loop dig --budget 1")).text


async def test_overage_is_real_money_and_is_announced_once(bot, claude):
    overage = Usage(cost_usd=6, overage=True)
    claude.will(Usage(cost_usd=20, estimate=True), overage, "echo 1", overage, "echo 2")
    assert "$12.00 of its $10.00 budget" in (await bot.say("ralph loop dig")).text and claude.ran == ["echo 1"]
    [told] = [said.text for said in bot.heard if "overage" in said.text]
    assert "$4.00 of the budget is left" in told


@pytest.mark.parametrize(("flag", "ran"), [("", ["echo 1"]), ("--budget 10", [])])
async def test_only_an_explicit_budget_stops_a_subscriptions_turn(bot, claude, flag, ran):
    claude.will(Usage(cost_usd=11, estimate=True), "echo 1")
    await bot.say(f"ralph loop dig {flag}")
    assert claude.ran == ran and (await bot.loop()).state == ("done" if ran else "paused")
