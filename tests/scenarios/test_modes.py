import time

import pytest

from tests.support.harness import FRIEND
from tests.support.scripted import fails, finishes, prints

pytestmark = pytest.mark.both_hosts


def busy(turn, text="Working"):
    return f"echo {turn.iteration} >> log\n{prints(text)}"


async def test_a_repeat_loop_ends_on_a_promise_that_the_gate_confirms(bot, agent):
    views = []
    agent.work = lambda turn: (
        views.append(turn.read("ralph-loop.local.md")) or busy(turn, "<promise>OK</promise>" * (turn.iteration > 2))
    )
    end = await bot.say("/ralph_loop count up --max-iterations 4 --completion-promise OK --check 'grep 4 log'")
    start, _ = bot.heard
    assert "Iteration 1 of 4. Promise: OK. /cancel_ralph" in start.text and "1 check passed" in end.text
    first, second, _, last = (turn.prompt for turn in agent.turns)
    assert first == second and "Failed attempts" in last and "iteration: 2" in views[1]
    assert not (agent.turns[0].directory / "ralph-loop.local.md").exists()


async def test_a_guarded_loop_asks_twice_and_reports_what_it_tried(bot, agent):
    agent.work = lambda turn: fails("no linker", strategy=f"way {turn.iteration}") if turn.step == 2 else finishes(turn)
    assert "10 iterations" in (await bot.say("autonomous: port it")).text and not agent.turns
    assert "3. Water" in (await bot.say("Yes, please!")).text
    await bot.say("yes, but sow less")
    assert "sow less" in agent.of("plan")[1].prompt and not agent.steps
    end = await bot.say("ok")
    assert all(words in end.text for words in ("Ralph Loop stopped", "Done: Dig", "Not done: Sow", "way 2", "way 4"))
    assert "way 2" in agent.of("work")[2].prompt


async def test_working_time_cuts_a_turn_short_and_can_be_raised(bot, agent):
    agent.work = lambda turn: "touch kept; sleep 600"
    assert "time limit is 3 s" in (await bot.say("/ralph_loop wait --timeout 3s --max-iterations 9")).text
    await bot.restart()
    assert "time limit" in (await bot.say("hurry")).text
    agent.work = busy
    assert "kept" in (await bot.say("1h")).text and (await bot.loop()).iterations == 9


async def test_the_daily_limit_is_each_users_own_and_only_the_owner_lifts_it(bot, agent):
    await bot.restart(daily_budget=5)
    await bot.services.store.ledger.add(FRIEND, 99, time.time() - 25 * 3600)
    await bot.services.store.ledger.add(FRIEND, 6, time.time())
    assert "$6.00" in (await bot.say("ralph loop dig", user=FRIEND)).text
    assert "owner" in (await bot.say("/approve", user=FRIEND)).text
    assert "$6.00" in (await bot.say("/retry", user=FRIEND)).text and not agent.turns
    await bot.say("ralph loop dig")
    assert "cost unknown" in (await bot.say("/status")).text
    assert "Task complete" in (await bot.say("/approve", chat=FRIEND)).text


def test_exit_codes_and_yes(cli, agent):
    said = cli("run", "/ralph dig", "--yes").stdout
    assert "10 iterations" in said and "Task complete" in said
    agent.work = busy
    cli("run", "/ralph_loop dig", "--max-iterations", "1")
    cli("run", "dig", "--max-iterations", "1", "--completion-promise", "OK", exits=1)
    assert "--max-iterations" in cli("run", "dig", "--max-iteration", "1", exits=2).stderr
