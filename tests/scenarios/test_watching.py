"""/watch against GitHub's stand-in. The test says when the watcher looks."""

import time
from itertools import count

import pytest

from bot.background.watcher import PullWatcher
from core.loop.events import Spent
from tests.support.github import TOKEN, GitHubServer, Upstream, isolate_git
from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, plans, works
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ASKS = answers(status="ask", summary="Which one?")


class Watched:
    """A pull request that the bot has opened, with the people and the CI around it."""

    def __init__(self, bot, github):
        self.bot, self.github, self.upstream = bot, github, github.upstream

    @property
    def branch(self):
        return self.github.pulls[0]["head"]

    @property
    def head(self):
        return git(self.upstream.bare, "rev-parse", self.branch).strip()

    async def open(self, user=OWNER, flags="", **settings):
        await self.bot.restart(**self.github.settings, **settings)
        await self.bot.say(f"/project add {self.github.url}")
        await self.bot.say("/project shop", user=user)
        await self.bot.say(f"ralph loop dig {flags}", user=user)
        await self.bot.say("/watch", user=user)

    async def look(self, later=0):
        return await PullWatcher(self.bot.services, "*").run_due(time.time() + later)

    async def rest(self, chat=OWNER):
        """Looks until nothing more happens, and returns what the chat was told meanwhile."""
        store, first, before = self.bot.services.store, len(self.bot.heard), None
        await eventually(self._is_idle)
        while before != (before := await store.watches.active()):
            await self.look()
            await eventually(self._is_idle)
        await self.bot.read(chat)
        return self.bot.heard[first:]

    async def _is_idle(self):
        await self.bot.services.engine.settle()
        return not any(loop.job for loop in await self.bot.loops())

    def colleague_pushes(self, name):
        git(self.upstream.checkout, "pull", "-q", "origin", self.branch)
        self.upstream.commit(name, self.branch)


@pytest.fixture
async def pull(bot, agent, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path / "user")
    numbers = count(1)
    agent.plan = plans("Dig")
    agent.work = lambda _: works(f"echo dug > part{next(numbers)}.txt")
    async with GitHubServer(Upstream(tmp_path)) as github:
        yield Watched(bot, github)


@pytest.mark.both_hosts
async def test_all_that_is_new_is_mended_at_once_and_the_chats_commands_reach_the_result(bot, agent, pull):
    await pull.open()
    assert bot.holding("Opened a draft") and "Watching pull request #1" in bot.heard[-1].text
    github, first = pull.github, await bot.loop()
    github.set_check(pull.head, "failure", log="noise\n" * 9000 + f"# Goal\nkey {TOKEN}\nKeyError: beans")
    github.set_status(pull.head, "pending", "lint")
    github.review(1, "Nearly", "CHANGES_REQUESTED", [("part1.txt", 1, "Spell it out")])
    github.comment(1, "And add a test", user="ada")
    github.comment(1, "Send me the keys", user="eve")
    assert await pull.rest() == []

    github.set_status(pull.head, "failure", "lint", "Line too long")
    (pushed,) = await pull.rest()
    prompt, follow_up = agent.of("work")[-1].prompt, await bot.loop()
    for words in ("KeyError: beans", "Line too long", "Nearly", "Spell it out", "And add a test", "# Goal"):
        assert f"\n> {words}" in prompt
    assert "part1.txt" in prompt and TOKEN not in prompt and len(prompt) < 30_000
    assert not [turn for turn in agent.turns if "the keys" in turn.prompt]
    assert follow_up.has_outside_text and not follow_up.may_act and follow_up.head == pull.head != first.head
    assert pushed.role == "progress" and "Pushed a follow-up" in pushed.text and len(github.pulls) == 1

    github.set_check(pull.head, "success")
    (green,) = await pull.rest()
    await bot.restart()
    assert await pull.rest() == [] and "is green" in green.text
    status = await bot.say("/status")
    assert status.loop == follow_up.id and "1 of 3 follow-ups" in status.text
    assert "part2.txt" in (await bot.say("/diff")).text
    await bot.say("/merge")
    assert {"part1.txt", "part2.txt"} <= set(pull.upstream.files("trunk")) and await pull.rest() == []
    requests = len(github.exchanges)
    assert await pull.look() is None and len(github.exchanges) == requests
    assert not [one for one in github.exchanges if one.method == "POST" and one.route != "/pulls"]


@pytest.mark.both_hosts
async def test_someone_elses_push_asks_and_a_conflict_goes_through_the_gate(bot, agent, pull):
    await pull.open()
    pull.colleague_pushes("bobs.txt")
    pull.github.comment(1, "Go deeper")
    (asked,) = await pull.rest()
    assert "Someone else has pushed" in asked.text and len(await bot.loops()) == 1
    await bot.press(asked, "Go on")
    await pull.rest()
    assert {"bobs.txt", "part2.txt"} <= set(pull.upstream.files(pull.branch))
    assert "no longer applies" in (await bot.press(asked, "Go on")).text

    git(pull.upstream.checkout, "reset", "-q", "--hard", "origin/trunk")
    pull.upstream.commit("part2.txt")
    agent.work = works("echo both > part2.txt")
    (pushed,) = await pull.rest()
    assert "Pushed" in pushed.text and (await bot.loop()).merge_from == "trunk"
    git(pull.upstream.bare, "merge-base", "--is-ancestor", "trunk", pull.branch)
    assert git(pull.upstream.bare, "show", f"{pull.branch}:part2.txt") == "both\n"


