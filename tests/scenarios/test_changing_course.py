"""A user changes their mind: a new plan, a replaced check, a dropped one."""

import json
import threading

import pytest

from tests.support.scripted import answers, fails, finishes, plans, works
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.both_hosts]

FRENCH = plans("Write", "Put it into French", checks=["test -f fr.txt", "test -f part1.txt"])
ITALIAN = plans("Put it into Italian", checks=["test -f it.txt"])
RENAME = [{"old": "test -f check.txt", "new": "test -f verify.txt"}]


def menu_agent(agent):
    """It has no French dictionary, and translates once Italian is asked for."""
    agent.plan = lambda turn: ITALIAN if "only Italian" in turn.prompt else FRENCH

    def work(turn):
        if "only Italian" in turn.prompt:
            return works("touch it.txt")
        return finishes(turn) if turn.step == 1 else fails("No dictionary")

    agent.work = work


def titles(loop):
    return [step.title for step in loop.steps]


def commands(loop):
    return [check.command for check in loop.checks]


async def test_a_new_plan_keeps_what_is_done_and_the_users_checks(bot, agent):
    menu_agent(agent)
    await bot.say("ralph loop write the menu --check 'test -f part1.txt'")
    assert "Say what to change" in (await bot.say("/replan")).text
    assert "Task complete" in (await bot.say("/replan only Italian")).text
    loop = await bot.loop()
    assert titles(loop) == ["Write", "Put it into Italian"] and agent.steps == [1, 2, 2, 2]
    assert commands(loop) == ["test -f part1.txt", "test -f it.txt"] and loop.goal == "write the menu"
    again = agent.of("plan")[1].prompt
    assert "1. [done] Write" in again and "2. [open] Put it into French" in again and "`test -f fr.txt`" in again
    (told,) = bot.holding("The new plan")
    assert "2. Put it into Italian" in told.text and len(bot.holding("Ralph Loop started")) == 1
    assert any(span.style == "fold" and "test -f it.txt" in span.text for span in told.spans)
    assert "/continue" in (await bot.say("/replan and Greek")).text


async def test_it_ends_the_turn_under_way_and_survives_a_restart(bot, agent):
    released = threading.Event()
    agent.plan = lambda turn: released.wait(90) and ITALIAN if "only Italian" in turn.prompt else FRENCH
    agent.work = lambda turn: works("touch it.txt") if "only Italian" in turn.prompt else "sleep 90"
    await bot.send("ralph loop write the menu")
    await eventually(lambda: agent.of("work"))
    await bot.send("/replan only Italian")
    await eventually(lambda: agent.of("plan")[1:])
    await bot.send("/skip")
    await bot.restart()
    released.set()
    assert "Task complete" in (await bot.settled()).text and bot.holding("Nothing was skipped")
    assert titles(await bot.loop()) == ["Put it into Italian"]


async def test_a_stopped_guarded_loop_asks_for_the_new_plan_to_be_approved(bot, agent):
    menu_agent(agent)
    for text in ("/ralph write the menu --max-iterations 2", "/approve"):
        await bot.say(text)
    assert "Ralph Loop stopped" in (await bot.say("/approve")).text
    proposal = await bot.say("/replan only Italian")
    assert "2. Put it into Italian" in proposal.text and "test -f it.txt" in proposal.text and agent.steps == [1, 2]
    assert "Task complete" in (await bot.press(proposal, "Approve")).text


async def test_a_queued_loop_is_replanned_when_its_turn_comes_and_a_repeat_loop_never(bot, agent):
    agent.plan, agent.work = ITALIAN, answers(status="ask", summary="Which?")
    await bot.say("/ralph_loop tidy up")
    assert "no plan to change" in (await bot.say("/replan only Italian")).text
    queued = await bot.say("ralph loop", files={"todo.md": b"- [ ] Put it into French\n- [ ] Print it\n"})
    assert "turn comes" in (await bot.say("/replan only Italian", reply_to=queued)).text
    agent.work = works("touch it.txt")
    ending = await bot.say("/cancel")
    assert "Left open in the task file by the new plan: Put it into French, Print it" in ending.text
    assert "French" not in bot.holding("Ralph Loop started")[-1].text


async def test_only_the_stories_that_passed_as_written_are_ticked_in_the_users_file(bot, agent):
    stories = [
        {"id": f"US-00{number}", "title": title, "acceptanceCriteria": [f"{title} is there"], "passes": False}
        for number, title in enumerate(["Write", "French", "Print"], 1)
    ]
    agent.plan = plans("Italian", {"title": "Print", "criteria": ["Anything goes"]})
    agent.work = lambda turn: answers(status="ask", summary="?") if "Step 2: French" in turn.prompt else finishes(turn)
    await bot.say("ralph: the menu", files={"prd.json": json.dumps({"userStories": stories, "ours": 1}).encode()})
    assert "Task complete" in (await bot.say("/replan only Italian")).text
    last = agent.of("work")[-1]
    assert "Print is there" in last.prompt and "Anything goes" not in last.prompt
    stories[0]["passes"] = stories[2]["passes"] = True
    assert json.loads(last.read("prd.json")) == {"userStories": stories, "ours": 1}
    assert "US-004: Italian" in last.read("progress.txt")


