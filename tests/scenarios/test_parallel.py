"""Steps that run at once, and merge through the gate."""

import json
import re
import threading
from pathlib import Path

import psutil
import pytest

from tests.support.harness import choose, git
from tests.support.scripted import answers, fails, finishes, plans, works
from tests.support.waiting import TIMEOUT, eventually

pytestmark = [pytest.mark.slow, pytest.mark.both_hosts]

SHOP = {"list.txt": "start\n", ".gitignore": "*.cache\n"}
QUESTION = answers(status="ask", summary="Which colour?")


def stories(count, **needs):
    listed = [{"id": f"S{n}", "title": f"Story {n}", "dependsOn": needs.get(f"S{n}", [])} for n in range(1, count + 1)]
    return {"prd.json": json.dumps({"userStories": [story | {"passes": False} for story in listed]})}


def independent(*titles, **more):
    return plans(*({"title": title, "needs": []} for title in titles), **more)


def together(agent, count, work=finishes):
    """The first turns of that many steps end only once all have begun."""
    barrier = threading.Barrier(count, timeout=TIMEOUT)

    def waiting(turn):
        if len(agent.steps) <= count:
            barrier.wait()
        return work(turn)

    agent.work = waiting


def sleepers(root):
    found = psutil.process_iter(["cmdline", "cwd"])
    return [one for one in found if one.info["cmdline"] == ["sleep", "617"] and str(root) in (one.info["cwd"] or "")]


async def passed(bot):
    return [number for number, step in enumerate((await bot.loop()).steps, 1) if step.passed]


async def until_passed(bot, *numbers):
    async def have_passed():
        return set(numbers) <= set(await passed(bot))

    await eventually(have_passed)


async def test_stories_overlap_follow_their_dependencies_and_become_one_commit_each(bot, agent, project):
    await choose(bot, shop := project(SHOP))
    tampers = "echo '{}' > prd.json"
    together(agent, 3, lambda turn: works(f"ls part* > saw{turn.step}; echo > part{turn.step}; {tampers}"))
    ending = await bot.say("ralph: go --parallel 3", files=stories(4, S4=["S1", "S2"]))
    (loop,) = await bot.loops()
    assert "Task complete" in ending.text and sorted(agent.steps) == [1, 2, 3, 4]
    assert {"part1", "part2"} <= set(git(shop, "show", f"{loop.branch}:saw4").split())
    assert all(story["passes"] for story in json.loads(git(shop, "show", f"{loop.branch}:prd.json"))["userStories"])
    subjects = git(shop, "log", "--format=%s", f"main..{loop.branch}").splitlines()
    assert sorted(subjects) == [f"S{n}: Story {n}" for n in range(1, 5)]
    assert git(shop, "branch", "--format=%(refname:short)").split() == ["main", loop.branch]
    assert len([message for message in bot.heard if message.role == "card"]) == 1
    assert not any(turn.directory.exists() for turn in agent.turns)


async def test_a_planners_steps_stay_in_order_unless_it_says_what_they_need(bot, agent):
    agent.plan = plans("Dig", {"title": "Sow", "needs": [1]}, {"title": "Paint", "needs": ["1"]}, "Rest")
    barrier = threading.Barrier(2, timeout=TIMEOUT)

    def work(turn):
        if turn.step in (2, 3):
            barrier.wait()
        return works(f"ls > saw{turn.step}", files=[str(turn.directory / f"saw{turn.step}")])

    agent.work = work
    ending = await bot.say("ralph loop garden --parallel 4")
    directory = Path((await bot.loop()).directory)
    assert '"needs"' in agent.of("plan")[0].prompt and "Task complete" in ending.text
    assert [(directory / f"saw{n}").read_text().count("saw") for n in (1, 2, 3, 4)] == [1, 2, 2, 4]
    assert sorted(file.name for file in ending.files) == ["saw1", "saw2", "saw3", "saw4"]


