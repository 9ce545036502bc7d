"""A goal that begins with a repository's address is worked on there."""

import json
import time
from pathlib import Path

import pytest

from bot.background.scheduler import Scheduler
from tests.support.github import TOKEN, GitHubServer, Upstream, isolate_git
from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, finishes, plans, works

pytestmark = pytest.mark.slow

SHOP = "https://github.com/ada/shop"


@pytest.fixture
def upstream(tmp_path, monkeypatch, agent):
    """Git takes github.com to mean a folder."""
    isolate_git(monkeypatch, tmp_path / "user")
    git(tmp_path, "config", "--global", f"url.{tmp_path}/served/.insteadOf", "https://github.com/")
    agent.plan = plans("Dig")
    return Upstream(tmp_path)


async def names(bot):
    return [project.name for project in await bot.services.store.projects.all()]


async def test_the_loop_runs_there_and_the_choice_stays(bot, upstream):
    await bot.restart(projects=f"mine={upstream.checkout}")
    await bot.say("/project mine")
    assert "Task complete" in (await bot.say("Start Ralph Loop on Github.com/ada/shop: add a dessert")).text
    loop = await bot.loop()
    assert (loop.project.url, loop.goal) == (SHOP, "Github.com/ada/shop: add a dessert")
    assert loop.branch == "ralph/add-a-dessert" and "part1.txt" in git(loop.project.path, "ls-tree", loop.branch)
    await bot.say("ralph loop dig")
    assert (await bot.loop()).project.name == "mine"


async def test_a_known_address_is_reused_and_a_namesake_gets_a_free_name(bot, upstream, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", upstream.bare, tmp_path / "served/bob/shop.git")
    for address in (SHOP, "git@github.com:Ada/shop.git", "github.com/bob/shop", "github.com/bob/shop.git"):
        await bot.say(f"/ralph {address} dig")
        await bot.say("/cancel")
    assert [loop.project.name for loop in await bot.loops()] == ["shop", "shop", "shop-2", "shop-2"]
    assert (await bot.loop()).title == "dig"
    assert "shop-2" in (await bot.say("/project add github.com/bob/shop")).text


async def test_a_link_to_a_file_is_only_text(bot, upstream):
    await bot.say(f"ralph loop {SHOP}/blob/trunk/README sum it up")
    assert (await bot.loop()).project is None and not await names(bot)


async def test_only_the_owner_has_a_repository_cloned(bot, upstream):
    assert "belong to the owner" in (await bot.say(f"ralph loop {SHOP} dig", user=FRIEND)).text
    await bot.restart(project_users=FRIEND)
    assert "Only the owner" in (await bot.say(f"ralph loop {SHOP} dig", user=FRIEND)).text
    assert not await bot.loops() and not await names(bot)


@pytest.mark.parametrize(
    "messages",
    [
        [f"/ralph {SHOP} --budget 3"],
        ["/ralph --budget 3", SHOP],
        [f"{SHOP} --budget 3 --mode guarded", "/run"],
        [SHOP, "Run it in Ralph loop --budget 3 --mode guarded"],
    ],
)
async def test_an_address_alone_asks_for_the_task(bot, upstream, messages):
    replies = [await bot.say(text) for text in messages]
    assert "What is the task?" in replies[-1].text and not await bot.loops()
    await bot.say("add tea")
    loop = await bot.loop()
    assert (loop.goal, loop.project.name) == (f"{SHOP} add tea", "shop")
    assert (loop.mode.name, loop.limits.budget_usd) == ("guarded", 3)


async def test_an_attached_task_needs_no_words_after_the_address(bot, upstream):
    prd = {"project": "Tea", "userStories": [{"id": "T-1", "title": "Brew", "acceptanceCriteria": ["It is hot"]}]}
    await bot.say(SHOP, files={"prd.json": json.dumps(prd)})
    loop = await bot.loop()
    assert (loop.project.name, loop.mode.name) == ("shop", "prd") and SHOP not in loop.goal + loop.title


@pytest.mark.parametrize("way", ["ralph loop {} dig", "{} dig", "ralph loop {}", "/schedule hourly {} dig"])
async def test_a_login_is_kept_nowhere(bot, upstream, agent, way):
    reply = await bot.say(way.format("https://ada:hunter2@github.com/ada/shop"))
    if "Shall I" in reply.text:
        await bot.press(reply, "Run it")
    elif "What is the task" in reply.text:
        await bot.say("dig")
    assert await names(bot) == ["shop"] and len(bot.holding("did not keep the login")) == 1
    assert "hunter2" not in str([bot.heard, agent.turns])
    assert not [path for path in bot.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


async def test_an_address_that_cannot_be_cloned_starts_nothing(bot, upstream):
    missing = await bot.say("ralph loop github.com/ada/shoe dig")
    assert "does not appear to be a git repository" in missing.text and "send the task again" in missing.text
    async with GitHubServer(upstream) as github:
        assert "GITHUB_TOKEN" in (await bot.say(f"ralph loop {github.url} dig")).text
        assert not await bot.loops() and not await names(bot)
        await bot.restart(github_token=TOKEN, github_api_url=github.api_url)
        assert "Task complete" in (await bot.say(f"ralph loop {github.url} dig")).text


async def test_follow_ups_stay_on_that_project_until_another_is_chosen(bot, upstream, agent):
    agent.work = lambda turn: works(f"touch file{len(agent.turns)}")
    await bot.restart(projects=f"mine={upstream.checkout}")
    await bot.say("/project mine")
    await bot.say(f"ralph loop {SHOP} dig")
    await bot.say("/continue sow")
    await bot.press(await bot.say("water"), "Follow up")
    first, second, third = await bot.loops()
    assert first.project.path == second.project.path == third.project.path
    assert (second.start_from, third.start_from) == (first.branch, second.branch)
    await bot.say("/project mine")
    assert "No loop has run on mine" in (await bot.say("/continue weed")).text


async def test_a_schedule_runs_there(bot, upstream):
    await bot.say("/timezone UTC")
    assert "dig on shop" in (await bot.say(f"/schedule hourly {SHOP}: dig")).text
    assert "no task" in (await bot.say(f"/schedule hourly {SHOP}")).text
    await Scheduler(bot.services, "*").run_due(time.time() + 3601)
    assert (await bot.loop()).project.url == SHOP
    assert (await bot.services.store.chats.get(OWNER)).project == ""


def test_from_the_shell_it_is_run_answered_and_continued(cli, upstream, agent):
    agent.work = answers(status="ask", summary="Which tea?")
    cli("run", f"{upstream.bare}: add tea", exits=3, cwd=upstream.checkout)
    agent.work = finishes
    cli("reply", "green", cwd=upstream.checkout)
    agent.work = works("test -f part1.txt && touch milk")
    cli("run", "--continue", "add milk")
    (clone,) = Path(cli.env["RALPH_WORKSPACE"]).glob("projects/shop-*.git")
    assert "milk" in git(clone, "ls-tree", "ralph/add-milk") and "ralph/" not in git(upstream.checkout, "branch")


def test_a_project_named_in_the_shell_must_be_at_that_address(cli, upstream):
    refused = cli("run", "/srv/blog.git dig", "--project", upstream.checkout, exits=2)
    assert "/srv/blog.git" in refused.stderr and "--project" in refused.stderr and not cli.loops()
    cli("run", f"{upstream.bare} dig", "--project", upstream.checkout)
    assert "ralph/dig" in git(upstream.checkout, "branch")
