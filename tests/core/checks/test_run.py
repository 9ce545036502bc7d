import os

import pytest

from tests.support.checked_project import CheckedProject, needs

PYTEST = """import pytest, subprocess
def test_red(): print("a.py:1:1: F401 quoted"); assert 1 == 2
class TestGroup:
    @pytest.mark.parametrize("n", ["a.b"])
    def test_green(self, n): pass
@pytest.mark.xfail
def test_expected(): assert False
def test_nested(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
    assert subprocess.run(["pytest"], cwd=tmp_path).returncode == 1
"""
UNITTEST = """import unittest
class T(unittest.TestCase):
    def test_a_red(self):
        for n in range(3):
            with self.subTest(n): self.assertEqual(n, 0)
    def test_green(self): "A docstring."
    @unittest.skip("later")
    def test_skipped(self): pass
class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_never(self): pass
"""
NODE = """const { describe, it } = require("node:test");
describe("sum", () => {
  it("adds", () => {});
  it("adds", () => { throw new Error("wrong total"); });
  it.skip("later", () => {});
});
"""
RUST = """/// ```
/// assert!(true);
/// ```
pub fn add() { let unused = 1; }
#[test] fn red() { assert_eq!(1, 2, "wrong total"); }
#[test] #[ignore] fn later() {}
#[test] #[should_panic] fn panics() { panic!() }
"""
GO = """package calc
import "testing"
func TestGreen(t *testing.T) { t.Run("later", func(t *testing.T) { t.Skip() }) }
func TestRed(t *testing.T) { t.Fatal("wrong total") }
"""


@pytest.fixture
async def project(tmp_path, monkeypatch):
    return await CheckedProject.open(tmp_path, monkeypatch)


async def test_pytest_names_every_test_past_a_broken_file_and_a_stop_at_the_first_failure(project):
    files = {"t/test_a.py": PYTEST, "t/test_b.py": "import missing", "pytest.ini": "[pytest]\naddopts = -x"}
    report = await project.check("pytest -q", files)
    assert report.tests == {
        "t/test_b.py": "failed",
        "t/test_a.py::test_red": "failed",
        "t/test_a.py::TestGroup::test_green[a.b]": "passed",
        "t/test_a.py::test_expected": "skipped",
        "t/test_a.py::test_nested": "passed",
    }
    assert (report.kind, report.findings) == ("tests", None)
    assert "test_a.py:2" in report.details["t/test_a.py::test_red"]
    assert not list(project.shell.scratch.glob("check-*"))


@needs("make")
async def test_every_run_behind_make_counts(project):
    files = {f"test_{name}.py": "def test_it(): pass" for name in "ab"}
    files["Makefile"] = "test:\n\tPYTHONPATH=. pytest test_a.py >log\n\tpytest test_b.py\n"
    report = await project.check("make test", files)
    assert report.tests == {"test_a.py::test_it": "passed", "test_b.py::test_it": "passed"}


