"""A later loop skips the install and the baseline, unless something that decides them has changed."""

import os
import time
from dataclasses import replace

import pytest

from bot.background.retention import tidy
from core.engine.workspace import LoopWorkspace
from core.loop.task import ProjectSettings, Recipe
from tests.scenarios.test_getting_ready import BREAK, TILL, index, shop  # noqa: F401 (fixtures)
from tests.support.gate_projects import write_files
from tests.support.harness import git
from tests.support.scripted import answers, works

pytestmark = pytest.mark.slow

# ruff: noqa: F811 (pytest finds a fixture by its name)

INSTALL = "mkdir node_modules && od -An -N8 -tx8 /dev/urandom >node_modules/run && pwd >node_modules/place"
# Quicker than pytest, and it leaves a trace of each run.
FILES = {"Makefile": "test:\n\t@touch ~/ran; echo 1..1; echo ok 1 - adds\n", "Cargo.lock": "1"}
LOOK = "{ cat node_modules/run; ls ~/ran; } >seen"

BACKEND = """import os, zipfile

def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/till-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("till.pth", os.path.abspath("src"))
        wheel.writestr("till-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: till\\nVersion: 1")
        wheel.writestr("till-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr("till-1.dist-info/entry_points.txt", "[console_scripts]\\ntill = till:where")
        wheel.writestr("till-1.dist-info/RECORD", "")
    return "till-1-py3-none-any.whl"
"""
PYPROJECT = """[project]
name = "till"
version = "1"
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""


def commit(path, files):
    write_files(path, files)
    git(path, "add", "-A")
    git(path, "commit", "-qm", "Change")


class Loops:
    """Runs loops, and tells what ran before each one's first turn."""

    def __init__(self, bot, agent, shop):
        self._bot, self._agent, self._shop, self._installs = bot, agent, shop, set()

    async def open(self, files=FILES, recipe=INSTALL, **settings):
        self.path = await self._shop(files, **settings)
        await self._bot.services.store.projects.put_settings(str(self.path), ProjectSettings(recipe=Recipe(recipe)))

    async def next(self, work="", goal="ralph loop tidy", **more):
        self._agent.work = works(f"{LOOK}; {work}")
        await self._bot.say(goal, **more)
        seen = git(self.path, "show", f"{(await self._bot.loop()).branch}:seen")
        ran = {"install"} if (install := seen.split()[0]) not in self._installs else set()
        self._installs.add(install)
        return ran | {"baseline"} if "/ran" in seen else ran


@pytest.fixture
def loops(bot, agent, shop):
    return Loops(bot, agent, shop)


BOTH, BASELINE, NOTHING = {"install", "baseline"}, {"baseline"}, set()


async def test_a_copied_environment_runs_the_new_checkouts_code(bot, agent, shop, index, tmp_path):
    code = TILL["till.py"] + "\n\ndef where():\n    print(__file__)\n"
    files = {"src/till.py": code, "test_till.py": TILL["test_till.py"]}
    await shop(files | {"pyproject.toml": PYPROJECT, "backend.py": BACKEND})
    assert "2 passing" in (await bot.say("ralph loop tidy")).text
    for wheel in (tmp_path / "index").iterdir():
        wheel.unlink()
    edits = iter([f"till >where; {BREAK.replace('till.py', 'src/till.py')}", answers(status="ask", summary="And now?")])
    agent.work = lambda turn: works(next(edits)) if turn.iteration == 1 else next(edits)
    await bot.say("ralph loop speed it up")
    last = agent.turns[-1]
    assert "test_one" in last.prompt and last.read("where") == f"{last.directory}/src/till.py\n"


@pytest.mark.both_hosts
async def test_a_second_loop_runs_neither_and_gets_nothing_that_an_agent_wrote(loops):
    await loops.open()
    assert await loops.next("echo poison >node_modules/run; touch ~/poison") == BOTH
    assert await loops.next("echo poison >node_modules/run") == NOTHING
    assert await loops.next('test ! -e ~/poison -a "$(cat node_modules/place)" = "$PWD" || rm seen') == NOTHING


async def test_each_runs_again_when_what_decides_it_has_changed(bot, loops):
    await loops.open()
    await loops.next()
    commit(loops.path, {"notes.txt": "a"})
    assert await loops.next() == BASELINE
    await bot.say("/project checks add true")
    assert await loops.next() == BASELINE
    commit(loops.path, {"Cargo.lock": "2"})
    assert await loops.next() == BOTH
    await bot.say("/secret KEY dummy-4711")
    assert await loops.next() == BOTH
    assert await loops.next(files={".env": "A=1"}) == BOTH


