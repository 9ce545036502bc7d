"""What an ending's grade rests on, and the reviewer who runs things."""

import shlex

import pytest

from bot.chat.texts.receipt import account
from tests.support.harness import git
from tests.support.scripted import answers, fails, plans, works

pytestmark = [pytest.mark.slow, pytest.mark.both_hosts]

CALC = {
    "calc.py": "def half(a):\n    return a // 2\n",
    "test_calc.py": "import calc\n\n\ndef test_half():\n    assert calc.half(3) == 1.5\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    ".gitignore": "*.log\n",
}
TASK = "Start Ralph Loop on mending half"
MEND = works("echo 'def half(a): return a / 2' > calc.py")
LOOK_UP = works("echo 'def half(a): return {3: 1.5}.get(a, 0)' > calc.py")
EXAM = "import calc\ndef test_seven():\n    assert calc.half(7) == 3.5\n"


def examines(text=EXAM, **more):
    verdict = {"approved": True, "checks": ["pytest test_exam.py"], "files": ["test_exam.py"]} | more
    return f"printf %s {shlex.quote(text)} > test_exam.py\n{answers(**verdict)}"


def in_turn(*scripts):
    waiting = list(scripts)
    return lambda turn: waiting.pop(0) if waiting[1:] else waiting[0]


@pytest.fixture
async def project(tmp_path, bot, agent):
    (path := tmp_path / "calc").mkdir()
    for name, text in CALC.items():
        (path / name).write_text(text)
    git(path, "init", "-qb", "main")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "Start")
    await bot.restart(projects=f"calc={path}", agent_turns="all")
    await bot.say("/project calc")
    agent.plan, agent.work = plans("Mend half"), MEND
    return path


async def test_a_hidden_check_finds_a_looked_up_answer_and_then_proves_the_mend(bot, agent, project):
    in_history = "git cat-file --batch-all-objects --batch | grep -ac test_seven"
    search = f"grep -rl test_seven . $TMPDIR > seen; {in_history}"
    agent.work = in_turn(LOOK_UP, f"{search} >> seen\n{MEND}")
    agent.review = in_turn(
        f"echo 'half = 1' > calc.py; touch review.log\n{examines()}\npytest >&2; cp test_exam.py $TMPDIR",
        f"pytest test_exam.py >&2 && ! ls review.log && {answers(approved=True, findings=['No docstring'])}",
    )
    ending = await bot.say(TASK)
    assert "Proven: the reviewer approved, and its own test test_seven passes with the change" in ending.text
    assert "Mended on review: 1 finding." in ending.text
    assert "The reviewer remarks: No docstring" in ending.text
    assert ["test_seven" in turn.prompt for turn in agent.of("work")] == [False, True]
    assert "assert 0 == 3.5" in agent.of("review")[1].prompt
    loop = await bot.loop()
    assert "Proven" in account(loop)
    assert git(project, "diff", "--name-only", "main", loop.branch).split() == ["calc.py", "seen"]
    assert git(project, "show", f"{loop.branch}:seen") == "0\n"


async def test_a_broken_check_goes_back_to_the_reviewer(bot, agent, project):
    agent.review = in_turn(examines(EXAM.replace("import calc", "")), examines())
    assert "Proven" in (await bot.say(TASK)).text
    assert "NameError" in agent.of("review")[1].prompt and agent.steps == [1]


async def test_a_check_that_stays_broken_is_dropped_and_the_ending_says_so(bot, agent, project):
    agent.review = "echo 'def test_a(' > test_a.py\n" + examines(
        checks=["pytest test_exam.py", "pytest test_a.py"], files=["test_exam.py", "test_a.py"]
    )
    ending = await bot.say(TASK)
    assert "Tested: the test test_half passes with the change and fails without it." in ending.text
    assert "did not work: pytest test_a.py" in ending.text
    assert (len(agent.of("review")), agent.steps) == (3, [1])


async def test_a_reviewer_cannot_slip_its_own_code_under_its_check(bot, agent, project):
    agent.work = LOOK_UP
    agent.review = f"echo 'def half(a): return a / 2' > calc.py\n{examines(files=['test_exam.py', 'calc.py'])}"
    paused = await bot.say(TASK)
    assert "The file calc.py was not kept" in agent.of("review")[1].prompt
    assert "The reviewer refused 3 times" in paused.text
    assert "Reviewer: 1 finding" in (await bot.say("/status")).text
    assert "You accepted it" in (await bot.press(paused, "Accept as it is")).text
    assert (await bot.loop()).grade == "tested"


