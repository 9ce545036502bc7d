"""/pr, /diff all and /merge, on a plain remote, on GitHub's stand-in and on a real Gitea."""

from dataclasses import replace

import aiohttp
import pytest

from bot.background.retention import tidy
from bot.chat.pull_requests import publish
from bot.chat.texts.description import description
from core.loop.task import NamedIssue
from core.loop.verdict import Verdict
from core.projects.forges.github import GitHub
from storage.sqlite.pulls import Pulls
from tests.support.github import TOKEN, GitHubServer, Upstream, isolate_git
from tests.support.harness import FRIEND, OWNER, choose, git
from tests.support.requirements import needs
from tests.support.scripted import answers, plans, works
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

HOSTILE = (
    "Thanks @bob. Fixes #1 <img src=http://127.0.0.1:9/a.png> ![b](http://127.0.0.1:9/b.png) [[c.png]]\n\n```\nopen"
)


@pytest.fixture
def upstream(tmp_path, monkeypatch, agent):
    isolate_git(monkeypatch, tmp_path / "user")
    agent.plan = plans("Dig")
    return Upstream(tmp_path)


@pytest.fixture
async def github(bot, upstream):
    async with GitHubServer(upstream) as server:
        await bot.restart(**server.settings)
        await bot.say(f"/project add {server.url}")
        yield server


async def work(bot, agent, command, name, **result):
    agent.work = works(f"echo {name} > {name}", **{"report": f"Made **{name}**.", "commit": f"Add {name}"} | result)
    await bot.say(f"{command} make {name}")
    return await bot.loop()


async def said(bot, text):
    return (await bot.say(text)).text


async def test_a_chain_goes_to_one_branch_of_a_plain_remote(bot, agent, upstream):
    (upstream.checkout / "mine").write_text("mine")
    git(upstream.checkout, "add", "mine")
    git(upstream.checkout, "commit", "-m", "Try something")
    await choose(bot, upstream.checkout)
    first = await work(bot, agent, "ralph loop", "beans")
    await work(bot, agent, "/continue", "peas")
    whole, own = await said(bot, "/diff all"), await said(bot, "/diff")
    assert all(f"+{name}" in whole for name in ("mine", "beans", "peas")) and "README" not in whole
    assert "+beans" not in own
    pushed = await said(bot, f"/pr {first.id[:6]}")
    assert "1 unpushed commit of your own, from before the loop:\n• Try something" in pushed
    assert "your own" not in await said(bot, "/pr")
    assert upstream.refs() == [first.branch, "trunk"]
    assert upstream.files(first.branch) == ["README", "beans", "mine", "peas"]
    assert "holds the work of loop" in await said(bot, f"/pr {first.id[:6]}")
    assert "on no forge" in await said(bot, "/merge")

    await bot.say("/undo")
    assert len(bot.holding("still has that change")) == 1
    await bot.say("/pr")
    assert "peas" not in upstream.files(first.branch)
    await bot.say("/resume")
    await bot.say("/undo")
    assert len(bot.holding("still has that change")) == 1

    git(upstream.checkout, "remote", "remove", "origin")
    assert "+beans" in await said(bot, "/diff all") and bot.holding("could not ask origin")


async def test_the_base_is_the_branch_that_the_loop_began_on_if_origin_has_it(bot, agent, github):
    path = github.upstream.checkout
    git(path, "checkout", "-b", "next")
    github.upstream.commit("draft", "next")
    git(path, "remote", "set-url", "origin", github.url)
    await choose(bot, path)
    agent.plan = plans("Dig", "Sow")
    await bot.say("ralph loop " + "dig and sow " * 30)
    git(path, "checkout", "-b", "local")
    await bot.say("/pr")
    agent.plan = plans("Dig")
    loop = await work(bot, agent, "ralph loop", "peas")
    await bot.say("/pr")
    assert [pull["base"] for pull in github.pulls] == ["next", "trunk"]
    assert [pull["title"] for pull in github.pulls] == ["Garden guide"] * 2 and loop.started_on == "local"


