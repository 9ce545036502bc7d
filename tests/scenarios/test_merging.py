"""A loop that first merges a branch of the project's origin."""

from dataclasses import replace
from pathlib import Path

import pytest

from bot.chat.commands import starting
from bot.chat.new_loop import new_loop
from core.git.repository import Repository
from core.loop.merge_events import only_merging
from tests.support.harness import choose, git
from tests.support.requirements import needs
from tests.support.scripted import answers, plans, works
from tests.support.web import PUBLIC, Site, resolving

pytestmark = pytest.mark.slow

FILES = {
    "shop.py": "PRICE = 1\n\n\n\n\n\nTAX = 1\n",
    "test_price.py": "import shop\n\n\ndef test_price():\n    assert shop.PRICE\n",
    "test_old.py": "def test_old():\n    pass\n",
    "test_tax.py": "import shop\n\n\ndef test_tax():\n    assert shop.TAX == 1\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
}


def commit(path, message, **files):
    for name, text in files.items():
        file = path / name.replace("__", ".")
        file.write_text(text) if text else file.unlink()
    git(path, "add", "-A")
    git(path, "commit", "-qm", message)


@pytest.fixture
async def shops(bot, project, tmp_path, monkeypatch):
    """The user's repository, which has raised the price, and its origin. Every new loop only merges."""
    origin = project(FILES)
    git(tmp_path, "clone", "-q", str(origin), "mine")
    commit(mine := tmp_path / "mine", "Raise the price", shop__py=FILES["shop.py"].replace("PRICE = 1", "PRICE = 2"))
    await choose(bot, mine)
    as_new_loops(monkeypatch, lambda loop: only_merging(loop, "main"))
    return mine, origin


def as_new_loops(monkeypatch, change):
    monkeypatch.setattr(starting, "new_loop", lambda *given, **more: change(new_loop(*given, **more)))


async def history(bot, mine):
    return git(mine, "log", "--first-parent", "--format=%s", f"main..{(await bot.loop()).branch}").splitlines()


@pytest.mark.both_hosts
async def test_a_clean_merge_takes_no_turn_whatever_the_other_side_did_to_the_tests(bot, agent, shops):
    mine, origin = shops
    commit(
        origin,
        "Change the tax",
        shop__py=FILES["shop.py"].replace("TAX = 1", "TAX = 5"),
        test_tax__py=FILES["test_tax.py"].replace("== 1", "> 0"),
        test_old__py="",
        test_red__py="def test_red():\n    assert False\n",
        test__key="a key for the tests",
    )
    before = git(mine, "for-each-ref", "refs/remotes", "refs/heads/main")
    end = await bot.say("ralph loop --critic architect merge")
    loop = await bot.loop()
    assert "Task complete" in end.text and "Edited tests" not in end.text and not agent.turns
    assert "only a merge" in end.text and loop.grade == "unverified"
    assert await history(bot, mine) == ["Merge branch 'main'"] and loop.verdict.added_tests == 0
    assert git(mine, "rev-parse", f"{loop.head}^2") == git(origin, "rev-parse", "main")
    assert git(mine, "show", f"{loop.branch}:test.key") == "a key for the tests"
    assert git(mine, "for-each-ref", "refs/remotes", "refs/heads/main") == before


async def test_what_only_the_merge_breaks_is_mended_in_a_commit_of_its_own(bot, agent, shops):
    mine, origin = shops
    commit(origin, "Pin the price", test_pin__py="import shop\n\n\ndef test_pin():\n    assert shop.PRICE == 1\n")
    agent.work = works("sed -i 's/PRICE = 2/PRICE = 1/' shop.py", commit="Keep the pinned price")
    assert "Task complete" in (await bot.say("ralph loop merge")).text and "test_pin" in agent.turns[0].prompt
    assert await history(bot, mine) == ["Keep the pinned price", "Merge branch 'main'"]


@pytest.mark.both_hosts
async def test_conflict_markers_are_refused_and_never_published(bot, agent, shops):
    mine, origin = shops
    commit(origin, "Raise it more", shop__py=FILES["shop.py"].replace("PRICE = 1", "PRICE = 3"))
    agent.work = works("sed -i '/^[<>]/d' shop.py")
    paused = await bot.say("ralph loop merge")
    assert "- shop.py" in agent.turns[0].prompt and "markers are still in shop.py" in paused.text
    assert await history(bot, mine) == []
    await bot.restart()
    agent.work = works("sed -i '/^=/d; /= 2/d' shop.py", commit="Take the higher price")
    assert "Task complete" in (await bot.say("/resume")).text
    loop = await bot.loop()
    assert git(mine, "log", "-1", "--format=%B", loop.branch).strip() == "Merge branch 'main'\n\nTake the higher price"
    assert await history(bot, mine) == ["Merge branch 'main'"] and loop.grade == "unverified"
    await bot.say("/undo")
    assert "not on the branch" in (await bot.say("/cancel")).text
    assert git(mine, "rev-parse", loop.branch).strip() == loop.head


async def test_a_goal_is_worked_on_after_the_merge(bot, agent, shops, monkeypatch):
    mine, origin = shops
    commit(origin, "Add hours", hours="9-5")
    as_new_loops(monkeypatch, lambda loop: replace(loop, merge_from="main"))
    agent.plan, agent.work = plans("Copy the hours"), works("cp hours sign")
    assert "Files: sign\n" in (await bot.say("ralph loop copy")).text
    assert await history(bot, mine) == ["Copy the hours", "Merge branch 'main'"]


async def test_undo_does_not_claim_to_take_back_a_clean_merge(bot, shops):
    commit(shops[1], "Add hours", hours="9-5")
    await bot.say("ralph loop merge")
    assert "never a merge" in (await bot.say("/undo")).text and (await bot.loop()).state == "done"


@needs("bwrap", "curl")
async def test_the_checks_of_a_merge_reach_the_hosts_that_the_project_allows(bot, shops, monkeypatch):
    fetch = "import subprocess\n\n\ndef test_fetch():\n    subprocess.check_call(['curl', '-sf', 'seeds.example'])\n"
    commit(shops[1], "Fetch the seeds", test_fetch__py=fetch)
    resolving(monkeypatch, {"seeds.example": [PUBLIC]})
    with Site() as upstream:
        monkeypatch.setenv("http_proxy", upstream.url)
        await bot.restart(network="ask", sandbox="bubblewrap")
        await bot.say("/hosts add seeds.example")
        assert "Task complete" in (await bot.say("ralph loop merge")).text
    assert not (await bot.loop()).red_at_baseline and not bot.holding("refused")


async def test_a_branch_that_origin_lacks_is_named(bot, shops, monkeypatch):
    as_new_loops(monkeypatch, lambda loop: only_merging(loop, "trunk"))
    assert "Could not fetch trunk" in (await bot.say("ralph loop merge")).text


async def test_a_merge_that_broke_off_is_made_again(bot, agent, shops, monkeypatch):
    mine, origin = shops
    commit(origin, "Close the shop", shop__py="", test_price__py="", test_tax__py="")

    async def dies(*_):
        raise OSError("The power went.")

    with monkeypatch.context() as patch:
        patch.setattr(Repository, "move_to", dies)
        await bot.say("ralph loop merge")
    assert await history(bot, mine) == [] and Path((await bot.loop()).directory, "test_tax.py").exists()
    agent.work = "rm shop.py\n" + answers(status="done")
    assert "Task complete" in (await bot.say("/resume")).text and "- shop.py" in agent.turns[0].prompt
    assert await history(bot, mine) == ["Merge branch 'main'"]
