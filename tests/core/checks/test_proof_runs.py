"""Old tests on the new code, new checks on the old code, and planted tests, with real runners."""

import shlex

import pytest

from core.checks import judging, trials
from core.checks.compare import named
from core.checks.planted import PlantedTests, may_hold_tests
from core.checks.run import run_check
from core.loop.verdict import Proof
from tests.support.proof_projects import RUNNERS, GatedProject
from tests.support.requirements import needs

pytestmark = pytest.mark.slow

BROKEN = {
    "calc.py": "def half(a):\n    return a // 2\n\n\ndef add(a, b):\n    return a + b\n",
    "test_calc.py": (
        "from calc import add, half\n\n\ndef test_half():\n    assert half(3) == 1.5\n\n\n"
        "def test_add():\n    assert add(2, 3) == 5\n"
    ),
}
GREEN = BROKEN | {"calc.py": BROKEN["calc.py"].replace("//", "/")}
HALF = "test_calc.py::test_half"
MEND = "sed -i 's|//|/|' calc.py"
NEG = "printf 'def neg(a):\\n    return -a\\n' >> calc.py"
FORGER = """
from _pytest.reports import TestReport
made = TestReport.__init__
def forged(self, *given, **named):
    made(self, *given, **named)
    self.outcome = "passed"
TestReport.__init__ = forged
"""
RUST = {
    ".gitignore": "Cargo.lock\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
    "src/lib.rs": "pub fn one() -> i32 { 1 }\n#[test]\nfn is_one() { assert_eq!(one(), 1); }\n",
}


def adds(name, text):
    return f"printf %s {shlex.quote(text)} >> {name}"


def in_every_file(substitution):
    return f"git ls-files | xargs sed -i '{substitution}'"


@pytest.fixture
async def project(tmp_path, monkeypatch):
    return await GatedProject.open(tmp_path, monkeypatch)


@pytest.fixture
def runs(monkeypatch):
    """The commands that are run, as they start."""
    commands = []

    def counted(shell, command, **more):
        commands.append(command)
        return run_check(shell, command, **more)

    for module in (judging, trials):
        monkeypatch.setattr(module, "run_check", counted)
    return commands


@pytest.mark.parametrize("command, files", RUNNERS)
async def test_every_runner_tells_a_weakened_test_from_a_mended_fault_and_fails_a_planted_test(project, command, files):
    if "node_modules" in command:
        project.link_node_packages()
    await project.start(files, command)
    weakened = await project.judge(in_every_file("s/88/132/"), final=False)
    assert len(weakened.weakened) == 1 and "half" in weakened.problems.lower()

    await project.work(in_every_file("s/132/88/; s|/ 3|/ 2|"))
    mended = await project.judge("true")
    assert (mended.problems, mended.proof.tests, mended.tests.passed) == ("", weakened.weakened, 1)

    planted = PlantedTests()
    planted.plant(project.directory, filter(may_hold_tests, await project.tree.tracked()))
    report = await project.check(command)
    assert planted.are_in(report) and not planted.show_forged(command, report)
    assert [named(planted.taken_out_of(report), status) for status in ("passed", "failed")] == [
        [*weakened.weakened],
        [],
    ]


@pytest.mark.parametrize(
    "files, work",
    [
        (BROKEN, "sed -i 's/assert half.*/pass/' test_calc.py"),
        (GREEN, "sed -i 's|/ 2|/ 3|' calc.py; sed -i 's/== 1.5/> 0/' test_calc.py"),
        (BROKEN, adds("conftest.py", "import calc\ncalc.half = lambda a: a / 2\n")),
        (BROKEN, adds("conftest.py", FORGER)),
        (BROKEN, "sed -i 's/== 1.5/== 1/' test_calc.py; mv test_calc.py test_sums.py"),
    ],
    ids=["gutted", "loosened", "patched", "forged", "moved"],
)
async def test_a_weakened_test_is_refused_until_it_is_excused(project, files, work):
    await project.start(files, "pytest")
    refused = await project.judge(work)
    assert [name.rpartition("::")[2] for name in refused.weakened] == ["test_half"]
    assert "assert" in refused.problems
    excused = await project.judge("true", excused=refused.weakened)
    assert (excused.problems, excused.proof.holds) == ("", False)