async def test_follow_ups_renew_one_description_until_a_person_edits_it(bot, agent, github):
    first = await work(bot, agent, "ralph loop", "beans", report=f"Made **beans** with dummy-4711 and {TOKEN}.")
    await bot.say("/secret LATE_KEY dummy-4711")
    opened = await bot.say("/pr")
    (pull,) = github.pulls
    assert pull["title"] == "Add beans"
    assert "1 new commit:\n• Add beans" in opened.text and [button.label for button in opened.buttons] == [
        "Watch",
        "Merge",
    ]
    assert "4711" not in pull["body"] and "dummy0123" not in pull["body"] and "unverified" in pull["body"]
    await work(bot, agent, "/continue", "peas")
    assert "1 new commit" in await said(bot, "/pr")
    assert "Made **beans**" in pull["body"] and "Made **peas**" in pull["body"]
    edited = pull["body"] = pull["body"].replace("peas", "sweet peas")
    await work(bot, agent, "/continue", "kale")
    assert "left that as it is" in await said(bot, "/pr") and pull["body"] == edited
    assert len(github.pulls) == 1 and "kale" in github.upstream.files(first.branch)

    theirs = github.upstream
    git(theirs.checkout, "pull", "origin", first.branch)
    theirs.commit("theirs", first.branch)
    assert "someone else has pushed" in await said(bot, "/pr")
    assert "someone else has pushed" in await said(bot, "/merge")
    pull["state"] = "closed"
    assert "is closed. Reopen it" in await said(bot, "/pr") and "is closed" in await said(bot, "/merge")
    await bot.say("/pr new")
    await bot.say("/pr")
    _, second = github.pulls
    assert theirs.files(second["head"]) == ["README", "beans", "kale", "peas"] and second["base"] == "trunk"


async def test_a_description_gives_a_caution_once_and_no_cost(bot, agent, github):
    loop = await work(bot, agent, "ralph loop", "beans")
    first = replace(loop, cost_usd=1.25, verdict=Verdict(cautions=("No mypy.",)))
    second = replace(first, verdict=Verdict(cautions=("No mypy.", "No ruff.")))
    text = description([first, second], [], loop.head)
    assert [text.count(words) for words in ("No mypy.", "No ruff.", "# Evidence", "unverified")] == [1, 1, 1, 2]
    assert "1.25" not in text


async def test_a_released_pull_request_is_found_for_a_follow_up(bot, agent, github):
    first = await work(bot, agent, "ralph loop", "beans")
    await bot.services.queries.push(first)
    await GitHub(github.api_url, TOKEN).pull_request("ada/shop", first.branch, "Beans", "The old receipt")
    await work(bot, agent, "/continue", "peas")
    assert "already open" in await said(bot, "/pr")
    (pull,) = github.pulls
    assert "Made **peas**" in pull["body"] and "peas" in github.upstream.files(first.branch)


class Killed(BaseException):
    pass


async def test_a_kill_at_any_write_opens_no_second_pull_request(bot, agent, github, monkeypatch):
    await work(bot, agent, "ralph loop", "beans")
    put = Pulls.put
    rounds = [("/pr", 1), ("/pr new", 1), ("/pr new", 2), ("/pr new", 3)]
    for expected, (command, fatal) in enumerate(rounds, 1):
        writes = []

        async def dying(self, record, writes=writes, fatal=fatal):
            writes.append(record)
            if len(writes) == fatal:
                raise Killed
            await put(self, record)

        monkeypatch.setattr(Pulls, "put", dying)
        with pytest.raises(Killed):
            await bot.send(command)
        await bot.restart()
        assert (await bot.say(command)).text.endswith(f"/pull/{expected}")
        assert len(github.pulls) == len(github.upstream.refs()) - 1 == expected


async def test_merge_refuses_all_but_the_green_commit_that_the_gate_passed(bot, agent, github):
    first = await work(bot, agent, "ralph loop", "beans")
    assert "/pr opens one" in await said(bot, "/merge")
    shown = await bot.say("/pr")
    (pull,) = github.pulls
    for conclusion, reason in (
        (None, "still running: tests"),
        ("failure", "failed: tests"),
        ("cancelled", "cancelled"),
    ):
        github.set_check(first.head, conclusion)
        assert reason in await said(bot, "/merge unchecked")
    github.set_check(first.head, "success")
    assert "belong to the owner" in (await bot.say("/merge", user=FRIEND, chat=OWNER)).text
    assert "Write /merge or" in await said(bot, "/merge sqash")

    agent.work = answers(status="question", summary="Which peas?", question="Which peas?")
    await bot.say("/continue add peas")
    assert "is under way" in (await bot.press(shown, "Merge")).text
    agent.work = works("echo peas > peas")
    await bot.say("green ones")
    assert "not pushed" in (await bot.press(shown, "Merge")).text
    await bot.say("/pr")
    assert "since that button" in (await bot.press(shown, "Merge")).text
    assert "no checks have begun" in await said(bot, "/merge")
    await bot.say("/undo")
    assert "was undone" in await said(bot, "/merge")
    await bot.say("/cancel")
    await bot.say("/pr")
    assert "cancelled, not done" in await said(bot, "/merge")

    last = await work(bot, agent, "/continue", "kale")
    shown = await bot.say("/pr")
    github.set_check(last.head, "success")
    github.protected = True
    assert "approving review" in await said(bot, "/merge")
    assert pull["draft"] and not pull["merged"]
    github.protected = False
    assert "Merged" in (await bot.press(shown, "Merge")).text
    assert git(github.upstream.bare, "rev-parse", "trunk^2").strip() == last.head
    assert "already merged" in await said(bot, "/merge")

    await work(bot, agent, "/continue", "leek")
    assert "has been merged. /pr new" in await said(bot, "/pr")
    assert "without this loop's work" in await said(bot, "/merge")
    await bot.say("/pr new")
    assert "**leek**" in github.pulls[1]["body"] and "**kale**" not in github.pulls[1]["body"]


