"""RALPH_NETWORK=ask. "Another host" is a name that only the operator's proxy, a server on loopback, knows."""

from dataclasses import replace

import pytest

from bot.settings import Settings
from core.engine.network import is_left_open, reach_of
from core.errors import UserError
from core.loop.host_events import MAX_QUESTIONS
from core.sandbox.sandbox import Sandbox
from tests.support.driver import new_loop
from tests.support.harness import FRIEND, OWNER, choose, git
from tests.support.model_server import Call, ModelServer
from tests.support.requirements import needs
from tests.support.scripted import answers, plans, works
from tests.support.waiting import eventually
from tests.support.web import PUBLIC, Site, resolving

pytestmark = [pytest.mark.slow, needs("bwrap", "curl")]
TASK = "ralph loop fetch the seeds --critic none"
FETCH = "curl -sf -m 20 http://seeds.example/"


@pytest.fixture
def internet(bot, agent, monkeypatch):
    resolving(monkeypatch, {"seeds.example": [PUBLIC]})
    bot.settings |= {"network": "ask", "sandbox": "bubblewrap", "allowed_hosts": f"127.0.0.1:{agent.port}"}
    agent.plan, agent.work = plans("Fetch"), works(f"{FETCH} > got; date +%N > stamp")
    with Site() as upstream:
        monkeypatch.setenv("http_proxy", upstream.url)
        yield upstream


@pytest.mark.both_hosts
async def test_one_question_names_all_hosts_outlives_a_restart_and_allows_them_for_this_loop(bot, agent, internet):
    agent.work = works(f"{FETCH} > got; curl -s http://pots.example; curl -s {internet.url}")
    asked = await bot.say(TASK)
    assert "seeds.example:80\npots.example:80" in asked.text and not internet.asked
    await bot.restart()
    assert "Task complete" in (await bot.press(asked, "once")).text
    assert (agent.turns[-1].read("got"), (await bot.loop()).iterations) == ("hello", 1)
    assert "seeds.example:80" in agent.turns[-1].prompt
    (told,) = bot.holding(internet.host)
    assert "private" in told.text and "RALPH_ALLOWED_HOSTS" in told.text
    assert "wants to reach" in (await bot.say(TASK)).text


async def test_after_a_no_the_agent_is_told_and_nobody_is_asked_again(bot, agent, internet):
    await bot.say(TASK)
    assert "Task complete" in (await bot.say("no")).text
    assert "do without them\n- seeds.example:80" in agent.turns[-1].prompt.replace("\n\n", "\n")
    assert len(bot.holding("seeds.example")) == 1 and not internet.asked


@pytest.mark.both_hosts
async def test_always_holds_for_the_chat_and_its_questions_until_it_is_removed(bot, agent, internet):
    bot.settings["agent_turns"] = "all"
    agent.answer = f"{FETCH} >&2; {answers(answer='Beans.')}"
    await bot.say(TASK)
    assert "Task complete" in (await bot.say("Always")).text
    assert "Task complete" in (await bot.say(TASK)).text
    assert (await bot.say("/ask what grows")).text == "💬 Beans." and len(internet.asked) == 3
    assert "for this chat: seeds.example:80" in (await bot.say("/hosts")).text
    assert "No longer" in (await bot.say("/hosts remove Seeds.example")).text
    assert "refused seeds.example:80" in (await bot.say("/ask what grows")).text and len(internet.asked) == 3


