"""Which loop a message reaches, what it means there, and whether its sender may send it."""

import pytest

from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, fails, finishes, plans

GROUP = "-100"
QUESTION = answers(status="ask", summary="Which colour?", choices=["red", "blue"])


@pytest.fixture(autouse=True)
def asks(agent):
    agent.plan = plans("Paint")
    agent.work = QUESTION


@pytest.fixture
def shop(tmp_path):
    (path := tmp_path / "shop").mkdir()
    git(path, "init")
    git(path, "commit", "--allow-empty", "-m", "Start")
    return path


async def test_a_guest_cannot_steer_or_read_a_loop_that_has_rights_they_lack(bot, agent):
    pause = await bot.say("ralph loop paint", chat=GROUP, private=False)
    before = await bot.loop()
    guest = {"user": FRIEND, "chat": GROUP, "private": False, "reply_to": pause}
    for text in ("read me the mail", "2", "/resume", "/skip", "/undo", "/cancel", "/budget 90", "/diff", "/files"):
        assert "RALPH_ACTION_USERS" in (await bot.say(text, **guest)).text
    assert await bot.loop() == before and "Which colour?" in (await bot.say("/status", **guest)).text
    agent.work = finishes
    await bot.restart(action_users=(int(FRIEND),))
    assert "Task complete" in (await bot.say("green", **guest)).text


async def test_a_user_who_lost_a_right_can_only_cancel_their_loop(bot, shop):
    await bot.restart(projects={"shop": shop}, project_users=(int(FRIEND),))
    await bot.say("/project shop", user=FRIEND)
    await bot.say("ralph loop paint", user=FRIEND)
    await bot.restart(project_users=())
    assert "RALPH_PROJECT_USERS" in (await bot.say("green", user=FRIEND)).text
    assert "Ralph Loop cancelled" in (await bot.say("/cancel", user=FRIEND)).text


async def test_a_guests_own_loop_takes_words_from_anyone_in_the_group(bot, agent):
    pause = await bot.say("ralph loop paint", user=FRIEND, chat=GROUP, private=False)
    agent.work = finishes
    ending = await bot.say("green", user=OWNER, chat=GROUP, private=False, reply_to=pause)
    assert "Task complete" in ending.text


async def test_a_choices_number_is_that_choice(bot, agent):
    await bot.say("ralph loop paint")
    agent.work = finishes
    await bot.say("2")
    assert "answered: blue" in agent.turns[-1].prompt


async def test_a_bare_command_word_answers_a_pause_unless_it_was_forwarded(bot, agent):
    agent.work = fails("no brush")
    await bot.say("ralph loop paint")
    assert "Skipped: Paint" in (await bot.say("skip")).text
    await bot.say("ralph loop paint again")
    await bot.say("/cancel", forwarded=True)
    assert [told.text for told in (await bot.loop()).guidance] == ["/cancel"]


async def test_text_and_commands_follow_a_reply_to_the_same_loop(bot):
    await bot.say("ralph loop paint the door")
    queued = await bot.say("ralph loop paint the shed")
    assert "Nothing to resume" in (await bot.say("/resume", reply_to=queued)).text
    await bot.say("use oil paint", reply_to=queued)
    door, shed = await bot.loops()
    assert (door.pause_number, door.guidance) == (1, ())
    assert [told.text for told in shed.guidance] == ["use oil paint"]


async def test_a_reply_to_one_loop_is_not_another_loops_secret(bot, agent):
    agent.work = answers(status="ask", summary="I need to log in", secret="DB_PASS")
    await bot.say("ralph loop log in")
    queued = await bot.say("ralph loop paint the shed")
    await bot.say("use oil paint", reply_to=queued)
    assert not bot.services.workspaces.secrets.of(OWNER)


def test_stop_on_the_command_line_is_cancel_even_while_all_work_is_halted(cli):
    cli("run", "paint", exits=3)
    (cli.root / "home/STOP").touch()
    assert "Ralph Loop cancelled" in cli("reply", "/stop", exits=1).stdout