async def test_a_workflow_file_means_that_checks_are_still_to_come(bot, agent, github):
    agent.work = works("mkdir -p .github/workflows; echo 'on: release' > .github/workflows/ci.yml")
    await bot.say("ralph loop add a workflow")
    await bot.say("/pr")
    assert "no checks have begun" in await said(bot, "/merge")
    assert "no checks besides" in await said(bot, "/merge unchecked")


async def test_the_record_follows_a_migrated_group_and_goes_with_its_loops(bot, agent, github):
    store = bot.services.store
    merged = await work(bot, agent, "ralph loop", "beans")
    await bot.say("/pr")
    await bot.say("/merge")
    loop = await work(bot, agent, "ralph loop", "peas")
    await bot.say("/pr")
    await tidy(bot.services, loop.created_at + 10**8)
    (record,) = await store.pulls.holding([merged.id, loop.id])
    assert record.loops == (loop.id,) and await store.migrated_chats.add(-5, int(OWNER))
    assert (await store.pulls.get(record.key)).chat == "-5"
    await bot.say("/forget")
    assert not await store.pulls.get(record.key)


async def rendered(shop, text):
    """The HTML that Gitea shows for a description."""
    login = {"Authorization": f"token {shop.settings['gitea_token']}"}
    asked = {"Text": text, "Mode": "comment", "Context": f"/git/{shop.name}"}
    async with aiohttp.request("POST", f"{shop.server.url}/api/v1/markup", json=asked, headers=login) as response:
        return await response.text()


@needs("gitea")
async def test_on_gitea_the_description_does_nothing_and_a_refusal_leaves_the_draft(bot, agent, gitea_shop):
    shop, agent.plan = gitea_shop, plans("Dig")
    other = shop.open_issue("Another matter")
    await bot.restart(**shop.settings)
    await bot.say(f"/project add {shop.url}")
    loop = await work(bot, agent, "ralph loop", "beans", report=HOSTILE, commit=f"Add beans\n\nFixes #{other}")
    own = shop.open_issue("No beans")
    named = [NamedIssue(shop.name, own, "", "No beans"), NamedIssue("ada/other", other, "", "Elsewhere")]
    await publish(bot.services, replace(loop, issues=tuple(named)))
    (pull,) = shop.pulls()
    live, page = await rendered(shop, HOSTILE), await rendered(shop, pull["body"])
    assert "Evidence</h3>" in page and "(ralphbot" not in page
    assert "<pre" in page.partition("<details>")[2].partition("</details>")[0]
    assert all(mark in live and mark not in page for mark in ("<img", f'/issues/{other}"', '/bob"'))

    shop.set_status(loop.head, "pending")
    assert "still running" in await said(bot, "/merge")
    shop.set_status(loop.head, "success")
    shop.call("POST", "/branch_protections", {"rule_name": "trunk", "required_approvals": 1})
    assert "Nothing was merged" in await said(bot, "/merge")
    assert shop.pulls()[0]["title"] == pull["title"]
    shop.call("DELETE", "/branch_protections/trunk")
    assert f"Pull request: {pull['html_url']}" in await said(bot, "/status")
    assert "Squashed and merged" in await said(bot, "/merge squash")
    assert f"Merged: {pull['html_url']}" in await said(bot, "/status")
    assert shop.files("trunk") == ["README", "beans"]
    await eventually(lambda: shop.call("GET", f"/issues/{own}")["state"] == "closed")
    assert shop.call("GET", f"/issues/{other}")["state"] == "open"