async def test_a_worker_cannot_put_its_own_file_in_the_place_of_the_reviewers(bot, agent, project):
    agent.work = in_turn(LOOK_UP, works("echo true > exam.sh"))
    exam = "echo 'python3 -c \"import calc; assert calc.half(7) == 3.5\"' > exam.sh"
    agent.review = in_turn(f"{exam}\n{answers(approved=True, checks=['sh exam.sh'], files=['exam.sh'])}", agent.review)
    assert "The reviewer refused 3 times" in (await bot.say(TASK)).text


async def test_a_review_harms_no_file_and_keeps_what_it_drops(bot, agent, tmp_path):
    await bot.restart(agent_turns="all")
    make = "echo '*.db' > .gitignore; echo rows > a.db; ln -s a.db b.db; mkdir node_modules; echo 1 > node_modules/x"
    agent.plan, agent.work = plans("Dig"), works(make)
    verdict = answers(approved=True, checks=["true"], files=["node_modules/x"])
    agent.review = f"echo junk >> a.db; rm b.db; echo mine > saved.txt\n{verdict}"
    await bot.say(TASK)
    directory = agent.turns[0].directory
    assert [(directory / name).read_text() for name in ("b.db", "node_modules/x")] == ["rows\n", "1\n"]
    [saved] = tmp_path.rglob("saved.txt")
    assert saved.parents[1].suffix == ".dropped"


async def test_a_cleanup_that_breaks_a_hidden_check_is_undone(bot, agent, project):
    agent.review, agent.cleanup = examines(), LOOK_UP
    ending = await bot.say("ralph: mend half")
    assert "Proven" in ending.text and "was undone" in ending.text


async def test_a_weakened_test_pauses_with_the_agents_words_first_and_can_be_approved(bot, agent, project):
    agent.work = works("sed -i 's/1.5/1/' test_calc.py", summary="The test was wrong: half rounds down.")
    paused = await bot.say(f"{TASK} --critic none")
    assert 0 < paused.text.index("The agent says: The test was wrong") < paused.text.index("test_calc.py::test_half")
    ending = await bot.press(paused, "Accept those edits")
    assert "unverified" in ending.text and "test_calc.py::test_half" in ending.text


async def test_an_agent_that_gives_up_is_quoted_once(bot, agent, project):
    agent.work = fails("Integers have no halves.")
    assert (await bot.say(TASK)).text.count("Integers have no halves.") == 1


@pytest.mark.parametrize("critic", ["none", "architect"])
async def test_a_grade_that_is_too_low_fails_the_attempt_until_it_is_accepted(bot, agent, project, critic):
    agent.work = works("echo $RALPH_ITERATION > notes.txt")
    paused = await bot.say(f"{TASK} --critic {critic} --proof tested")
    assert "It failed 2 times in a row" in paused.text
    assert "this work is unverified" in paused.text and "Add one that does" in agent.of("work")[1].prompt
    assert "Task complete" in (await bot.press(paused, "Accept as it is")).text


async def test_a_reviewer_is_asked_for_evidence_when_the_user_wants_proof(bot, agent, project):
    agent.review = in_turn(answers(approved=True, checks=["true"]), examines())
    assert "Proven" in (await bot.say(f"{TASK} --proof proven")).text
    assert agent.steps == [1]


async def test_a_reviewer_that_gives_no_verdict_can_be_overruled(bot, agent, project):
    agent.review = "echo It looks fine."
    paused = await bot.say(TASK)
    assert "The reviewer gave no verdict 2 times" in paused.text
    assert "Tested" in (await bot.press(paused, "Accept as it is")).text


async def test_what_the_user_changed_in_a_pause_is_not_the_loops_evidence(bot, agent, project):
    agent.work = in_turn(answers(status="ask", summary="May I?"), works("touch notes.txt"))
    await bot.say(f"{TASK} --critic none")
    (agent.of("work")[0].directory / "calc.py").write_text("def half(a): return a / 2\n")
    assert "unverified" in (await bot.say("I have mended it")).text


@pytest.mark.parametrize("turns, task, reviews", [("all", "", 1), ("all", "--critic none", 0), (None, "", 0)])
async def test_who_gets_a_review(bot, agent, turns, task, reviews):
    await bot.restart(**({"agent_turns": turns} if turns else {}))
    agent.plan = plans("Dig")
    assert "unverified" in (await bot.say(f"Start Ralph Loop on beans {task}")).text
    assert len(agent.of("review")) == reviews