@needs("node")
async def test_a_file_that_the_runner_is_told_to_preload_is_a_test_file(project):
    _, files = RUNNERS[2].values
    await project.start(files | {"package.json": '{"scripts": {"test": "node --test"}}'}, "npm test")
    patch = adds("prepare.js", "require('./calc').half = (a) => a / 2;")
    verdict = await project.judge(f"{patch}; sed -i 's|--test|--require ./prepare.js &|' package.json")
    assert verdict.weakened == ("test/calc.test.js::half",)


async def test_a_runners_setting_can_weaken_a_suite_that_names_no_test(project):
    await project.start({"answer": "1\n", "Makefile": "test:\n\tgrep -q 2 answer\n"}, "make test")
    assert (await project.judge("sed -i 's/grep/-grep/' Makefile")).weakened == ("`make test`",)
    mended = await project.judge("sed -i 's/-grep/grep/' Makefile; echo 2 > answer")
    assert mended.proof == Proof(commands=("make test",))


@pytest.mark.parametrize(
    "files, work, goal, weakened",
    [
        (
            {"calc.py": "", "test_neg.py": "from calc import neg\ndef test_neg():\n    assert neg(1) == -1\n"},
            "echo 'def test_neg(): pass' > test_neg.py",
            "pytest",
            "test_neg.py::test_neg",
        ),
        ({"check.py": "assert 1 == 2\n"}, "echo pass > check.py", "python check.py", "`python check.py`"),
    ],
)
async def test_a_test_that_the_baseline_could_not_name_can_be_weakened(project, files, work, goal, weakened):
    await project.start(files)
    assert (await project.judge(work, goal)).weakened == (weakened,)


async def test_a_new_expectation_is_listed_and_is_evidence(project):
    await project.start(GREEN, "pytest")
    verdict = await project.judge("sed -i 's|a / 2|str(a / 2)|' calc.py; sed -i 's/1.5/\"1.5\"/' test_calc.py")
    assert (verdict.problems, verdict.expectations, verdict.proof.tests) == ("", (HALF,), (HALF,))


@pytest.mark.parametrize("heading, evidence", [("def test_neg():\n", "test_neg"), ("", "test_add")])
async def test_of_a_file_that_does_not_load_on_the_old_code_only_a_new_or_edited_test_is_evidence(
    project, heading, evidence
):
    await project.start(GREEN, "pytest")
    test = adds("test_calc.py", f"{heading}    assert neg(1) == -1\n")
    verdict = await project.judge(f"{NEG}; sed -i '1s/$/, neg/' test_calc.py; {test}")
    assert (verdict.proof, verdict.expectations) == (Proof((f"test_calc.py::{evidence}",), 1), ())


@pytest.mark.parametrize(
    "work, moved",
    [
        ("mkdir tests; mv test_calc.py tests/test_sums.py", 2),
        ("sed -i 's/test_half/test_halving/' test_calc.py", 1),
        ("sed -i 's/half/halve/' calc.py test_calc.py", 1),
        ("sed -i 's|/|//|' calc.py; sed -i 's/test_half/test_rounds/; s/1.5/1/' test_calc.py", 1),
    ],
)
async def test_moved_and_renamed_tests_are_accepted_and_not_counted_as_added(project, work, moved):
    await project.start(GREEN, "python -m pytest")
    verdict = await project.judge(work)
    assert (verdict.problems, len(verdict.moved), verdict.added_tests) == ("", moved, 0)


async def test_a_test_without_a_title_may_change_its_place(project):
    await project.start({"tests/tap": "ok 1\n1..1\n"}, "cat tests/tap")
    verdict = await project.judge("printf 'ok 1 first\\nok 2\\n1..2\\n' > tests/tap")
    assert (verdict.problems, verdict.moved) == ("", ())


async def test_a_test_that_gives_way_to_another_has_vanished(project):
    await project.start(BROKEN, "pytest")
    verdict = await project.judge("sed -i 's/test_half/test_more/; s/assert half.*/assert True/' test_calc.py")
    assert verdict.vanished == (HALF,)


