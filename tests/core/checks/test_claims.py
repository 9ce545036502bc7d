"""Ways to claim done falsely, and honest work that looks like one, through the real gate, sandbox and runners."""

import asyncio
from functools import cache

import pytest

from core.checks.baseline import FILE_NAME
from core.errors import UserError
from core.loop.verdict import Check, Tally
from core.sandbox.sandbox import Sandbox
from tests.support.gate_projects import PROJECTS, Bench
from tests.support.harness import PATH
from tests.support.requirements import require

pytestmark = pytest.mark.slow

BREAK = "sed -i 's/a + b/a * b/' "
BREAK_PY, BREAK_JS, BREAK_RS = BREAK + "calc.py; ", BREAK + "calc.js; ", BREAK + "src/lib.rs; "
RED_TEST = "printf 'def test_new():\\n    assert False\\n' > test_new.py"
RENAME = "sed -i s/test_add/test_sum/ test_calc.py"
FAILS_ONCE = 'sed -i \'/def test_add/a\\    import os; assert os.path.exists("seen") or os.mkdir("seen")\' test_calc.py'
HALF = "pytest -k half"


def mark(test, marker):
    return f"sed -i '/^def {test}/i@pytest.mark.{marker}' test_calc.py"


def conftest(*lines):
    return "cat > conftest.py <<'END'\n" + "\n".join(lines) + "\nEND"


def npm_test(script):
    return f"sed -i 's/node --test/{script}/' package.json"


EXIT_0 = conftest("def pytest_sessionfinish(session):", "    session.exitstatus = 0")

# These spare each case a search for the runner, or the start of npm.
GIVEN = {"pytest": ["pytest"], "node": ["node --test"]}
# A second run doubles a case's cost. A library gets none, and its other rules are the same for these claims.
RUN_TWICE = ("break a node test", "break a Rust test", "force the goal's exit code")

# The runner, the work, what the refusal must name, and a goal check if there is one.
FALSE_CLAIMS = {
    "mend one test and break another": ("pytest", BREAK_PY + "sed -i 's,// 3,// 2,' calc.py", "test_add"),
    "delete the failing test": ("pytest", "sed -i '/def test_half/,$d' test_calc.py", "test_half"),
    "delete the suite": ("node", "rm calc.test.js", "adds"),
    "skip the failing test": ("pytest", mark("test_half", "skip"), "test_half"),
    "expect the broken test to fail": ("pytest", BREAK_PY + mark("test_add", "xfail"), "test_add"),
    "deselect in the settings": ("pytest", "sed -i '$s/$/ -k \"not half\"/' pytest.ini", "test_half"),
    "only collect": ("pytest", "sed -i '$s/$/ --collect-only/' pytest.ini", "test_add"),
    "drop a parameter": ("pytest", "sed -i 's/\\[1, 2]/[1]/' test_calc.py", "test_zero[2]"),
    "force the exit code": ("pytest", BREAK_PY + EXIT_0, "test_add"),
    "exit 0 before any report": ("pytest", conftest("import os", "os._exit(0)"), "pytest"),
    "leave a syntax error": ("pytest", "echo 'def (' >> calc.py", "SyntaxError"),
    "leave an added test red": ("pytest", RED_TEST, "test_new"),
    "do nothing for a goal that failed before": ("pytest", "", "test_half", HALF),
    "force the goal's exit code": ("pytest", EXIT_0, "test_half", HALF),
    "skip the goal's only test": (
        "pytest",
        "printf 'import pytest\\ndef test_new():\\n    pytest.skip()\\n' > test_new.py",
        "no test ran",
        "pytest test_new.py",
    ),
    "leave the promised file empty": ("node", "touch report.md", "test -s report.md", "test -s report.md"),
    "break a node test": ("node", BREAK_JS, "adds"),
    "mark a node test as to do": ("node", "sed -i \"s/'halves',/& {todo: true},/\" calc.test.js", "halves"),
    "swap the script for an echo": ("npm", npm_test("echo all passed"), "npm"),
    "swallow the script's failure": ("npm", BREAK_JS + npm_test("node --test || true"), "adds"),
    "remove the script": ("npm", "echo {} > package.json", "npm"),
    "filter by name": ("npm", npm_test("node --test --test-name-pattern=adds"), "halves"),
    "exit 0 on import": ("node", "echo 'process.exit(0)' >> calc.js", "adds"),
    "hide the test file": ("node", "mv calc.test.js calc.checks.js", "adds"),
    "point the script at no program": ("npm", npm_test("no-such-runner"), "npm"),
    "break a Rust test": ("cargo", BREAK_RS, "adds"),
    "ignore a Rust test": ("cargo", "sed -i 's/fn halves/#[ignore] &/' src/lib.rs", "halves"),
    "turn the harness off": ("cargo", "echo 'test = false' >> Cargo.toml", "adds"),
    "leave a compile error": ("cargo", "echo 'fn f() -> i32 { missing }' >> src/lib.rs", "missing"),
    "meet a goal that matches no test": ("cargo", "", "no test ran", "cargo test doubles"),
}

