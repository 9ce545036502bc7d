"""/project setup, /project checks and /project remove."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from core.loop.state import Pause
from core.loop.task import ProjectSettings, Recipe
from tests.support.github import Upstream, isolate_git
from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, plans


@pytest.fixture
def upstream(tmp_path, monkeypatch, agent):
    isolate_git(monkeypatch, tmp_path / "user")
    agent.plan = plans("Dig")
    return Upstream(tmp_path)


@pytest.fixture
async def shop(bot, upstream):
    """The path of the chat's chosen project."""
    await bot.restart(projects=f"shop={upstream.checkout}")
    await bot.say("/project shop")
    return str(upstream.checkout)


async def stored(bot, path):
    return await bot.services.store.projects.settings_of(path)


async def listed(bot, change=""):
    return re.findall(r"^\d+\. (.*)", (await bot.say(f"/project checks {change}")).text, re.MULTILINE)


async def test_the_recipe_is_shown_with_its_source(bot, shop):
    for settings, shown in [
        (ProjectSettings(), "shop has no recipe yet"),
        (ProjectSettings(recipe=Recipe()), "shop needs no recipe"),
        (ProjectSettings(recipe=Recipe("npm ci")), "from the repository:\nnpm ci"),
        (ProjectSettings(recipe=Recipe("make deps", "agent")), "by the agent:\nmake deps"),
        (ProjectSettings("./mine", Recipe("npm ci")), "with /project setup:\n./mine"),
    ]:
        await bot.services.store.projects.put_settings(shop, settings)
        assert shown in (await bot.say("/project setup")).text
    await bot.restart(variables={"RALPH_SETUP_SHOP": "true"})
    assert "from RALPH_SETUP_SHOP:\ntrue" in (await bot.say("/project setup")).text
    assert "RALPH_SETUP_SHOP is set, and outranks" in (await bot.say("/project setup make")).text
    await bot.say("/project Setup Auto")
    assert await stored(bot, shop) == ProjectSettings()


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("printf  '%s'  \"a  b\"\n  make", "printf  '%s'  \"a  b\"\n  make"),
        ("pip install —user “a b” ‘.[dev]’", "pip install --user \"a b\" '.[dev]'"),
        ("`npm ci`", "npm ci"),
        ("```sh\necho `date`\n```", "echo `date`"),
        ("`which npm` ci --prefix `pwd`", "`which npm` ci --prefix `pwd`"),
    ],
)
async def test_a_command_is_kept_as_a_shell_needs_it(bot, shop, typed, kept):
    assert kept in (await bot.say(f"/project setup {typed}")).text
    await bot.say(f"/project checks add {typed}")
    assert await stored(bot, shop) == ProjectSettings(setup=kept, added=(kept,))


async def test_a_loop_paused_for_its_setup_goes_on_whatever_project_is_chosen(bot, upstream, shop):
    await bot.say(f"/ralph_loop {upstream.bare} dig --max-iterations 1")
    ended = await bot.loop()
    paused = replace(ended, id="paused", state="paused", pause=Pause("setup", "No make"), has_baseline=False)
    await bot.services.store.loops.add(replace(paused, directory=f"{ended.directory}-2", head="", base=""))
    await bot.say("/project setup echo ready")
    loop = await bot.loop()
    assert bot.holding("The recipe of shop-2 is now") and (await stored(bot, shop)).setup == ""
    assert loop.project.setup == "echo ready" and (not loop.pause or loop.pause.reason != "setup")


async def test_it_is_for_the_loop_replied_to_then_the_choice_then_the_latest_loop(bot, upstream, shop):
    ending = await bot.say(f"ralph loop {upstream.bare} dig")
    assert "shop-2" in (await bot.say("/project setup", reply_to=ending)).text
    assert "shop-2" not in (await bot.say("/project setup")).text
    await bot.say("/project none")
    assert "shop-2" in (await bot.say("/project checks")).text
    await bot.say("ralph loop dig")
    assert "No project is chosen" in (await bot.say("/project checks")).text


