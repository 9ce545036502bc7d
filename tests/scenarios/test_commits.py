"""The history that a loop leaves on its branch."""

import json

import pytest

from core.loop.events import PauseAsked
from tests.support.harness import changed, choose, git
from tests.support.scripted import answers, fails, finishes, plans, prints, works
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

STORIES = {"userStories": [{"id": "S-1", "title": "Scan", "passes": False}, {"id": "S-2", "title": "Print"}]}
ASKS = "echo 1 > half.txt\n" + answers(status="ask", summary="Which colour?")


@pytest.fixture
async def shop(bot, agent, project):
    await choose(bot, path := project({"README": "shop"}))
    git(path, "config", "user.name", "Shop Keeper")
    git(path, "config", "user.email", "keeper@example.com")
    agent.plan = plans("Paint")
    return path


async def log(bot, shop, form="%s"):
    loop = await bot.loop()
    assert git(shop, "rev-parse", loop.branch).strip() == loop.head
    return git(shop, "log", "--reverse", f"--format={form}", f"main..{loop.branch}").strip().splitlines()


async def test_a_commit_has_the_agents_whole_message_and_the_users_name(bot, agent, shop):
    git(shop, "config", "commit.gpgsign", "true")
    git(shop, "config", "gpg.program", "false")
    await bot.say("/secret PAINT_KEY s3cr3t-value")
    subject = "feat: " + "paint " * 30 + "it"
    agent.work = works("touch wall", commit=f"{subject}\n\n#12 asked for s3cr3t-value.")
    await bot.say("ralph loop paint", files={"colours.csv": "red"})
    assert await log(bot, shop, "%an %ae%n%B") == [
        "Shop Keeper keeper@example.com",
        subject,
        "",
        "#12 asked for $PAINT_KEY.",
    ]
    assert "- Open the shop" in agent.of("work")[0].prompt and "Open the shop" not in agent.of("plan")[0].prompt
    await bot.say("/undo")
    assert changed(shop, await bot.loop()) == ["colours.csv"]


async def test_without_a_message_a_long_step_is_shortened_at_a_clause(bot, agent, shop):
    agent.plan = plans("Document `dotenv check` in README.md under Command-line Interface and in the changelog too")
    await bot.say("ralph loop document it")
    subject, *body = await log(bot, shop, "%B")
    assert subject == "Document `dotenv check` in README.md under Command-line Interface"
    assert "in the changelog too" in " ".join(body)


@pytest.mark.parametrize(
    "first", ["touch half; exit 1", f"touch half\n{fails('No')}", works("touch half", commit="Try")]
)
async def test_a_failed_attempt_is_amended_by_the_turn_that_mends_it(bot, agent, shop, first):
    agent.work = lambda turn: first if turn.iteration == 1 else works("touch wall", commit="Paint the wall")
    await bot.say("ralph loop --check 'test -f wall' paint")
    assert await log(bot, shop) == ["Paint the wall"] and "amend the last commit" in agent.of("work")[1].prompt
    await bot.say("/undo")
    assert changed(shop, await bot.loop()) == []


async def test_a_repeat_loop_has_a_commit_for_each_piece_of_work(bot, agent, shop):
    promise = "\n" + prints("<promise>OK</promise>")
    turns = ["touch a\n" + prints("Added the first coat. It is wet."), "touch b" + promise]
    turns.append("touch wall\n" + answers(commit="Finish the wall") + promise)
    agent.work = lambda turn: turns[turn.iteration - 1]
    await bot.say("/ralph_loop paint --completion-promise OK --check 'test -f wall'")
    assert await log(bot, shop) == ["Added the first coat", "Finish the wall"]


@pytest.mark.both_hosts
async def test_ticks_join_their_story_and_an_undo_reads_like_gits_own(bot, agent, shop):
    agent.cleanup = works("rm part1.txt")
    await bot.say("--check 'test -f part1.txt'", files={"stories.json": json.dumps(STORIES)})
    assert await log(bot, shop) == ["S-1: Scan", "S-2: Print"]
    first, second = await log(bot, shop, "%H")
    await bot.say("/undo")
    await bot.say("/undo")
    assert (await log(bot, shop, "%s|%b"))[-3:] == [
        f'Revert "S-2: Print"|This reverts commit {second}.',
        "",
        f'Revert "S-1: Scan"|This reverts commit {first}.',
    ]
    assert len(await log(bot, shop)) == 4


async def test_work_that_a_pause_and_a_restart_broke_off_gets_the_last_turns_message(bot, agent, shop):
    agent.work = "touch wall; sleep 60"
    await bot.send("ralph loop paint")
    await eventually(lambda: agent.of("work") and (agent.of("work")[0].directory / "wall").exists())
    await bot.services.engine.submit((await bot.loop()).id, PauseAsked(at_once=True))
    await bot.settled()
    assert await log(bot, shop) == ["Paint"]
    agent.work = works("true", commit="Paint the wall")
    await bot.restart()
    await bot.say("/resume")
    assert await log(bot, shop) == ["Paint the wall"]
    await bot.say("/undo")
    assert changed(shop, await bot.loop()) == []


@pytest.mark.parametrize("sharing", ["tag", "push", "tag during the next step"])
async def test_a_draft_that_someone_else_has_is_never_rewritten(bot, agent, shop, tmp_path, sharing):
    agent.plan, agent.work = plans("Paint", "Dry"), ASKS
    await bot.say("ralph loop paint")
    paused = await bot.loop()

    def work(turn):
        if sharing != "push" and turn.step == 2:
            git(shop, "tag", "-f", "mine", paused.head)
        return finishes(turn)

    if sharing == "push":
        git(tmp_path, "init", "-q", "--bare", "origin.git")
        git(shop, "config", "remote.origin.url", str(tmp_path / "origin.git"))
        await bot.say("/pr")
    elif sharing == "tag":
        git(shop, "tag", "mine", paused.head)
    agent.work = work
    await bot.say("red")
    assert paused.head in await log(bot, shop, "%H") and (await bot.loop()).branch == paused.branch
    assert git(shop, "rev-list", "--merges", "--count", paused.branch).strip() == str(int("during" in sharing))


async def test_the_users_file_is_their_commit_and_outlasts_an_undo(bot, agent, shop):
    agent.work = lambda turn: ASKS if turn.iteration == 1 else works("touch wall", commit="Paint it red")
    await bot.say("ralph loop paint")
    await bot.say("this one", files={"colour.txt": "red"})
    assert await log(bot, shop, "%an: %s") == [
        f"Shop Keeper: {one}" for one in ("Paint", "Add colour.txt", "Paint it red")
    ]
    await bot.say("/undo")
    assert changed(shop, await bot.loop()) == ["colour.txt"]
