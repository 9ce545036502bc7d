"""Real test runners, asked for reporters and options of the project's own."""

import json

import pytest

from core.checks.compare import Refusal, Rules, compare, describe
from tests.support.checked_project import CheckedProject
from tests.support.requirements import PYTHON_PACKAGES, needs

pytestmark = pytest.mark.slow

BIN = "node_modules/.bin"
MOCHA = """describe("sum #1", () => {
  it("adds", () => { throw new RangeError("no such shelf"); });
  it("adds", () => {});
  it("later");
});
"""
JEST = """describe("sum", () => {
  it("red", () => { throw new RangeError("no such shelf"); });
  it("green", () => {});
  it.skip("later", () => {});
});
"""
AVA = """const test = require("ava");
test.serial("red", () => { throw new RangeError("no such shelf"); });
test.serial("green", (t) => t.pass());
test.skip("later", () => {});
"""
DJANGO = """from django.test import SimpleTestCase
class A(SimpleTestCase):
    def test_red(self): raise LookupError("no such shelf")
class B(SimpleTestCase):
    def test_green(self): pass
"""
RUBY = """require "{library}"
class Sum < {base}
  def test_red; raise KeyError, "no such shelf"; end
  def test_green; end
  def test_later; {skip}; end
end
"""
RAKEFILE = 'require "rake/testtask"\nRake::TestTask.new { |task| task.pattern = "test/*_test.rb" }'
CMAKE = """cmake_minimum_required(VERSION 3.13)
project(shop NONE)
enable_testing()
add_test(red sh -c "echo 1..1; echo ok 1; echo a.c:3: error: no such shelf; exit 1")
add_test(crash sh -c "kill -ABRT $$")
add_test(green true)
add_test(later true)
set_tests_properties(later PROPERTIES DISABLED 1)
"""
SHELVES = """import pytest
def find(shelf):
    raise LookupError("no such shelf")
@pytest.mark.parametrize("number", range(12))
def test_finds_the_shelf(number):
    find(["a long argument" * 50] * 50)
"""


@pytest.fixture
async def project(tmp_path, monkeypatch):
    return await CheckedProject.open(tmp_path, monkeypatch)


def leading(report, name):
    return report.details[name].splitlines()[:2]


def refusal(before, now, rules):
    return describe([Refusal("check", now, compare(before, now, rules))])


@pytest.mark.parametrize(
    "options", ["-x --junitxml=own.xml", "-p no:junitxml -p no:terminal", "-p xdist -n 1 --junitxml=own.xml"]
)
async def test_pytest_with_options_that_override_ours(project, options):
    report = await project.check(f"pytest {options}", {"test_a.py": "def test_a(): 1 / 0\ndef test_b(): pass"})
    assert report.tests == {"test_a.py::test_a": "failed", "test_a.py::test_b": "passed"}
    assert (project.directory / "own.xml").exists() == ("own.xml" in options)


async def test_each_of_a_dozen_failures_leads_with_its_error_and_place(project):
    before = await project.check("pytest", {"test_a.py": SHELVES.replace("raise", "return")})
    now = await project.check("pytest", {"test_a.py": SHELVES})
    problems = refusal(before, now, Rules())
    assert problems.count("]\n  LookupError: no such shelf\n  at test_a.py:3") == 12
    assert "a long argument" not in problems

    now = await project.check("pytest -q --no-summary", {"test_a.py": "import shelves"})
    assert "No module named 'shelves'\n  at test_a.py:1" in refusal(before, now, Rules(strict=False))


@needs("pip:django")
async def test_django_in_parallel(project):
    files = {"settings.py": "SECRET_KEY = 'x'", "test_a.py": DJANGO}
    options = "--settings settings --parallel 2 --verbosity 0 --failfast"
    report = await project.check(f"PYTHONPATH='{PYTHON_PACKAGES}' python -m django test {options}", files)
    assert report.tests == {"test_a::A::test_red": "failed", "test_a::B::test_green": "passed"}
    assert leading(report, "test_a::A::test_red") == ["LookupError: no such shelf", "at test_a.py:3"]


@needs("npm:mocha")
@pytest.mark.parametrize("command", ["mocha", "_mocha --reporter dot --bail", "mocha -R tap", "mocha -R json -p -j 2"])
async def test_mocha_gives_its_tap_titles_under_any_reporter(project, command):
    project.link_node_packages()
    report = await project.check(f"{BIN}/{command}", {"test/a.js": MOCHA, ".mocharc.json": '{"reporter": "min"}'})
    assert report.tests == {"sum 1 adds": "failed", "sum 1 adds #2": "passed", "sum 1 later": "skipped"}
    assert leading(report, "sum 1 adds") == ["RangeError: no such shelf", "at test/a.js:2"]


@needs("npm:mocha")
async def test_a_mocha_file_that_does_not_load_is_named_and_may_be_mended(project):
    project.link_node_packages()
    broken = await project.check(f"{BIN}/mocha", {"test/a.js": "require('../shelf'); it('finds', () => {})"})
    assert leading(broken, "test/a.js: failed to load")[0] == "Error: Cannot find module '../shelf'"
    assert compare(broken, await project.check(f"{BIN}/mocha", {"shelf.js": ""}), Rules()).passed


@needs("npm:mocha")
async def test_mocha_s_count_of_failures_is_no_signal_and_another_runner_s_tap_still_counts(project):
    project.link_node_packages()
    files = {"test/a.js": "for (let n = 0; n < 137; n++) it(`red ${n}`, () => { throw new Error(); })"}
    report = await project.check(f"echo 1..1; echo ok 1 other; {BIN}/mocha", files)
    assert (report.trouble, len(report.tests), report.tests["other"]) == ("", 138, "passed")