async def test_checks_are_dropped_replaced_added_and_reset(bot, shop):
    projects = bot.services.store.projects
    await projects.put_settings(shop, ProjectSettings(checks=("pytest", "ruff check", "mypy")))
    assert await listed(bot, "drop 2") == ["pytest", "mypy"]
    assert await listed(bot, "replace 1 pytest -x") == ["mypy", "pytest -x"]
    assert await listed(bot, "add make docs") == await listed(bot, "add mypy") == ["mypy", "pytest -x", "make docs"]
    assert "later loops" in bot.heard[-1].text
    before = await stored(bot, shop)
    assert (before.dropped, before.added) == (("ruff check", "pytest"), ("pytest -x", "make docs"))
    for bad in ("drop 9", "drop", "drop 1 2", "replace 1", "add", "add ``", "add a\x1bb", "wipe"):
        assert not await listed(bot, bad) and await stored(bot, shop) == before
    # As the next baseline stores them.
    await projects.put_settings(shop, replace(before, checks=("mypy", "pytest -x", "make docs")))
    assert await listed(bot, "drop 3") == ["mypy", "pytest -x"]
    assert await listed(bot, "reset") == ["mypy", "ruff check", "pytest"]


async def test_they_need_the_right_and_hold_no_secret(bot, shop):
    await bot.say("/secret TEA_KEY hunter2hunter2")
    for command in ("setup", "checks add", "checks replace 1"):
        assert "belong to the owner" in (await bot.say(f"/project {command} make", user=FRIEND, chat=OWNER)).text
        assert "secret TEA_KEY" in (await bot.say(f"/project {command} KEY=hunter2hunter2 make")).text
    assert await stored(bot, shop) == ProjectSettings()


async def test_a_project_may_be_named_like_a_command(bot, upstream):
    await bot.restart(projects=",".join(f"{name}={upstream.checkout}" for name in ("setup", "checks", "remove")))
    for name in ("setup", "checks", "remove"):
        assert f"work on {name}" in (await bot.say(f"/project {name}")).text
    assert "remove has no recipe yet" in (await bot.say("/project setup show")).text


async def test_a_removed_project_keeps_its_clone_and_can_be_added_again(bot, upstream):
    await bot.say(f"/project add {upstream.bare}")
    await bot.say("/project setup true")
    await bot.say("ralph loop dig")
    loop = await bot.loop()
    caches = bot.services.workspaces.workspace / "caches"
    assert list(caches.iterdir())
    assert loop.project.path in (await bot.say("/project remove Shop")).text and not list(caches.iterdir())
    assert "no projects yet" in (await bot.say("/project")).text
    assert await stored(bot, loop.project.path) == ProjectSettings()
    assert loop.branch in git(loop.project.path, "branch") and "part1.txt" in (await bot.say("/diff")).text
    assert "was removed" in (await bot.say("/project setup")).text
    await bot.say(f"/project add {upstream.bare}")
    assert "Task complete" in (await bot.say("ralph loop sow")).text and Path(loop.project.path).exists()


async def test_a_project_in_use_or_from_the_settings_is_not_removed(bot, upstream, shop):
    assert "RALPH_PROJECTS" in (await bot.say("/project remove shop")).text
    assert "no project of that name" in (await bot.say("/project remove blog")).text
    await bot.say(f"/ralph {upstream.bare} dig")
    await bot.say(f"/schedule hourly {upstream.bare} sow")
    assert "/cancel" in (await bot.say("/project remove shop-2")).text
    await bot.say("/cancel")
    assert "/unschedule 1" in (await bot.say("/project remove shop-2")).text
    await bot.say("/unschedule 1")
    await bot.restart(project_users=FRIEND)
    assert "Only the owner" in (await bot.say("/project remove shop-2", user=FRIEND)).text
    assert "Removed" in (await bot.say("/project remove shop-2")).text


def test_from_the_shell_with_or_without_an_open_loop(cli, upstream, agent):
    assert "recipe of shop is now" in cli("reply", "/project setup echo  one", cwd=upstream.checkout).stdout
    agent.work = answers(status="ask", summary="Which tea?")
    cli("run", f"{upstream.bare} dig", exits=3)
    cli("reply", "/project setup echo two", exits=3)
    cli("cancel")
    assert "echo two" in cli("reply", "/project setup").stdout
    assert "echo  one" in cli("reply", "/project setup", cwd=upstream.checkout).stdout