async def test_an_edit_of_the_same_size_and_time_is_seen(project):
    files = {"calc.py": "x = 1", "test_calc.py": "import calc\ndef test_x(): assert calc.x == 1"}
    assert (await project.check("python -m pytest", files)).exit_code == 0
    before = (project.directory / "calc.py").stat()
    project.write({"calc.py": "x = 2"})
    os.utime(project.directory / "calc.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (await project.check("python -m pytest")).tests == {"test_calc.py::test_x": "failed"}


async def test_an_empty_suite_is_a_report_and_an_early_exit_is_none(project):
    assert (await project.check("pytest")).tests == {}
    report = await project.check("pytest", {"conftest.py": "import os; os._exit(0)"})
    assert (report.exit_code, report.tests) == (0, None)


@pytest.mark.parametrize("command", ["python -m unittest -f", "PYTHONPATH=. python3 -m unittest"])
async def test_quiet_unittest_names_every_test(project, command):
    report = await project.check(command, {"test_a.py": UNITTEST, "test_b.py": "import missing"})
    assert report.tests == {
        "test_a::Broken": "failed",
        "test_a::T::test_a_red": "failed",
        "test_a::T::test_green": "passed",
        "test_a::T::test_skipped": "skipped",
        "test_b": "failed",
    }


@needs("node")
@pytest.mark.parametrize("command", ["node --test", "node --test --test-reporter=tap"])
async def test_node_keeps_namesakes_apart(project, command):
    files = {"a.test.js": NODE, "b.test.js": "require('missing')", "c.test.js": ""}
    report = await project.check(command, files)
    assert report.tests == {
        "a.test.js::sum::adds": "passed",
        "a.test.js::sum::adds #2": "failed",
        "a.test.js::sum::later": "skipped",
        "b.test.js": "failed",
    }
    assert "wrong total" in report.details["a.test.js::sum::adds #2"]


@needs("cargo")
async def test_quiet_cargo_names_every_test_of_every_binary(project):
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"'
    crash = "#[test] fn red() { std::process::abort() }"
    report = await project.check("cargo test -q", {"Cargo.toml": manifest, "src/lib.rs": RUST, "tests/api.rs": crash})
    assert report.tests == {
        "calc src/lib.rs::red": "failed",
        "calc src/lib.rs::later": "skipped",
        "calc src/lib.rs::panics": "passed",
        "api tests/api.rs": "failed",
        "calc doc-tests::src/lib.rs - add": "passed",
    }
    assert report.findings is None and "wrong total" in report.details["calc src/lib.rs::red"]
    report = await project.check("cargo check", {"src/lib.rs": "pub fn f() { nothing() }"})
    assert report.findings == {"src/lib.rs: E0425: cannot find function `nothing` in this scope": 1}


@needs("go")
async def test_go_reads_the_same_with_and_without_json(project):
    project.write({"go.mod": "module calc\ngo 1.20", "a_test.go": GO, "sub/a_test.go": "package sub\nvar _ = nothing"})
    for command in ("go test $(go list -e ./...)", "go test -json ./..."):
        report = await project.check(f"CGO_ENABLED=0; export CGO_ENABLED; {command}")
        assert report.tests == {
            "calc::TestGreen": "passed",
            "calc::TestGreen/later": "skipped",
            "calc::TestRed": "failed",
            "calc/sub": "failed",
        }
        assert "a_test.go:4: wrong total" in report.details["calc::TestRed"]


@pytest.mark.parametrize("command", ["ruff check --select F", "ruff check --select F --output-format full"])
async def test_ruff_findings_do_not_move_with_their_lines(project, command):
    for padding in ("", "\n\n"):
        report = await project.check(command, {"a.py": f"{padding}import os\nprint(x)\nprint(x)\n"})
        assert report.findings == {"a.py: F401: `os` imported but unused": 1, "a.py: F821: Undefined name `x`": 2}
    assert report.kind == "lint" and "a.py:3:8" in report.details["a.py: F401: `os` imported but unused"]
    assert (await project.check(command, {"a.py": ""})).findings == {}


async def test_mypy_findings(project):
    report = await project.check("mypy a.py", {"a.py": "x = 1\nx.real\nprint(y)\n"})
    assert report.findings == {'a.py: name-defined: Name "y" is not defined': 1}


async def test_a_new_failure_amid_5000_old_ones_is_found(project):
    old = f"seq -f 'case-%g is wrong {'x' * 100}' 2500"
    before = await project.check(f"{old}; {old}; exit 1")
    now = await project.check(f"{old}; echo fresh fault >&2; {old}; exit 1")
    assert now.findings.keys() - before.findings.keys() == {"fresh fault"}
    assert len(now.output) < 7000


@pytest.mark.parametrize(
    ("command", "trouble"),
    [
        ("no-such-program", "could not be started"),
        ("python -S -m pytest", "missing"),
        ("kill -9 $$", "killed"),
        ("echo '[1' > \"$RALPH_TEST_RESULTS\"", "broken"),
        ("head -c 33000000 /dev/zero | tr '\\0' x; exit 1", "more than 32 MB"),
    ],
)
async def test_what_cannot_be_judged(project, command, trouble):
    assert trouble in (await project.check(command)).trouble


async def test_a_command_that_hangs(project):
    assert "timed out" in (await project.check("sleep 60", timeout=0.1)).trouble