async def test_conflicts_are_resolved_one_after_another_and_cost_no_attempt(bot, agent, project):
    await choose(bot, shop := project(SHOP))
    agent.plan = independent(*"abcd")
    adds = "{{ grep -v '^[<=>|]' list.txt; echo item{}; }} | sort -u > .new; mv .new list.txt"
    together(agent, 4, lambda turn: works(adds.format(turn.step)))
    assert "Task complete" in (await bot.say("ralph loop list --parallel 4")).text
    branch = (await bot.loop()).branch
    assert git(shop, "show", f"{branch}:list.txt").split() == ["item1", "item2", "item3", "item4", "start"]
    assert len(agent.steps) == 7 and all("list.txt" in turn.prompt for turn in agent.of("work")[4:])
    assert "<<<<" not in git(shop, "log", "-p", branch)
    assert "found conflicts in list.txt" in (await bot.say("/log")).text


async def test_a_step_that_leaves_its_conflict_markers_never_lands(bot, agent, project):
    await choose(bot, shop := project(SHOP))
    agent.plan = independent("a", "b")
    together(agent, 2, lambda turn: works(f"grep -q '<<<' list.txt || echo {turn.step} > list.txt"))
    pause = await bot.say("ralph loop list --parallel 2")
    assert "conflict markers are still in list.txt" in pause.text
    assert git(shop, "show", f"{(await bot.loop()).branch}:list.txt").split() == [*map(str, await passed(bot))]


async def test_work_that_fails_the_gate_stays_off_the_branch_and_its_step_pauses_alone(bot, agent, project):
    await choose(bot, shop := project({**SHOP, "Makefile": "test:\n\t! test -e bad\n"}))
    agent.plan = independent("Break", "Sow", "Reap")
    agent.work = lambda turn: works("echo > bad") if turn.step == 1 else finishes(turn)
    await bot.say("ralph loop garden --parallel 2")
    (pause,) = bot.holding("Ralph Loop paused")
    loop = await bot.loop()
    assert "Step 1: Break" in pause.text and "failed 2 times" in pause.text and agent.steps.count(1) == 3
    assert git(shop, "diff", "--name-only", "main", loop.branch).split() == ["part2.txt", "part3.txt"]
    ending = await bot.press(pause, "Skip step")
    assert "Task complete" in ending.text
    assert Path(re.search(r"step 1 is not merged. Kept in (\S+)", ending.text)[1], "bad").exists()


async def test_a_question_holds_its_step_and_those_that_need_it_across_a_restart(bot, agent):
    agent.work = lambda turn: QUESTION if turn.step == 1 and "Teal" not in turn.prompt else finishes(turn)
    await bot.say("ralph: go --parallel 2", files=stories(4, S2=["S1"]))
    assert await passed(bot) == [3, 4] and 2 not in agent.steps
    status = (await bot.say("/status")).text
    assert "Story 1 (waits for you)" in status and "Which colour?" in status
    await bot.restart()
    assert "Task complete" in (await bot.say("Teal")).text
    assert agent.steps[-2:] == [1, 2] and len(agent.steps) == 5


async def test_two_questions_are_asked_one_after_the_other(bot, agent):
    agent.plan = independent("Paint", "Stain")
    together(agent, 2, lambda turn: QUESTION if agent.steps.count(turn.step) == 1 else finishes(turn))
    first = await bot.say("ralph loop shed --parallel 2")
    await bot.say("Teal")
    (second,) = bot.holding("Ralph Loop paused")[1:]
    assert {re.search(r"Step (\d)", pause.text)[1] for pause in (first, second)} == {"1", "2"}
    assert "no longer applies" in (await bot.press(first, "Skip step")).text
    assert "Task complete" in (await bot.say("Oak")).text and len(agent.steps) == 4


