import pytest

from bot.chat.project_registry import project_named
from bot.settings import load_settings
from core.errors import UserError
from tests.support.github import TOKEN, GitHubServer, Upstream, isolate_git
from tests.support.harness import FRIEND, OWNER
from tests.support.scripted import plans


@pytest.fixture
def upstream(tmp_path, monkeypatch, agent):
    isolate_git(monkeypatch, tmp_path / "user")
    agent.plan = plans("Dig")
    return Upstream(tmp_path)


async def chosen(bot):
    return (await bot.services.store.chats.get(OWNER)).project


async def test_a_project_is_chosen_by_button_or_name_and_left_with_none(bot, upstream, tmp_path):
    await bot.restart(projects=f"shop={upstream.checkout}, gone={tmp_path / 'gone'}")
    await bot.press(await bot.say("/project"), "shop")
    assert "✓ shop" in (await bot.say("/project")).text
    assert "no project of that name" in (await bot.say(f"/project {upstream.checkout}")).text
    assert str(tmp_path / "gone") in (await bot.say("/project gone")).text and await chosen(bot) == "shop"
    await bot.say("/project none")
    assert await chosen(bot) == ""
    await bot.say("/project Shop")
    await bot.restart(projects="")
    assert "no longer set up" in (await bot.say("ralph loop dig")).text and not await bot.loops()


async def test_in_a_shared_chat_the_right_is_the_senders(bot, upstream):
    await bot.restart(projects=f"shop={upstream.checkout}")
    await bot.say("/project shop")
    for text in ("/project", "/project none", "ralph loop dig"):
        assert "belong to the owner" in (await bot.say(text, user=FRIEND, chat=OWNER)).text
    await bot.restart(project_users=FRIEND)
    await bot.say("ralph loop dig", user=FRIEND, chat=OWNER)
    assert [loop.project.name for loop in await bot.loops()] == ["shop"]
    assert "Only the owner" in (await bot.say(f"/project add {upstream.bare} mine", user=FRIEND)).text


async def test_an_added_project_lasts_and_its_login_does_not(bot, upstream):
    async with GitHubServer(upstream) as github:
        await bot.restart(github_token=TOKEN, github_api_url=github.api_url)
        assert "did not keep" in (await bot.say(f"/project add {github.url.replace('//', '//ada:hunter2@')}")).text
    await bot.restart()
    assert f"✓ shop {github.url}" in (await bot.say("/project")).text and "hunter2" not in str(bot.heard)
    assert not [path for path in bot.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert "Another project is named shop" in (await bot.say(f"/project add {upstream.bare}")).text


async def test_a_bad_addition_adds_nothing(bot, upstream):
    for words, answer in [
        ("", "Write it as"),
        ("ext::true", "not a repository's address"),
        (f"{upstream.bare} ../up", "Give it a name"),
        (f"{upstream.bare} none", "Give it a name"),
        (f"{upstream.bare}x", "Could not clone"),
    ]:
        assert answer in (await bot.say(f"/project add {words}")).text
    assert "no projects yet" in (await bot.say("/project")).text


async def test_a_name_and_a_path_find_the_same_project_with_its_setup(bot, upstream):
    await bot.restart(projects=f"my-shop={upstream.checkout}", variables={"RALPH_SETUP_MY_SHOP": "npm ci"})
    by_name, by_path = [await project_named(bot.services, each) for each in ("my-shop", str(upstream.checkout))]
    assert by_name == by_path and by_path.setup == "npm ci"


def test_paths_are_relative_to_their_file_and_bad_lists_are_refused(upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("RALPH_HOME", str(tmp_path / "home"))
    (file := tmp_path / "settings.env").write_text("RALPH_PROJECTS=a=code/a, b = ~/b,c=/srv/c=d,\n")
    found = {name: str(path) for name, path in load_settings(file).projects.items()}
    assert found == {"a": f"{tmp_path}/code/a", "b": f"{tmp_path}/user/b", "c": "/srv/c=d"}
    for bad in ("/srv/shop", "a=", "a=/x,A=/y", "none=/x"):
        file.write_text(f"RALPH_PROJECTS={bad}\n")
        with pytest.raises(UserError, match="RALPH_PROJECTS must be name=path"):
            load_settings(file)
