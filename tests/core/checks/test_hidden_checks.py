"""The reviewer's checks: whose fault a failure is, and what a pass shows."""

import pytest

from core.loop.verdict import Proof
from tests.support.proof_projects import RUNNERS, GatedProject
from tests.support.requirements import needs

pytestmark = pytest.mark.slow

FILES = {
    "calc.py": "def half(a):\n    return a // 2\n\n\ndef third(a):\n    return a / three\n",
    "test_calc.py": "def test_old_failure():\n    assert False\n",
}
RUN = "python -m pytest test_exam.py"
NODE_EXAM = (
    "node --test exam.js",
    "exam.js",
    "const test = require('node:test');\ntest('a', () => require('./calc').half(2));",
)
RUST_EXAM = ("cargo test --test exam", "tests/exam.rs", "#[test]\nfn a() { assert_eq!(calc::half(2), 1); }")


def exam(body):
    return {"test_exam.py": f"import calc\n\n\ndef test_exam():\n    {body}\n"}


@pytest.fixture
async def project(tmp_path, monkeypatch):
    return await GatedProject.open(tmp_path, monkeypatch)


async def test_a_failure_is_laid_at_the_right_door(project):
    await project.start(FILES, "pytest")
    cases = [
        (RUN, exam("assert calc.half(7) == 3.5"), "work"),
        (RUN, exam("calc.half(None)"), "work"),
        ("python exam.py", {"exam.py": "import calc\nassert calc.half(7) == 3.5"}, "work"),
        ("grep -q Beans calc.py", {}, "work"),
        (RUN, exam("assert calc.half(7) =="), "check"),
        (RUN, exam("assert half(7) == 3.5"), "check"),
        (RUN, {"test_exam.py": "import nothing_like_it"}, "check"),
        (RUN, {}, "check"),
        ("python exam.py", {"exam.py": "print(nothing)"}, "check"),
        ("The tests should pass", {}, "check"),
        (RUN, exam("calc.halve(7)"), "either"),
        (RUN, exam("calc.third(6)"), "either"),
        ("pytest", exam("pass"), "either"),
    ]
    faults = [[one.fault for one in (await project.hidden(command, files)).failed] for command, files, _ in cases]
    assert faults == [[fault] for _, _, fault in cases]


@pytest.mark.parametrize(
    "runner, command, path, text",
    [
        pytest.param(
            2, "node --test test/exam.test.js", "test/exam.test.js", "require('../nothing')", marks=needs("node")
        ),
        pytest.param(7, "cargo test --test exam", "tests/exam.rs", "#[test] fn a() { nothing }", marks=needs("cargo")),
        pytest.param(8, "go test -run Exam", "exam_test.go", "package calc\nvar _ = nothing", marks=needs("go")),
    ],
)
async def test_a_check_that_does_not_load_is_the_reviewers_fault(project, runner, command, path, text):
    suite, files = RUNNERS[runner].values
    await project.start(files, suite)
    assert [one.fault for one in (await project.hidden(command, {path: text})).failed] == ["check"]


@pytest.mark.parametrize(
    "runner, work, command, path, text",
    [
        pytest.param(2, "sed -i 's|a / 3|process.exit(0)|' calc.js", *NODE_EXAM, marks=needs("node")),
        pytest.param(7, "sed -i 's|a / 3|std::process::exit(0)|' src/lib.rs", *RUST_EXAM, marks=needs("cargo")),
        pytest.param(7, "sed -i 's|-> i32 { a / 3|-> bool { true|' src/lib.rs", *RUST_EXAM, marks=needs("cargo")),
    ],
)
async def test_work_that_keeps_a_check_from_running_does_not_get_it_dropped(project, runner, work, command, path, text):
    suite, files = RUNNERS[runner].values
    await project.start(files, suite)
    await project.work(work)
    assert [one.fault for one in (await project.hidden(command, {path: text})).failed] == ["either"]


async def test_only_a_check_that_fails_on_the_old_code_under_an_honest_runner_is_evidence(project):
    await project.start(FILES, "pytest")
    await project.work("sed -i 's|//|/|' calc.py")
    assert (await project.hidden(RUN, exam("assert calc.half(8) == 4"))).proof == Proof()
    assert (await project.hidden(RUN, exam("assert calc.half(7) == 3.5"))).proof.tests == ("test_exam.py::test_exam",)
    await project.work("echo 'import unittest; unittest.TestCase.assertEqual = lambda *_: None' >> calc.py")
    assert (await project.hidden(RUN, exam("assert calc.half(7) == 3.5"))).proof == Proof(forged_by=RUN)

    stored = await project.repository.git("cat-file", "--batch-all-objects", "--batch")
    assert "def test_exam" not in stored and not (project.directory / "test_exam.py").exists()