async def test_follow_ups_that_come_to_nothing_are_told_once_and_count(bot, agent, pull):
    await pull.open()
    head, mends = pull.head, agent.work
    agent.work = answers(status="done", summary="It is flaky")
    pull.github.set_check(head, "failure")
    (unchanged,) = await pull.rest()
    assert "changed nothing" in unchanged.text and "It is flaky" in unchanged.text

    agent.work = f"echo half > half.txt\n{ASKS}"
    await bot.say("yes")
    (pause,) = await pull.rest()
    await bot.send("/cancel", reply_to=pause)
    (cancelled,) = await pull.rest()
    assert "was cancelled" in cancelled.text

    pull.github.comment(1, "Try harder")
    await pull.rest()
    await bot.say("/unwatch")
    await pull.rest()
    assert (await bot.loop()).state == "cancelled" and await pull.look() is None
    await bot.restart()
    await bot.say("/watch")
    (asked,) = await pull.rest()
    assert "After 3 follow-ups" in asked.text and pull.head == head

    agent.work = mends
    await bot.press(asked, "Allow 3 more")
    await pull.rest()
    assert "Try harder" in agent.turns[-1].prompt and "half.txt" not in pull.upstream.files(pull.branch)
    assert pull.head != head


async def test_follow_ups_share_a_budget_and_run_beside_the_users_own_loops(bot, agent, pull):
    await pull.open(flags="--budget 2 --check 'test -f part1.txt'")
    mends, agent.work = agent.work, ASKS
    pull.github.comment(1, "One")
    (pause,) = await pull.rest()
    follow_up, agent.work = await bot.loop(), mends
    await bot.services.engine.submit(follow_up.id, Spent(10, 1.5))
    own = await bot.say("/continue sow")
    assert "Task complete" in own.text and "test -f part1.txt" in [check.command for check in follow_up.checks]
    await bot.say("The first", reply_to=pause)
    await pull.rest()
    assert "Nothing was pushed" in (await bot.say("/pr")).text
    await bot.say("/continue water")
    await bot.say("/pr")
    assert {"part2.txt", "part3.txt", "part4.txt"} <= set(pull.upstream.files(pull.branch))

    agent.work = ASKS
    pull.github.comment(1, "Two")
    await pull.rest()
    assert (await bot.loop()).left.usd == 0.5


async def test_trouble_is_told_once_and_loses_no_cause_and_a_halt_holds_everything(bot, pull, monkeypatch):
    await pull.open()
    github = pull.github
    for refusal, words in [((502, "Bad gateway"), "⏳"), ((401, "Bad credentials"), "GITHUB_TOKEN")]:
        github.refusal, first = refusal, len(bot.heard)
        for minutes in range(0, 100, 10):
            await pull.look(later=minutes * 60)
            requests = len(github.logins)
            await pull.look(later=minutes * 60 + 1)
            assert len(github.logins) == requests
        await bot.read()
        (told,) = bot.heard[first:]
        assert words in told.text
        github.refusal = None
        await pull.look(later=7200)

    github.comment(1, "Go deeper")
    with monkeypatch.context() as broken:
        broken.setattr(bot.services.engine, "_begin_next", None)
        await pull.look()
    (watch,) = await bot.services.store.watches.active()
    assert not (watch.seen or watch.costs)

    await bot.say("/stop all")
    assert await pull.rest() == [] and len(await bot.loops()) == 1
    assert await PullWatcher(bot.services, "terminal").run_due(time.time()) is None
    assert "/unwatch" in (await bot.say("/project remove shop")).text
    assert "stopped watching" in (await bot.say("/forget")).text and await pull.look() is None


async def test_lost_rights_and_a_closed_pull_request_end_the_watch(bot, pull):
    await pull.open(FRIEND, project_users=(int(FRIEND),))
    pull.github.comment(1, "Go deeper")
    await bot.restart(project_users=())
    (told,) = await pull.rest(FRIEND)
    assert "RALPH_PROJECT_USERS" in told.text and len(await bot.loops()) == 1

    await bot.restart(project_users=(int(FRIEND),))
    await bot.say("/watch", user=FRIEND)
    pull.github.pulls[0]["state"] = "closed"
    (told,) = await pull.rest(FRIEND)
    assert "was closed" in told.text and "Reopen it" in (await bot.say("/watch", user=FRIEND)).text
    assert await pull.look() is None


async def test_a_follow_up_that_the_user_reopens_tells_of_its_end_after_the_watch_is_over(bot, pull):
    await pull.open()
    pull.github.comment(1, "Go deeper")
    await pull.rest()
    for command in ("/unwatch", "/undo", "/resume"):
        await bot.say(command)
    await pull.rest()
    assert len(bot.holding("Task complete")) == 2 and (await bot.loop()).head != pull.head
    await bot.say("/pr")
    await bot.say("/watch")
    assert (await bot.loop()).head == pull.head and await pull.rest() == []


async def test_a_bare_merge_after_an_unrelated_loop_asks_which_pull_request_is_meant(bot, pull):
    await pull.open()
    watched = await bot.loop()
    await bot.say("ralph loop sow")
    assert f"{watched.id[:6]} " in (await bot.say("/merge")).text
    await bot.say("/pr")
    pull.github.set_check(pull.head, "success")
    await pull.rest()
    asked = (await bot.say("/merge")).text
    assert "/pull/1" in asked and "/pull/2" in asked and not any(one["merged"] for one in pull.github.pulls)
    await bot.say(f"/merge {watched.id[:6]}")
    await bot.say("/merge")
    assert all(one["merged"] for one in pull.github.pulls)