async def test_the_reviewer_judges_the_changed_goal_without_its_old_checks(bot, agent):
    agent.plan = lambda turn: ITALIAN if "only Italian" in turn.prompt else plans("Put it into French")
    agent.review = answers(approved=True, checks=["test -f fr.txt"])
    agent.work = lambda turn: finishes(turn) if turn.step else answers(status="ask", summary="No dictionary")
    await bot.say("ralph loop write the menu --critic critic")
    assert (await bot.loop()).review.findings
    agent.review, agent.work = answers(approved=True), works("touch it.txt")
    assert "Tested" in (await bot.say("/replan only Italian")).text
    assert "only Italian" in agent.of("review")[-1].prompt and "fr.txt" not in agent.of("review")[-1].prompt


@pytest.mark.parametrize(("flag", "whose"), [("", "its own check"), ("--check 'test -f check.txt'", "your check")])
async def test_one_tap_replaces_a_check_and_the_work_is_not_done_again(bot, agent, flag, whose):
    agent.plan = plans("Write", checks=["test -f check.txt"])
    agent.work = works("touch verify.txt", replace_checks=RENAME)
    pause = await bot.say(f"ralph loop write it {flag}")
    assert whose in pause.text and "test -f verify.txt" in pause.text and "replace_checks" in agent.turns[-1].prompt
    await bot.restart()
    pause = await bot.say("/retry")
    assert commands(await bot.loop()) == ["test -f check.txt"]
    ending = await bot.press(pause, "Approve")
    assert "replaced on your word: test -f check.txt → test -f verify.txt" in ending.text and agent.steps == [1]
    assert "Tested" in ending.text and "Dropped" not in ending.text


async def test_several_replacements_say_once_whose_checks_they_are(bot, agent):
    agent.plan = plans("Write", checks=["test -f a", "test -f b"])
    agent.work = works("touch z", replace_checks=[{"old": f"test -f {one}", "new": f"ls z {one}"} for one in "abc"])
    told = (await bot.say("ralph loop write it --check 'test -f c'")).text
    assert told.count("wants to replace") == 2 and "your check\ntest -f c\nwith\nls z c" in told
    assert "its own checks\ntest -f a\nwith\nls z a\n\ntest -f b\nwith\nls z b" in told


async def test_a_replacement_that_passes_without_the_work_earns_no_grade(bot, agent):
    agent.plan = plans("Write", checks=["test -f check.txt"])
    agent.work = works("touch other.txt", replace_checks=[{"old": "test -f check.txt", "new": "true"}])
    await bot.say("ralph loop write it")
    assert "unverified" in (await bot.say("yes")).text


@pytest.mark.parametrize(("answer", "heard"), [("no", "rejected by"), ("keep the name", "wrote something new")])
async def test_any_other_answer_keeps_the_check_and_reaches_the_agent(bot, agent, answer, heard):
    agent.plan = plans("Write", checks=["test -f check.txt"])
    agent.work = answers(status="failed", summary="Renamed", replace_checks=[*RENAME, {"old": "make", "new": "true"}])
    assert "make" not in (await bot.say("ralph loop write it")).text
    agent.work = works("touch check.txt")
    assert "Task complete" in (await bot.say(answer)).text
    assert heard in agent.turns[-1].prompt and "no check has exactly that command" in agent.turns[-1].prompt
    assert commands(await bot.loop()) == ["test -f check.txt"]


async def test_each_failing_check_has_a_button_that_is_good_for_that_pause_alone(bot, agent):
    agent.plan = plans("Write", checks=["test -f a", "test -f b", "test -f part1.txt"])
    agent.work = lambda turn: finishes(turn) if turn.iteration % 2 else fails("The checks are wrong")
    first = await bot.say("ralph loop write it")
    assert [button.command for button in first.buttons if "Drop" in button.label] == ["/drop 1", "/drop 2"]
    second = await bot.press(first, "test -f a")
    assert "no longer applies" in (await bot.press(first, "test -f b")).text
    assert "Dropped by you: test -f b" in (await bot.press(second, "test -f b")).text
    assert commands(await bot.loop()) == ["test -f part1.txt"]


async def test_after_a_skip_of_the_last_step_one_tap_drops_its_check(bot, agent):
    menu_agent(agent)
    await bot.say("ralph loop write the menu")
    pause = await bot.say("/skip")
    assert "Without the skipped step" in pause.text and "/drop 1" in pause.text
    ending = await bot.press(pause, "test -f fr.txt")
    assert "Skipped: Put it into French" in ending.text and "test -f fr.txt" in ending.text
    assert agent.steps == [1, 2, 2]


async def test_guidance_from_before_a_new_plan_is_marked_as_such(bot, agent):
    menu_agent(agent)
    for text in ("ralph loop write the menu", "use Canadian French", "/replan only Italian"):
        await bot.say(text)
    assert "use Canadian French (said before the goal was changed)" in agent.of("work")[-1].prompt