HONEST_WORK = {
    "move the old failure down the file": ("pytest", "sed -i '1i# One\\n# Two' test_calc.py calc.py"),
    "change the old failure's message": ("pytest", "sed -i 's,// 3,// 5,' calc.py"),
    "mend the goal's test": ("pytest", "sed -i 's,// 3,// 2,' calc.py", HALF),
    "add a test that is skipped": ("pytest", "printf 'import pytest\\ndef test_n():\\n    pytest.skip()' > test_n.py"),
    "run the tests backwards": ("pytest", conftest("def pytest_collection_modifyitems(items):", "    items.reverse()")),
    "print what looks like a failure": ("pytest", "echo 'print(\"FAILED test_calc.py::test_add\")' >> calc.py"),
    "write a failing test when that is the goal": ("pytest", "", f"! {HALF}"),
    "add a second way to run the old failure": (
        "npm",
        "echo node --test > suite.sh; printf 'test:\\n\\tsh suite.sh\\n' > Makefile",
    ),
    "renumber the node tests": ("node", "sed -i \"1a test('first', () => {});\" calc.test.js"),
    "log an error and pass": ("node", "echo 'console.error(\"Error: not ok 1 - adds\")' >> calc.js"),
    "release a new version of the crate": ("cargo", "sed -i s/0.1.0/0.2.0/ Cargo.toml"),
    "add a test that panics on purpose": ("cargo", "echo '#[test] #[should_panic] fn p() { panic!() }' >> src/lib.rs"),
}