async def test_an_install_asks_and_always_holds_for_the_project_alone(bot, agent, internet, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    git(shop, "init", "-b", "main")
    git(shop, "commit", "--allow-empty", "-m", "Begin")
    await choose(bot, shop)
    await bot.say(f"/project setup {FETCH}")
    asked = await bot.say(TASK)
    assert "for this project" in asked.text and not agent.turns
    assert "Task complete" in (await bot.press(asked, "Always")).text
    assert "for shop: seeds.example:80" in (await bot.say("/hosts")).text
    await bot.say("/project none")
    assert "wants to reach" in (await bot.say(TASK)).text


async def test_a_check_asks_only_if_it_fails_and_costs_no_attempt(bot, agent, internet):
    agent.work = works("date +%N > stamp")
    assert "Task complete" in (await bot.say(f"{TASK} --check '{FETCH}; true'")).text
    assert len(bot.holding("refused seeds.example:80")) == 1
    assert "wants to reach" in (await bot.say(f"{TASK} --check '{FETCH}'")).text
    assert "Task complete" in (await bot.say("/approve")).text and len(agent.of("work")) == 2


async def test_a_turn_that_runs_again_after_the_question_leaves_one_commit(bot, agent, internet, project):
    await choose(bot, shop := project({"a.txt": "a"}))
    agent.work = works(f"{FETCH} > got", commit="Fetch the seeds")
    await bot.say(TASK)
    assert "Task complete" in (await bot.say("/approve")).text
    assert git(shop, "log", "--format=%s", f"main..{(await bot.loop()).branch}").splitlines() == ["Fetch the seeds"]


@pytest.mark.both_hosts
async def test_what_a_cancelled_turn_was_refused_is_told(bot, agent, internet):
    agent.work = works(f"{FETCH}; curl -s {internet.url}; touch lingering; sleep 600")
    await bot.send(TASK)
    await eventually(lambda: agent.of("work") and any(bot.root.glob("**/lingering")))
    assert "cancelled" in (await bot.say("/cancel")).text
    (told,) = bot.holding("refused seeds.example:80")
    assert internet.host in told.text


async def test_only_the_owner_allows_a_host(bot, internet):
    await bot.restart(telegram_bot_token="1:dummy")
    await bot.say(TASK, user=FRIEND)
    for words in ("always", "/approve", "/hosts add seeds.example"):
        assert "Only the bot's owner" in (await bot.say(words, user=FRIEND)).text
    await bot.press(await bot.read(OWNER), "once")
    assert "Task complete" in (await bot.settled(FRIEND)).text


async def test_questions_come_to_an_end(bot, agent, internet):
    agent.work = lambda _: works(f"curl -s http://host{len(agent.turns)}.example > got")
    await bot.say(TASK)
    for _ in range(MAX_QUESTIONS):
        last = await bot.say("/reject")
    assert "Task complete" in last.text and bot.holding("/hosts add")


async def test_a_name_that_holds_a_secret_is_masked_and_not_offered(bot, agent, internet):
    await bot.say("/secret SHOP_KEY tulip-7731")
    agent.work = works('curl -s "http://$SHOP_KEY.example" > got')
    assert "Task complete" in (await bot.say(TASK)).text
    assert bot.holding("refused $SHOP_KEY.example:80") and not bot.holding("tulip")


async def test_hosts_takes_nothing_that_is_no_public_host(bot):
    for words, cause in [("add 10.0.0.1", "private"), ("add a/b", "Write a host"), ("remove a.example", "no such")]:
        assert cause in (await bot.say(f"/hosts {words}")).text
    assert "a.example, b.example:81" in (await bot.say("/hosts add A.example, b.example:81")).text


def test_yes_approves_no_host_and_the_terminal_is_asked(cli, agent):
    agent.plan, agent.work = plans("Fetch"), works(FETCH)
    settings = {"RALPH_NETWORK": "ASK", "RALPH_ALLOWED_HOSTS": f"localhost:{agent.port}"}
    assert "seeds.example:80" in cli("run", "--yes", "/ralph fetch", exits=3, **settings).stdout
    assert "ok   network   ask: bubblewrap" in cli("doctor", **settings).stdout
    assert "cannot be enforced" in cli("doctor", exits=1, RALPH_SANDBOX="none", **settings).stdout


async def test_ask_is_refused_where_it_cannot_be_enforced(bot):
    with pytest.raises(UserError, match="RALPH_NETWORK=ask cannot be enforced"):
        await bot.restart(network="ask", sandbox="none")


@pytest.mark.parametrize(
    ("setting", "mark", "agent", "reach", "reach_with_no_filter"),
    [
        (None, "", "claude", "open", "open"),
        (None, "has_outside_text", "claude opus", "filtered", "open, and says so"),
        (None, "has_outside_text", "command", "open", "open"),
        (None, "has_read_mail", "builtin", "filtered", "closed"),
        ("on", "has_read_mail", "builtin", "closed", "closed"),
        ("on", "has_read_mail", "claude", "open", "open"),
        ("on", "has_outside_text", "builtin", "open", "open"),
    ],
)
async def test_an_outsiders_text_narrows_the_network_unless_the_operator_has_chosen(
    monkeypatch, setting, mark, agent, reach, reach_with_no_filter
):
    asks = Settings(**{"network": setting} if setting else {}).network_asks
    sandbox, loop = (await Sandbox.open("bubblewrap", hidden=[])).asking(asks), new_loop(**{mark: True} if mark else {})
    assert reach_of(sandbox, loop, agent) == reach and not is_left_open(sandbox, loop, agent)
    monkeypatch.setattr(Sandbox, "can_filter", False)
    assert reach_of(sandbox, loop, agent) + ", and says so" * is_left_open(sandbox, loop, agent) == reach_with_no_filter


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
async def test_a_follow_up_of_a_loop_with_an_issue_is_narrowed_or_warned_of(bot, monkeypatch, sandbox):
    resolving(monkeypatch, {})
    with Site() as other, Site() as search:
        search.pages["/search"] = b'{"results": [{"title": "Beans"}]}'
        async with ModelServer() as model:
            calls = [Call("fetch_page", url=other.url), Call("search_web", query="beans")]
            finish = [Call("submit_plan", title="Fix", steps=["Fix"]), Call("finish", status="done", summary="Fixed")]
            model.will(*finish, finish[0], *calls, finish[1])
            builtin = {"agent": "builtin", "model": "openai:gpt-4.1", "model_url": f"{model.url}/v1"}
            await bot.restart(**builtin, sandbox=sandbox, searxng_url=search.url)
            await bot.services.engine.enqueue(new_loop(chat=OWNER, user=OWNER, has_outside_text=True))
            await bot.settled()
            assert "Task complete" in (await bot.say("/continue go on --critic none")).text
    assert (await bot.loop()).has_outside_text and len(search.asked) == 1
    seen = (len(other.asked), len(bot.holding(other.host)), len(bot.holding("network stays open")))
    assert seen == ((0, 1, 0) if sandbox == "bubblewrap" else (1, 0, 2))


async def test_after_mail_every_agent_keeps_the_vault(bot, agent, internet, tmp_path):
    (vault := tmp_path / "vault").mkdir()
    (vault / "Prices.md").write_text("rye")
    agent.work = works(f"cat {vault}/Prices.md > got")
    await bot.restart(vault=vault)
    await bot.services.engine.enqueue(replace(new_loop(chat=OWNER, user=OWNER), has_read_mail=True))
    await bot.settled()
    assert agent.turns[-1].read("got") == "rye"


@needs("chromium")
async def test_a_page_on_the_sandboxs_loopback_is_checked_and_the_browser_nags_nobody(bot, agent, internet):
    pytest.importorskip("playwright")
    page = {"url": "http://localhost:8123/", "start": "python3 -m http.server 8123"}
    agent.work = works("echo '<h1>Beans</h1>' > index.html", page=page)
    assert "Task complete" in (await bot.say(TASK)).text
    assert any(message.files for message in bot.holding("🖼")) and not [one.text for one in bot.holding("🚧")]