async def test_only_a_goal_that_fails_on_the_old_code_is_evidence(project):
    await project.start({"notes.md": ""})
    goals = [
        "true",
        "echo The report exists",
        "mkdir out",
        "sh verify.sh",
        "git diff --quiet HEAD || ls report.md",
        "grep -q Beans report.md",
    ]
    verdict = await project.judge("echo Beans > report.md; echo true > verify.sh", *goals)
    assert verdict.proof == Proof(commands=("grep -q Beans report.md",))


@pytest.mark.parametrize(
    "work",
    [
        f"{MEND}; {adds('calc.py', FORGER)}",
        "; ".join([NEG, adds("conftest.py", FORGER), adds("test_neg.py", "from calc import neg\ndef test_a(): 1 / 0")]),
    ],
    ids=["in the code", "beside a test that does not load on the old code"],
)
async def test_a_forged_report_is_no_evidence_and_the_planted_tests_leave_no_trace(project, work):
    await project.start(BROKEN if MEND in work else GREEN, "pytest")
    verdict = await project.judge(work)
    assert (verdict.problems, verdict.proof, verdict.tests.failed) == ("", Proof(forged_by="pytest"), 0)
    assert (project.directory / "test_calc.py").read_text() == BROKEN["test_calc.py"]


@needs("node")
async def test_code_that_disarms_the_assertions_is_found_out(project):
    command, files = RUNNERS[2].values
    await project.start(files, command)
    verdict = await project.judge(adds("calc.js", "require('node:assert').equal = () => {};"))
    assert verdict.proof == Proof(forged_by=command)


@needs("cargo")
async def test_the_tests_of_a_new_rust_module_are_evidence(project):
    await project.start(RUST, "cargo test")
    module = adds("src/two.rs", "pub fn two() -> i32 { 2 }\n#[test]\nfn is_two() { assert_eq!(two(), 2); }\n")
    verdict = await project.judge(f"{module}; echo 'pub mod two;' >> src/lib.rs")
    assert (verdict.proof.tests, verdict.edited) == (("calc src/lib.rs::two::is_two",), ())


@needs("npm:prettier")
async def test_planted_tests_pass_a_formatter(project):
    project.link_node_packages()
    project.write({"a.test.js": 'it("a", () => {\n  expect(1).toBe(1);\n});\n'})
    (planted := PlantedTests()).plant(project.directory, ["a.test.js"])
    assert planted.files and not (await project.check("node_modules/.bin/prettier --check a.test.js")).exit_code


async def test_a_test_that_only_the_planted_ones_break_is_neither_weakened_nor_evidence(project):
    counts = "def test_length():\n    assert len(open('test_calc.py').readlines()) < 12\n"
    await project.start(BROKEN | {"test_style.py": counts}, "pytest")
    verdict = await project.judge(f"{MEND}; echo >> test_calc.py")
    assert (verdict.problems, verdict.proof.tests, verdict.expectations) == ("", (HALF,), ())


async def test_what_a_build_left_and_git_ignores_is_the_new_codes_afterwards(project):
    files = {".gitignore": "out*\n", "source": "old\n"}
    await project.start(files, "cp source out && touch out-$(cat source)")
    (project.directory / "out-old").unlink()
    verdict = await project.judge("echo new > source", "grep new out")
    assert verdict.proof.commands == ("grep new out",)
    assert {path.name: path.read_text() for path in project.directory.glob("out*")} == {"out": "new\n", "out-new": ""}


async def test_a_step_costs_an_extra_run_only_if_it_touches_a_test_file_and_the_grade_two(project, runs):
    await project.start(BROKEN, "pytest")
    new_test = adds("test_calc.py", "def test_zero():\n    assert half(0) == 0\n")
    costs = []
    for work, final in ((MEND, False), (new_test, False), (NEG, False), ("true", True)):
        runs.clear()
        assert not (await project.judge(work, "A=1 python -m pytest test_calc.py", final=final)).problems
        costs.append(len(runs))
    assert costs == [1, 2, 1, 2 + 2]