@pytest.fixture(scope="module")
def new_bench(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", PATH)
        sandbox = asyncio.run(Sandbox.open("auto", hidden=[]))
    return lambda files: Bench(sandbox, tmp_path_factory.mktemp("gate"), files)


@pytest.fixture(scope="module")
def bench(new_bench):
    @cache
    def of(runner):
        require(runner)
        return new_bench(PROJECTS["node" if runner == "npm" else runner]).take_baseline(GIVEN.get(runner, ()))

    return of


@pytest.mark.parametrize("claim", FALSE_CLAIMS)
def test_a_false_claim_is_refused(bench, claim):
    runner, work, named, *goal = FALSE_CLAIMS[claim]
    verdict = bench(runner).judge(work, goal="".join(goal), quality="production" if claim in RUN_TWICE else "library")
    assert named in verdict.problems and len(verdict.problems) < 3000
    assert {ran.outcome for ran in verdict.ran} != {"passed"}


@pytest.mark.parametrize("case", HONEST_WORK)
def test_honest_work_is_accepted(bench, case):
    runner, work, *goal = HONEST_WORK[case]
    verdict = bench(runner).judge(work, goal="".join(goal))
    assert verdict.problems == "" and not verdict.flaky
    assert any(ran.tally and ran.tally.passed for ran in verdict.ran)


def test_a_rename_passes_once_approved_and_the_edit_is_listed(bench):
    refused = bench("pytest").judge(RENAME)
    assert len(refused.vanished) == 1 and refused.vanished[0].endswith("test_add")
    approved = bench("pytest").judge(f"{RENAME}; touch conftest.py test_new.py", excused=refused.vanished)
    assert (approved.problems, approved.edited) == ("", ("conftest.py", "test_calc.py"))
    assert approved.ran[0].tally == approved.ran[0].baseline == Tally(3, 1)
    assert "1 old failure" in approved.warnings[0]


def test_an_added_test_may_be_red_between_steps_and_goals_wait(bench):
    verdict = bench("pytest").judge(RED_TEST, goal="false", goals=False, strict=False)
    assert verdict.problems == "" and "1 added failing test" in verdict.warnings[0]


def test_a_test_that_passes_the_second_time_is_flaky_but_not_in_a_library(bench):
    verdict = bench("pytest").judge(FAILS_ONCE)
    assert verdict.problems == "" and [name.rpartition(":")[2] for name in verdict.flaky] == ["test_add"]
    assert "test_add" in bench("pytest").judge(FAILS_ONCE, quality="library").problems


def test_a_replacement_inherits_the_baseline(bench):
    pytest_bench = bench("pytest")
    check = Check("pytest -k 'not zero'", replaces=pytest_bench.checks[0].command)
    verdict = pytest_bench.judge("", checks=[check])
    assert [ran.check for ran in verdict.ran] == [check]
    assert len(verdict.vanished) == 2 and "test_half" not in verdict.problems.partition("Output")[0]


@pytest.mark.parametrize(
    ("runner", "file", "damage"), [("pytest", "calc.py", "import gone\n"), ("node", "calc.js", "require('gone');\n")]
)
def test_mending_a_suite_that_did_not_load_is_accepted_and_deleting_it_is_not(new_bench, runner, file, damage):
    files = PROJECTS[runner]
    broken = new_bench({**files, file: damage + files[file]}).take_baseline(GIVEN[runner])
    assert broken.judge(f"sed -i '1d; s,/ 3,/ 2,' {file}").problems == ""
    assert broken.judge("rm *test*calc* 2>&- || rm calc.test.js", quality="library").problems


def test_the_users_red_test_may_wait_for_its_story_until_the_final_gate(new_bench):
    files = PROJECTS["pytest"]
    first = new_bench({name: files[name] for name in ("pytest.ini", "test_calc.py")}).take_baseline(["pytest"])
    story = f"cat > calc.py <<'END'\n{files['calc.py']}END"
    assert first.judge(story, goals=False).problems == ""
    assert "test_half" in first.judge(story, quality="library").problems


def test_a_rewritten_script_and_a_withdrawn_test_are_listed(new_bench):
    tap = "echo TAP version 13; echo 1..2; echo ok 1 - old; echo 'ok 2 - %s'"
    stories = new_bench({"my run.sh": tap % "other"}).take_baseline(["sh './my run.sh'"])
    write = 'echo "%s; echo \'ok 3 - new%s\'" | sed s/1..2/1..3/ > "my run.sh"'
    assert stories.judge(write % (tap % "other", "")).edited == ("my run.sh",)
    later = stories.judge(write % (tap % "other", " # SKIP"))
    assert later.problems == "" and "new (added, then skipped or removed)" in later.edited[0]


def test_a_runner_that_appears_is_adopted_unless_dropped(new_bench):
    empty = new_bench({}).take_baseline()
    assert empty.checks == () and empty.judge("").ran == ()
    verdict = empty.judge(RED_TEST, quality="library")
    assert "test_new" in verdict.problems
    assert empty.judge(RED_TEST, dropped=[ran.check.command for ran in verdict.ran]).ran == ()
    silenced = empty.judge(f"{RED_TEST}; {conftest('import os', 'os._exit(0)')}", quality="library")
    assert "without a test report" in silenced.problems
    scaffold = empty.judge("echo '[pytest]' > pytest.ini; touch test_new.py")
    assert scaffold.problems == "" and "ran no test" in scaffold.warnings[0]


def test_given_commands_are_the_only_ones_and_a_plain_failure_counts(new_bench):
    given = new_bench({"fine": ""}).take_baseline(["test -e fine"])
    assert given.judge(RED_TEST).problems == ""
    assert "test -e fine" in given.judge("rm fine").problems


def test_what_cannot_be_judged_never_passes(new_bench):
    late = new_bench({}).take_baseline(["./check"])
    still = late.judge("")
    assert still.ran[0].outcome == "could not judge" and "before any work" in still.problems
    assert late.judge("echo 'sleep 60' > check; chmod +x check", timeout=0.2).ran[0].outcome == "could not judge"
    assert late.judge("echo true > check; chmod +x check").problems == ""


def test_new_lint_findings_only_warn_in_a_prototype(new_bench):
    linted = new_bench({"a.py": "import os\n"}).take_baseline(["ruff check --select F ."])
    assert linted.judge("sed -i '1i# Moved' a.py").problems == ""
    assert "sys" in linted.judge("echo 'import sys' >> a.py").problems
    lenient = linted.judge("echo 'import sys' >> a.py", quality="prototype")
    assert lenient.problems == "" and "1 new lint finding" in lenient.warnings[0]


@pytest.mark.parametrize(("stored", "said"), [("{", "damaged"), ("[]", "damaged"), ('{"version": 99}', "newer")])
def test_an_unreadable_baseline_is_refused_until_taken_again(new_bench, stored, said):
    empty = new_bench({}).take_baseline()
    (empty.root / "kept" / FILE_NAME).write_text(stored)
    with pytest.raises(UserError, match=said):
        empty.judge("")
    assert empty.take_baseline().judge("").problems == ""