async def test_guidance_and_its_file_reach_every_step(bot, agent):
    released = threading.Event()
    agent.plan = independent("Dig", "Sow")
    agent.work = lambda turn: released.wait(TIMEOUT) and works(f"cp seeds.csv copy{turn.step}")
    await bot.send("ralph loop garden --parallel 2")
    await eventually(lambda: len(agent.steps) == 2)
    await bot.send("Use these seeds", files={"seeds.csv": "beans"})
    released.set()
    assert "Task complete" in (await bot.settled()).text
    directory = Path((await bot.loop()).directory)
    assert sorted(turn.step for turn in agent.of("work") if "Use these seeds" in turn.prompt) == [1, 2]
    assert [(directory / name).read_text() for name in ("seeds.csv", "copy1", "copy2")] == ["beans"] * 3


async def test_cancel_ends_every_process_and_keeps_unmerged_work(bot, agent, tmp_path):
    agent.plan = independent("Dig", "Sow", "Idle")
    agent.work = lambda turn: "sleep 617" if turn.step == 3 else f"echo half > half{turn.step}; sleep 617"
    await bot.send("ralph loop garden --parallel 3")
    await eventually(lambda: len(sleepers(tmp_path)) == 3)
    assert "steps 1, 2, 3 of 3" in (await bot.send("/status") or await bot.read()).text
    ending = await bot.say("/cancel")
    assert not sleepers(tmp_path) and len(bot.holding("cancelled")) == 1
    kept = [path.name for folder in re.findall(r"Kept in (\S+)", ending.text) for path in Path(folder).glob("half*")]
    assert sorted(kept) == ["half1", "half2"]


async def test_after_a_restart_a_merged_step_stays_and_an_open_one_goes_on_with_its_work(bot, agent, tmp_path):
    agent.plan = independent("Dig", "Sow")
    agent.work = lambda turn: finishes(turn) if turn.step == 1 else "echo half > half; sleep 617"
    await bot.send("ralph loop garden --parallel 2")
    await eventually(lambda: sleepers(tmp_path))
    await until_passed(bot, 1)
    agent.work = works("mv half whole")
    await bot.restart()
    assert "Task complete" in (await bot.settled()).text and sorted(agent.steps) == [1, 2, 2]
    assert Path((await bot.loop()).directory, "whole").read_text() == "half\n"


async def test_a_merge_whose_gate_was_cut_short_is_taken_back(bot, agent, project, tmp_path):
    await choose(bot, shop := project({**SHOP, "Makefile": "test:\n\t! test -e part1.txt || sleep 617\n"}))
    agent.plan = independent("Dig", "Ask")
    agent.work = lambda turn: finishes(turn) if turn.step == 1 else QUESTION
    await bot.send("ralph loop garden --parallel 2")
    await eventually(lambda: sleepers(tmp_path))
    ending = await bot.say("/cancel")
    assert not git(shop, "diff", "--name-only", "main", (await bot.loop()).branch)
    assert Path(re.search(r"Kept in (\S+)", ending.text)[1], "part1.txt").exists()


async def test_undo_takes_back_the_step_that_was_merged_last(bot, agent):
    released = threading.Event()
    agent.plan = independent("Slow", "Quick")
    agent.work = lambda turn: (turn.step == 2 or released.wait(TIMEOUT)) and finishes(turn)
    await bot.send("ralph loop garden --parallel 2")
    await eventually(lambda: agent.steps)
    await until_passed(bot, 2)
    released.set()
    await bot.settled()
    assert "Undid Slow" in (await bot.say("/undo")).text
    assert [path.name for path in Path((await bot.loop()).directory).glob("part*")] == ["part2.txt"]


async def test_steps_share_the_iterations_and_go_on_from_their_work_after_a_stop(bot, agent):
    agent.plan = independent(*"abc")
    together(agent, 3, lambda turn: works(f"echo x >> part{turn.step}", status="continue"))
    stopped = await bot.say("ralph loop garden --parallel 3 --max-iterations 4")
    assert len(agent.steps) == 4 and stopped.text.count("is not merged") == 3
    agent.work = works("true")
    assert "not merged" not in (await bot.say("/resume")).text
    assert sum(len(path.read_text().split()) for path in Path((await bot.loop()).directory).glob("part*")) == 4