async def test_an_install_that_built_from_the_sources_serves_only_the_same_files(loops):
    await loops.open(recipe=f"{INSTALL} && cp Makefile built")
    await loops.next()
    assert await loops.next() == NOTHING
    assert git(loops.path, "log", "--all", "--format=%h", "--", "built") == ""
    commit(loops.path, {"notes.txt": "a"})
    assert await loops.next() == BOTH


async def test_the_users_recipe_always_runs_and_the_baseline_follows_what_it_installed(bot, loops):
    recipe = (
        "mkdir node_modules; pwd >node_modules/place; od -An -N8 -tx8 /dev/urandom >~/../tmp/run; ln -s ~/../tmp/run"
    )
    await loops.open(variables={"RALPH_SETUP_SHOP": f"{recipe} node_modules"})
    assert [await loops.next(), await loops.next()] == [BOTH, {"install"}]
    await bot.restart(projects=f"shop={loops.path}", variables={"RALPH_SETUP_SHOP": INSTALL})
    assert [await loops.next(), await loops.next()] == [BOTH, BOTH]


async def test_a_checkout_on_an_agents_commit_uses_a_kept_install_and_leaves_none(bot, loops):
    async def install_of_a_step(loop, name):
        step = replace(loop, id=name, start_from=loop.branch, branch=f"ralph/{name}", directory="", head="", base="")
        await (workspace := LoopWorkspace(bot.services.workspaces, step)).open(step)
        await workspace.installer.ensure(network=True)
        assert (workspace.directory / "node_modules/place").read_text() == f"{workspace.directory}\n"
        return (workspace.directory / "node_modules/run").read_text()

    await loops.open(recipe=f"rm -rf node_modules; {INSTALL}")
    await loops.next()
    first = await bot.loop()
    assert (await install_of_a_step(first, f"{first.id}-1")).strip() in git(loops.path, "show", f"{first.branch}:seen")
    await loops.next("echo 2 >Cargo.lock")
    second = await bot.loop()
    assert await install_of_a_step(second, "step-2") != await install_of_a_step(second, "step-3")
    assert await loops.next(goal="/continue go on") == BOTH
    assert (await bot.loop()).start_from == second.branch
    assert len(list(bot.services.workspaces.workspace.glob("caches/*.installs/*"))) == 1


async def test_nothing_is_kept_from_a_checkout_in_which_a_setup_turn_ran(bot, agent, shop):
    await shop(TILL | {"till.py": f"import rates\n{TILL['till.py']}"}, agent_turns="all")
    agent.setup = answers(setup="touch rates.py")
    assert "2 passing" in (await bot.say("ralph loop tidy")).text
    assert not list(bot.services.workspaces.workspace.glob("caches/*.installs/*"))


async def test_what_is_damaged_or_old_is_made_again_and_what_is_unused_is_cleared(bot, loops):
    await loops.open()
    caches = bot.services.workspaces.workspace / "caches"
    await loops.next()
    next(caches.glob("*.installs/*/checkout/node_modules/place")).write_text("")
    assert await loops.next() == BOTH
    for baseline in caches.glob("*.baselines/*"):
        os.utime(baseline, (0, time.time() - 25 * 60 * 60))
    assert await loops.next() == BASELINE
    await tidy(bot.services, time.time() + 31 * 24 * 60 * 60)
    assert not list(caches.iterdir())


@pytest.mark.parametrize(("error", "again"), [("1 != 2", NOTHING), ("Connection refused", BASELINE)])
async def test_a_failure_is_kept_unless_it_may_pass_next_time(loops, error, again):
    await loops.open(
        {"Makefile": FILES["Makefile"].replace("1..1", "1..2")[:-1] + f"; echo not ok 2 - {error}; false\n"}
    )
    await loops.next()
    assert await loops.next() == again


async def test_a_baseline_on_the_users_own_packages_is_taken_again_when_they_change(loops):
    await loops.open(FILES | {".gitignore": "node_modules\n"}, recipe="")
    write_files(loops.path, {"node_modules/run": "1\n", "node_modules/two/package.json": "{}"})
    await loops.next()
    assert await loops.next() == NOTHING
    write_files(loops.path, {"node_modules/two/index.js": ""})
    assert await loops.next() == BASELINE