@needs("npm:mocha", "npm:pnpm")
async def test_namesakes_in_two_packages_do_not_depend_on_which_ends_first(project):
    project.link_node_packages()
    files = {"package.json": "{}", "pnpm-workspace.yaml": "packages: [a, b]"}
    scripts = {"a": "until [ -e ../ended ]; do sleep 0.1; done; mocha", "b": "mocha || { touch ../ended; false; }"}
    for name, body in {"a": "", "b": "throw new Error()"}.items():
        files[f"{name}/package.json"] = json.dumps({"name": name, "scripts": {"test": scripts[name]}})
        files[f"{name}/test/a.js"] = f"it('adds', () => {{ {body} }})"
    report = await project.check(f"{BIN}/pnpm -r --parallel test", files)
    assert report.tests == {"adds": "passed", "adds #2": "failed"} and report.exit_code


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("jest -i --json --bail --silent --reporters summary", marks=needs("npm:jest")),
        pytest.param("vitest run --globals --bail 1 --reporter=junit --outputFile=own.xml", marks=needs("npm:vitest")),
    ],
)
async def test_jest_and_vitest(project, command):
    project.link_node_packages()
    files = {"package.json": "{}", "a.test.js": JEST, "b.test.js": "require('missing')"}
    report = await project.check(f"{BIN}/{command}", files)
    assert report.tests == {
        "a.test.js::sum::red": "failed",
        "a.test.js::sum::green": "passed",
        "a.test.js::sum::later": "skipped",
        "b.test.js": "failed",
    }
    assert leading(report, "a.test.js::sum::red") == ["RangeError: no such shelf", "at a.test.js:2"]
    assert "Cannot find module 'missing'" in leading(report, "b.test.js")[0]


@needs("npm:ava")
async def test_ava(project):
    project.link_node_packages()
    files = {"package.json": "{}", "a.test.js": AVA, "b.test.js": "require('missing')"}
    report = await project.check(f"{BIN}/ava --fail-fast", files)
    assert report.tests == {
        "a.test.js::red": "failed",
        "a.test.js::green": "passed",
        "a.test.js::later": "skipped",
        "b.test.js": "failed",
    }
    error, place = leading(report, "a.test.js::red")
    assert "no such shelf" in error and place == "at a.test.js:2"
    report = await project.check(f"{BIN}/ava --tap a.test.js")
    assert report.tests == {"red": "failed", "green": "passed", "later": "skipped"}


@needs("rake", "bundle")
@pytest.mark.parametrize(
    ("command", "library", "base", "skip"),
    [
        ("rake test", "minitest/autorun", "Minitest::Test", "skip"),
        ("bundle exec rake test", "test/unit", "Test::Unit::TestCase", "omit"),
    ],
)
async def test_minitest_and_test_unit(project, command, library, base, skip):
    source = RUBY.format(library=library, base=base, skip=skip)
    files = {"Rakefile": RAKEFILE, "Gemfile": 'gem "rake"\ngem "test-unit"', "test/a_test.rb": source}
    report = await project.check(command, files)
    assert report.tests == {
        "test/a_test.rb::Sum::test_red": "failed",
        "test/a_test.rb::Sum::test_green": "passed",
        "test/a_test.rb::Sum::test_later": "skipped",
    }
    assert leading(report, "test/a_test.rb::Sum::test_red") == ["KeyError: no such shelf", "at test/a_test.rb:3"]
    report = await project.check(command, {"test/a_test.rb": f"{source}require 'missing'"})
    assert report.tests == {"test/a_test.rb": "failed"} and "missing" in leading(report, "test/a_test.rb")[0]


@needs("rspec")
async def test_rspec(project):
    source = 'RSpec.describe("sum") { it("red") { raise "no such shelf" }; it("green") {}; xit("later") {} }'
    assert (await project.check("rspec --fail-fast", {"spec/a_spec.rb": source})).tests == {
        "spec/a_spec.rb::sum red": "failed",
        "spec/a_spec.rb::sum green": "passed",
        "spec/a_spec.rb::sum later": "skipped",
    }


@needs("cmake", "make")
async def test_ctest_and_not_what_its_tests_print(project):
    command = 'cmake -S . -B "$TMPDIR/b" && cd "$TMPDIR/b" && ctest -Q --stop-on-failure'
    report = await project.check(command, {"CMakeLists.txt": CMAKE})
    assert report.tests == {"red": "failed", "crash": "failed", "green": "passed", "later": "skipped"}
    assert report.findings is None and leading(report, "red") == ["a.c:3: error: no such shelf", "at a.c:3"]


@pytest.mark.parametrize(
    ("command", "cannot_start"),
    [
        ("no-such-program", True),
        ("python -S -m mypy", True),
        ("python -m shop", False),
        ("no-such-program; exit 1", False),
        ("kill -9 $$", False),
        pytest.param("make lint", True, marks=needs("make")),
        pytest.param("cargo no-such-program", True, marks=needs("cargo")),
        pytest.param("npm run lint", True, marks=needs("npm")),
    ],
)
async def test_a_missing_program_is_told_from_a_failure(project, command, cannot_start):
    files = {"Makefile": "lint:\n\tno-such-program", "package.json": '{"scripts": {"lint": "no-such-program"}}'}
    report = await project.check(command, files)
    assert report.exit_code and report.cannot_start == cannot_start
    assert report.trouble or not cannot_start