async def test_ignored_files_and_packages_pass_between_the_directories(bot, agent):
    agent.plan = plans("Prepare", {"title": "Use", "needs": [1]}, {"title": "Install", "needs": [1]}, checks=["tool"])
    installs = "mkdir -p node_modules/.bin; echo cat $PWD/made.cache > node_modules/.bin/tool"
    scripts = {1: "echo '*.cache' > .gitignore; echo 7 > data.cache", 2: "cp data.cache made.cache", 3: installs}
    agent.plan = agent.plan.replace('"tool"', '"sh node_modules/.bin/tool | grep 7"')
    agent.work = lambda turn: works(scripts[turn.step])
    assert "Task complete" in (await bot.say("ralph loop tools --parallel 2")).text and len(agent.steps) == 3


async def test_the_chats_default_counts_and_pause_waits_for_all_turns(bot, agent):
    released = threading.Event()
    assert "up to 2 steps" in (await bot.say("/settings parallel 2")).text
    assert "from 1 to 64" in (await bot.say("ralph loop garden --parallel 0")).text
    agent.plan = independent(*"abc")
    agent.work = lambda turn: released.wait(TIMEOUT) and (fails("No spade") if turn.step == 2 else finishes(turn))
    await bot.send("ralph loop garden")
    await eventually(lambda: len(agent.steps) == 2)
    await bot.send("/pause")
    released.set()
    assert "Ralph Loop paused" in (await bot.settled()).text
    assert await passed(bot) == [1] and len(agent.steps) == 2
    agent.work = finishes
    assert "Task complete" in (await bot.say("/resume")).text


async def test_the_ignored_files_of_a_refused_step_leave_the_parents_directory(bot, agent, project):
    await choose(bot, project({**SHOP, "Makefile": "test:\n\t! test -e bad.cache\n"}))
    agent.plan = independent("Break", "Sow")

    def work(turn):
        if turn.step == 1:
            return works("rm bad.cache || echo > bad.cache")
        return finishes(turn)

    together(agent, 2, work)
    assert "Task complete" in (await bot.say("ralph loop garden --parallel 2")).text
    assert sorted(agent.steps) == [1, 1, 2]


async def test_an_ignored_file_that_two_steps_wrote_is_named_and_both_versions_are_kept(bot, agent, project):
    await choose(bot, project(SHOP))
    agent.plan = independent("Dig", "Sow")
    together(agent, 2, lambda turn: works(f"echo {turn.step} > notes.cache"))
    ending = (await bot.say("ralph loop garden --parallel 2")).text
    places = re.findall(r"(?:Kept|version is) in (\S+)", ending)
    assert sorted(Path(place, "notes.cache").read_text() for place in places) == ["1\n", "2\n"]


async def test_a_step_that_is_answered_gets_what_passed_meanwhile_and_the_users_files(bot, agent):
    agent.plan = independent("Paint", "Sow")

    def work(turn):
        if turn.step == 2:
            return works("git init -q own; echo > own/file; mkdir empty; ln -s $PWD/own link; echo link > .gitignore")
        return works("cat colour own/file >> draft") if "Done" in turn.prompt else f"echo 1 > draft; {QUESTION}"

    agent.work = work
    await bot.say("ralph loop shed --parallel 2")
    (directory := Path((await bot.loop()).directory)).joinpath("colour").write_text("teal")
    assert "Task complete" in (await bot.say("Done")).text
    assert (directory / "draft").read_text() == "1\nteal\n"
    assert (directory / "link/.git/HEAD").exists() and (directory / "empty").is_dir()


async def test_turns_at_once_have_numbers_of_their_own(bot, agent):
    agent.plan = independent(*"abc")
    together(agent, 3)
    await bot.say("ralph loop garden --parallel 3")
    assert sorted(turn.iteration for turn in agent.of("work")) == [1, 2, 3]
