"""Which agents get a setup turn, and what they may do in it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.settings import Settings
from bot.settings.agents import agent_registry
from core.agents.registry import AgentRegistry, Cooldown
from core.engine.turns import Turns
from core.engine.workspace import LoopWorkspace
from core.loop.events import Crashed
from core.loop.plan import Step
from core.loop.results import SetupResult
from tests.support.builtin_bench import DONE, bench
from tests.support.driver import new_loop
from tests.support.harness import OWNER
from tests.support.model_server import Call
from tests.support.scripted import answers

__all__ = ["bench"]

AGENTS = {"agent_command": "true", "acp_command": "true", "model": "ollama:tiny", "model_url": "http://localhost/v1"}


@pytest.mark.parametrize("name", ["builtin", "claude", "codex", "gemini", "opencode", "acp", "command"])
def test_only_a_command_has_to_ask_for_it(name):
    assert agent_registry(Settings(**AGENTS)).takes_all_turns(name) == (name != "command")
    assert agent_registry(Settings(**AGENTS, RALPH_AGENT_TURNS="ALL")).takes_all_turns(name)


def test_an_agent_object_that_does_not_know_of_it_gets_none():
    assert not AgentRegistry(lambda _: SimpleNamespace(), lambda: "mine", lambda _: "", "").takes_all_turns("")


@pytest.mark.parametrize("turns", ["all", None])
def test_a_fallback_command_takes_it_over_only_if_it_knows_it(turns):
    agents = agent_registry(Settings(**AGENTS, agent="claude", fallback_agent="command", agent_turns=turns))
    assert agents.fail_over("claude", "", None, "Busy", guarded=False, kind="setup") == ("command" if turns else None)
    agents.hold("claude", hold := Cooldown(float("inf"), "Busy"))
    assert agents.select("", kind="setup") == ("command" if turns else hold)
    assert agents.select("") == "command"


async def test_the_builtin_agent_ends_it_only_with_a_command(bench):
    result = await bench.turn(DONE, Call("submit_setup", setup="npm ci"), kind="setup")
    assert result == SetupResult(setup="npm ci")


async def take_setup_turn(bot):
    async def ignore(_):
        pass

    loop = new_loop(chat=OWNER, steps=(Step("Dig"),))
    await (workspace := LoopWorkspace(bot.services.workspaces, loop)).open(loop)
    return await Turns(bot.services.agents, workspace, replace(loop, directory=str(workspace.directory)), ignore).take(
        "setup", {}
    )


async def test_a_command_may_write_in_it(bot, agent):
    agent.setup = f"touch tried && {answers(setup='make deps', checks=['make check'])}"
    await bot.restart()
    assert await take_setup_turn(bot) == SetupResult(setup="true") and not agent.turns
    await bot.restart(agent_turns="all")
    assert await take_setup_turn(bot) == SetupResult(setup="make deps", checks=["make check"])
    assert [(turn.kind, turn.step) for turn in agent.turns] == [("setup", 0)]


async def test_a_recipe_that_holds_a_secret_is_refused(bot, agent):
    agent.setup = answers(setup="INDEX_KEY=tulip-7731 make deps")
    await bot.restart(agent_turns="all")
    await bot.say("/secret INDEX_KEY tulip-7731")
    outcome = await take_setup_turn(bot)
    assert isinstance(outcome, Crashed) and "INDEX_KEY" in outcome.error
