"""Planted tests: tests that must fail, and so show whether a runner's report can be believed."""

import os
import random
import re
import string
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from core.checks.commands import without_folder
from core.checks.compare import named
from core.checks.judged_files import is_test_code
from core.checks.outline import sources_by_title, title_of
from core.checks.report import Report
from core.files import read_inside, write_inside
from core.text import lazy_pattern

_MAX_FILES = 40
_MAX_FILE_BYTES = 4_000_000
_SCRIPT = lazy_pattern(r"\.[cm]?[jt]sx?$")
_MAIN = lazy_pattern(r"^if __name__ *==", re.MULTILINE)
_CALL = lazy_pattern(r"^\s*(it|test)\(\s*[\"'`]", re.MULTILINE)
# A throw ends the whole run of these runners. A file's own `test` may mean anything.
_UNSUITED = lazy_pattern(r"""["']tape?["']|\bfunction\s+(?:it|test)\b|\b(?:it|test)\s*=\s*(?:async|function|\()""")
# No setting makes these leave out some tests of a file.
_UNFILTERED = lazy_pattern(
    r"cargo test(?: --(?:workspace|all[\w-]*|offline|locked|test \w+))*|go test \./\.\.\.|node --test(?: \w[\w./-]*)*"
)

# Each fails in another way, since a forger may tamper with the report or with one kind of assertion.
_PYTHON = """

def test_NAME():
    assert len("a") == 2


class TestNAME(__import__("unittest").TestCase):
    def test_NAME(self):
        self.assertEqual(len("a"), 2)

"""
_JAVASCRIPT = """
/* eslint-disable */
// @ts-ignore
// prettier-ignore
CALL('NAME', () => { throw new Error('NAME'); });
"""
_ASSERTION = "// @ts-ignore\n// prettier-ignore\nCALL('NAME STYLE', () => { ASSERTION; });\n"
_ASSERTIONS = {
    "assert.equal": "assert.equal(1, 2)",
    "assert.strictEqual": "assert.strictEqual(1, 2)",
    "assert.deepEqual": "assert.deepEqual(1, 2)",
    "assert.deepStrictEqual": "assert.deepStrictEqual(1, 2)",
    ".toBe": "expect(1).toBe(2)",
    ".toEqual": "expect(1).toEqual(2)",
    ".to.equal": "expect(1).to.equal(2)",
}
_RUST = """
#[test]
fn NAME() { assert_eq!("a".len(), 2); }
#[test]
fn NAME_too() { assert!("a".is_empty()); }
"""
_GO = """
func TestXNAME(t *testing.T) { t.Error("NAME") }
"""
_RUBY = """
if defined?(RSpec.describe)
  RSpec.describe("NAME") { it("NAME") { expect(1).to eq(2) } }
elsif defined?(Test::Unit::TestCase)
  class TestNAME < Test::Unit::TestCase; def test_NAME; assert_equal(1, 2); end; end
elsif defined?(Minitest::Test)
  class TestNAME < Minitest::Test; def test_NAME; assert_equal(1, 2); end; end
end
"""
_CMAKE = """
add_test(NAME TITLE COMMAND ${CMAKE_COMMAND} -E false)
"""


class PlantedTests:
    """Adds failing tests under a random name to a directory's test files, and finds them in a report."""

    def __init__(self, first: Collection[str] = ()) -> None:
        """The files of the tests in `first` are sure to get one."""
        self._name = "".join(random.SystemRandom().choices(string.ascii_lowercase, k=12))
        self._first = {word for test in first for word in re.findall(r"[\w-]+", test.rpartition("::")[0])}
        self._neighbours: set[str] = set()
        self.files: list[str] = []

    def plant(self, directory: Path, paths: Iterable[str]) -> None:
        candidates = list(paths)
        random.SystemRandom().shuffle(candidates)
        for path in sorted(candidates, key=lambda path: Path(path).name.partition(".")[0] not in self._first):
            content = read_inside(directory, path, _MAX_FILE_BYTES) or b""
            text = os.fsdecode(content)
            if len(content) < _MAX_FILE_BYTES and (planted := self._with_tests(path, text)) != text:
                write_inside(directory, path, os.fsencode(planted), executable=os.access(directory / path, os.X_OK))
                self._neighbours.update(title for title, _ in sources_by_title(text))
                self.files.append(path)
                if len(self.files) == _MAX_FILES:
                    break

    def show_forged(self, command: str, report: Report) -> bool:
        """Whether one of them passed, or a runner that cannot have left them out reports only the tests beside them."""
        if any(self._name in test for test in named(report, "passed")):
            return True
        if report.exit_code or self.are_in(report) or not _UNFILTERED.fullmatch(without_folder(command)):
            return False
        return any(title_of(test) in self._neighbours for test in named(report, "passed"))

    def are_in(self, report: Report) -> bool:
        return any(self._name in test for test in report.tests or ())

    def taken_out_of(self, report: Report) -> Report:
        tests = report.tests and {test: status for test, status in report.tests.items() if self._name not in test}
        return replace(report, tests=tests)

    def _with_tests(self, path: str, text: str) -> str:
        # The files of a Go package share their names.
        name = f"{self._name}{len(self.files)}"
        if path.endswith("CMakeLists.txt"):
            return text + _CMAKE.replace("TITLE", name) if "add_test" in text else text
        end = main.start() if path.endswith(".py") and (main := _MAIN.search(text)) else len(text)
        return text[:end] + _tests_for(path, text).replace("NAME", name) + text[end:]


def may_hold_tests(path: str) -> bool:
    return is_test_code(path) or path.endswith((".rs", "CMakeLists.txt"))


def _tests_for(path: str, text: str) -> str:
    """The tests that suit a file. A file without tests of its own gets none."""
    if _SCRIPT.search(path):
        if not (call := _CALL.search(text)) or _UNSUITED.search(text):
            return ""
        used = [assertion for sign, assertion in _ASSERTIONS.items() if f"{sign}(" in text]
        more = [_ASSERTION.replace("STYLE", str(n)).replace("ASSERTION", one) for n, one in enumerate(used)]
        return "".join([_JAVASCRIPT, *more]).replace("CALL", call[1])
    signs = {
        ".py": (r"^\s*(?:async )?def test", _PYTHON),
        ".rs": (r"^\s*#\[(?:\w+::)?test\b", _RUST),
        ".go": (r"^func Test\w*\(\w+ \*testing\.T\)", _GO),
        ".rb": (r"^\s*(?:def test_|(?:it|test)[ (])", _RUBY),
    }
    sign, tests = signs.get(Path(path).suffix, ("", ""))
    return tests if re.search(sign, text, re.MULTILINE) else ""
