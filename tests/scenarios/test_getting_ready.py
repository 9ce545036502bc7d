"""From a fresh clone to a true verdict."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from core.errors import UserError
from core.loop.verdict import Tally
from core.projects import dependencies
from tests.support.checked_project import needs
from tests.support.gate_projects import write_files
from tests.support.harness import git
from tests.support.scripted import answers, plans, works
from tests.support.waiting import eventually
from tests.support.wheels import add_pytest, add_wheel

pytestmark = pytest.mark.slow

CODE = "def price(n):\n    return n + 1\n"
TESTS = (
    "from till import price\n\n\ndef test_one():\n    assert price(1) == 2\n\n\ndef test_some():\n    assert price(1)\n"
)
TILL = {"till.py": CODE, "test_till.py": TESTS}
NEEDS_RATES = TILL | {"till.py": f"import rates\n{CODE}", ".gitignore": "rates.py\n", "mk": "touch rates.py\n"}
BREAK = "sed -i 's/n + 1/n + 2/' till.py"
PASSING = Tally(passed=2)


@pytest.fixture
def shop(bot, agent, tmp_path):
    async def opened(files, **settings):
        write_files(path := tmp_path / "shop", files)
        git(path, "init", "-qb", "main")
        git(path, "add", "-A")
        git(path, "commit", "-qm", "Open the shop")
        await bot.restart(projects=f"shop={path}", **settings)
        await bot.say("/project shop")
        return path

    agent.plan = plans("Tidy")
    return opened


@pytest.fixture
def index(tmp_path, monkeypatch):
    (folder := tmp_path / "index").mkdir()
    add_pytest(folder)
    add_wheel(folder, "rates", {"rates.py": ""})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))


async def changed(bot, path):
    return git(path, "diff", "--name-only", "main", (await bot.loop()).branch).split()


async def test_a_project_gets_ready_under_a_landlock_that_cannot_turn_the_network_off(bot, agent, shop, monkeypatch):
    monkeypatch.setattr("core.sandbox.backends._NETWORK_RIGHTS", {})
    try:
        await shop(NEEDS_RATES, sandbox="landlock")
    except UserError as error:
        pytest.skip(str(error))
    await bot.say("ralph loop tidy")
    assert not bot.holding("cannot turn the network off")


async def test_a_package_in_a_subfolder_is_installed_and_installed_again_when_it_changes(bot, agent, shop, index):
    files = TILL | {"till.py": f"import rates\n{CODE}", "requirements.txt": "rates\n"}
    path = await shop({f"the api/{name}": text for name, text in files.items()})
    edits = {
        1: "echo no-such-thing >> 'the api/requirements.txt'",
        2: "echo rates > 'the api/requirements.txt'; touch a",
    }
    agent.work = lambda turn: works(edits[turn.iteration])
    assert "2 passing (before: 2 passing)" in (await bot.say("ralph loop tidy")).text
    assert "no longer installs" in agent.of("work")[1].prompt and "no-such-thing" in agent.of("work")[1].prompt
    assert await changed(bot, path) == ["a"]
    assert "-r requirements.txt" in (await bot.services.store.projects.settings_of(str(path))).recipe.command


@needs("npm")
async def test_tests_that_run_from_a_build_see_the_new_code(bot, agent, shop):
    scripts = {"prepare": "npm run compile", "compile": "mkdir -p lib && cp src/* lib", "test": "node --test lib/t.js"}
    test = "require('node:test')('adds', () => require('assert').equal(require('./add')(1), require('two')))"
    path = await shop(
        {
            "package.json": json.dumps({"scripts": scripts, "dependencies": {"two": "file:vendor/two"}}),
            "vendor/two/package.json": '{"name": "two", "version": "1.0.0"}',
            "vendor/two/index.js": "module.exports = 2",
            "src/add.js": "module.exports = (n) => n + 1",
            "src/t.js": test,
        }
    )
    agent.work = works("sed -i 's/n + 1/n + 2/' src/add.js")
    assert "lib/t.js::adds" in (await bot.say("ralph loop tidy")).text
    assert await changed(bot, path) == ["src/add.js"]


@pytest.mark.both_hosts
async def test_the_agent_finds_a_recipe_once_and_what_it_did_by_hand_does_not_count(bot, agent, shop):
    path = await shop(NEEDS_RATES, agent_turns="all")
    proposals = iter(["touch rates.py stray; " + answers(setup="echo nothing"), answers(setup="sh mk")])
    agent.setup = lambda turn: next(proposals)
    await bot.say("ralph loop tidy")
    first, second = agent.of("setup")
    assert "No module named 'rates'" in first.prompt and "echo nothing" in second.prompt
    assert (await bot.loop()).tests == PASSING and await changed(bot, path) == ["part1.txt"]
    agent.work = works(BREAK)
    assert "test_one" in (await bot.say("ralph loop speed it up")).text and len(agent.of("setup")) == 2


async def test_an_agents_recipe_builds_again_for_the_gate(bot, agent, shop):
    await shop({"till.in": CODE, "test_till.py": TESTS}, agent_turns="all")
    agent.setup = answers(setup="cp till.in till.py")
    agent.work = works(BREAK.replace("till.py", "till.in"))
    assert "test_one" in (await bot.say("ralph loop tidy")).text


async def test_tests_that_never_load_prove_nothing(bot, agent, shop):
    await shop(NEEDS_RATES)
    agent.work = works(BREAK)
    end = await bot.say("ralph loop tidy")
    assert "This is unverified, as no test passed" in end.text and "✓" not in end.text
    assert "proves nothing: it fails (ModuleNotFoundError" in bot.holding("Ralph Loop started")[0].text
    assert not agent.of("setup")


async def test_once_the_tests_load_their_baseline_is_taken_on_the_starting_commit(bot, agent, shop):
    old_failure = "\n\ndef test_old():\n    assert price(0) == 7\n"
    path = await shop(NEEDS_RATES | {"test_till.py": TESTS + old_failure})
    hiding = f"sh mk; {BREAK}; sed -i s/test_one/gone/ test_till.py"
    agent.work = lambda turn: works(
        hiding if turn.iteration == 1 else "sed -i s/gone/test_one/ *.py; sed -i 's/+ 2/+ 1/' till.py"
    )
    end = await bot.say("ralph loop tidy")
    assert "missing or skipped:\n- test_till.py::test_one" in agent.of("work")[1].prompt
    assert "(before: 2 passing, 1 failing)" in end.text and not await changed(bot, path)


async def test_a_recipe_that_fails_costs_no_turn_and_the_user_may_go_on_without(bot, agent, shop):
    await shop(TILL, variables={"RALPH_SETUP_SHOP": "echo No such package >&2; exit 4"}, agent_turns="all")
    pause = await bot.say("ralph loop tidy")
    assert "exit code 4" in pause.text and "No such package" in pause.text and "/project setup" in pause.text
    assert not agent.turns
    assert "2 passing" in (await bot.press(pause, "Go on")).text


async def test_a_recipe_that_hangs_is_ended_and_status_says_installing_meanwhile(
    bot, agent, shop, monkeypatch, tmp_path
):
    await shop(TILL, variables={"RALPH_SETUP_SHOP": "touch begun; sleep 60"})
    await bot.send("ralph loop tidy")
    await eventually(lambda: list(tmp_path.glob("workspace/checkouts/*/begun")))
    await bot.send("/status")
    assert "installing" in (await bot.read()).text
    assert "No file had been changed" in (await bot.say("/cancel")).text
    monkeypatch.setattr(dependencies, "SETUP_MINUTES", 0.005)
    assert "took over" in (await bot.say("ralph loop tidy")).text and not agent.turns


async def test_a_missing_toolchain_is_named_with_its_cure(bot, agent, shop, monkeypatch, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for program in filter(None, map(shutil.which, ("git", "bwrap", "sh"))):
        (tools / Path(program).name).symlink_to(program)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(tools)]))
    await shop({"go.mod": "module shop\n"}, agent_turns="all")
    pause = await bot.say("ralph loop tidy")
    assert "needs `go`" in pause.text and "apt install golang-go" in pause.text and not agent.turns


async def test_a_linter_that_cannot_start_is_left_out_until_it_can(bot, agent, shop):
    await shop(TILL | {"Makefile": "lint:\n\t./linter\n", ".gitignore": "linter\n"})
    end = await bot.say("ralph loop tidy")
    assert all("make lint is left out" in message.text for message in (bot.holding("Loop started")[0], end))
    linter = "#!/bin/sh\necho old.py:1:1: F401 unused; test -e new.py && echo new.py:1:1: F401 unused; exit 1"
    agent.work = works(f"echo '{linter}' > linter; chmod +x linter; touch new.py")
    pause = await bot.say("ralph loop add a module")
    assert "new.py: F401" in pause.text and "old.py" not in pause.text


async def test_the_receipt_counts_once_lists_only_changed_tests_and_names_what_a_check_wrote(bot, agent, shop):
    path = await shop(TILL | {"test_more.py": TESTS, "notes.txt": "a\n"})
    agent.plan = plans("Tidy", checks=["python3 -m pytest -q", "echo b >> notes.txt", "grep -q 'n + 1' till.py"])
    agent.work = works(
        "printf '\\n\\ndef test_new():\\n    pass\\n' >> test_till.py; sed -i 's/(1)$/(2)/' test_more.py"
        "; echo >> till.py"
    )
    end = (await bot.say("ralph loop tidy")).text
    assert "5 passing (before: 4 passing), 1 added" in end and "Edited tests: test_more.py." in end
    assert "The checks changed notes.txt" in end and await changed(bot, path) == [
        "test_more.py",
        "test_till.py",
        "till.py",
    ]


async def test_loops_share_what_an_install_downloaded_and_nothing_that_an_agent_wrote(bot, agent, shop):
    recipe = "mkdir -p ~/.cache; ls ~/.cache > found; touch ~/.cache/wheel"
    path = await shop(TILL, variables={"RALPH_SETUP_SHOP": recipe})
    found = []
    agent.work = lambda turn: found.append(turn.read("found")) or works("touch a ~/.cache/poison")
    await bot.say("ralph loop tidy")
    await bot.say("ralph loop tidy again")
    assert found == ["", "wheel\n"] and await changed(bot, path) == ["a"]


async def test_a_repository_with_no_tests_is_said_to_have_none(bot, agent, shop):
    await shop({"README.md": "Shop"}, agent_turns="all")
    assert "unverified" in (await bot.say("ralph loop tidy")).text and not agent.of("setup")
    card = bot.holding("Ralph Loop started")[0].text
    assert "no tests" in card and "On shop, branch ralph/tidy" in card


async def test_a_restart_on_the_starting_commit_loses_no_work(bot, agent, shop, tmp_path):
    waits = "from os.path import exists\nwhile exists('hold') and not exists('a'):\n    open('there', 'w')\n"
    path = await shop(NEEDS_RATES | {"conftest.py": waits, ".gitignore": "rates.py\nhold\n"})
    agent.work = works("sh mk; touch a hold")
    await bot.send("ralph loop tidy")
    (there,) = await eventually(lambda: list(tmp_path.glob("workspace/checkouts/*/there")))
    await bot.stop()
    there.with_name("hold").unlink()
    await bot.restart()
    assert "2 passing" in (await bot.settled()).text and await changed(bot, path) == ["a"]


async def test_work_beside_what_the_recipe_made_is_committed_and_an_edit_of_that_is_kept(bot, agent, shop):
    path = await shop(TILL, variables={"RALPH_SETUP_SHOP": "mkdir gen; touch gen/made gen/edited"})
    agent.work = works("touch gen/new; echo more > gen/edited")
    end = (await bot.say("ralph loop tidy")).text
    assert await changed(bot, path) == ["gen/new"]
    assert "Not on the branch: gen/edited (made by the recipe)." in end and "gen/made" not in end


async def test_a_file_that_the_user_supplies_at_the_setup_pause_reaches_the_recipe(bot, agent, shop, tmp_path):
    await shop(TILL | {".gitignore": "*.env\n"}, variables={"RALPH_SETUP_SHOP": "touch made.env; cat own.env"})
    await bot.say("ralph loop tidy")
    (checkout,) = tmp_path.glob("workspace/checkouts/*")
    (checkout / "own.env").write_text("A=1")
    assert "2 passing" in (await bot.say("/retry")).text


async def test_tests_that_skip_for_a_declared_package_get_it(bot, agent, shop, index):
    skipping = "import pytest\n\n\ndef test_rates():\n    pytest.importorskip('rates')\n"
    await shop(TILL | {"test_rates.py": skipping, "requirements.txt": "rates\n"})
    assert "3 passing (before: 3 passing)" in (await bot.say("ralph loop tidy")).text


async def test_an_agents_recipe_that_cannot_run_twice_refuses_no_work(bot, agent, shop):
    await shop(NEEDS_RATES, agent_turns="all")
    agent.setup = answers(setup="mkdir gen && sh mk")
    assert "2 passing" in (await bot.say("ralph loop tidy")).text and len(agent.of("work")) == 1


async def test_a_revert_after_a_failed_install_installs_again(bot, agent, shop):
    await shop(NEEDS_RATES | {"mk": "rm -f rates.py; test ! -e bad && touch rates.py\n"}, agent_turns="all")
    agent.setup = answers(setup="sh mk")
    agent.work = lambda turn: works("touch bad" if turn.iteration == 1 else "rm bad")
    assert "2 passing" in (await bot.say("ralph loop tidy")).text and len(agent.of("work")) == 2


async def test_an_attached_env_file_reaches_the_recipe_and_is_not_taken_for_its_product(bot, agent, shop):
    path = await shop(TILL, variables={"RALPH_SETUP_SHOP": "cp .env made.env"})
    agent.work = answers(status="ask", summary="Go on?")
    await bot.say("ralph loop tidy", files={".env": "A=1"})
    await bot.restart()
    agent.work = works("cp made.env copy")
    end = (await bot.say("go on")).text
    assert "Not on the branch: .env (may hold a secret). Kept" in end and await changed(bot, path) == ["copy"]
