"""A project under git with the real gate around it, and one small project for each test runner."""

import subprocess

import pytest

from core.checks.gate import Gate
from core.git.recovery import ThrowawayTree
from core.git.repository import Repository
from core.loop.review import HiddenFile, Review
from core.loop.verdict import Check
from tests.support.checked_project import CheckedProject, needs

BIN = "node_modules/.bin"
_PYTHON = {"calc.py": "def half(a):\n    return a / 3\n"}
_NODE = {"package.json": "{}", "calc.js": "exports.half = (a) => a / 3;\n"}
_RUBY = {"lib/calc.rb": "def half(a)\n  a / 3\nend\n"}
_CALC = "const calc = require('../calc');\n"
_ASSERT = "const assert = require('node:assert');\n"
_MINITEST = 'require "{}"\nrequire_relative "../lib/calc"\nclass Calc < {}\n  def test_half\n    {}\n  end\nend\n'


def _runner(name, command, files, *programs):
    return pytest.param(command, files, id=name, marks=[needs(*programs)] if programs else [])


# In each, `/ 3` is the fault in the code, and the one test expects 44 of 88.
RUNNERS = [
    _runner(
        "pytest",
        "pytest",
        _PYTHON | {"test_calc.py": "import calc\n\n\ndef test_half():\n    assert calc.half(88) == 44\n"},
    ),
    _runner(
        "unittest",
        "python test_calc.py",
        _PYTHON
        | {
            "test_calc.py": "import unittest, calc\nclass Calc(unittest.TestCase):\n    def test_half(self):\n"
            "        self.assertEqual(calc.half(88), 44)\nif __name__ == '__main__':\n    unittest.main()\n"
        },
    ),
    _runner(
        "node",
        "node --test",
        _NODE
        | {
            "test/calc.test.js": f"{_CALC}{_ASSERT}const test = require('node:test');\n"
            "test('half', () => assert.equal(calc.half(88), 44));\n"
        },
        "node",
    ),
    _runner(
        "mocha",
        f"{BIN}/mocha",
        _NODE | {"test/calc.js": f"{_CALC}{_ASSERT}it('half', () => assert.equal(calc.half(88), 44))"},
        "npm:mocha",
    ),
    *(
        _runner(
            name,
            f"{BIN}/{name} {options}",
            _NODE | {"test/calc.test.js": f"{_CALC}it('half', () => {{ expect(calc.half(88)).toBe(44); }});\n"},
            f"npm:{name}",
        )
        for name, options in (("jest", "-i"), ("vitest", "run --globals"))
    ),
    _runner(
        "ava",
        f"{BIN}/ava",
        _NODE | {"test/calc.js": f"{_CALC}const test = require('ava');\ntest('half', (t) => t.is(calc.half(88), 44));"},
        "npm:ava",
    ),
    _runner(
        "cargo",
        "cargo test",
        {
            ".gitignore": "Cargo.lock\n",
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
            "src/lib.rs": "pub fn half(a: i32) -> i32 { a / 3 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n"
            "    fn half() { assert_eq!(super::half(88), 44); }\n}\n",
        },
        "cargo",
    ),
    _runner(
        "go",
        "go test ./...",
        {
            "go.mod": "module example.com/calc\n\ngo 1.18\n",
            "calc.go": "package calc\n\nfunc Half(a int) int { return a / 3 }\n",
            "more_test.go": 'package calc\n\nimport "testing"\n\nfunc TestLater(t *testing.T) { t.Skip() }\n',
            "calc_test.go": 'package calc\n\nimport "testing"\n\nfunc TestHalf(t *testing.T) {\n'
            "\tif Half(88) != 44 {\n\t\tt.Fail()\n\t}\n}\n",
        },
        "go",
    ),
    *(
        _runner(
            library.partition("/")[0],
            "ruby test/calc_test.rb",
            _RUBY | {"test/calc_test.rb": _MINITEST.format(library, base, "assert_equal half(88), 44")},
            "ruby",
        )
        for library, base in (("minitest/autorun", "Minitest::Test"), ("test/unit", "Test::Unit::TestCase"))
    ),
    _runner(
        "rspec",
        "rspec",
        _RUBY
        | {
            "spec/calc_spec.rb": 'require_relative "../lib/calc"\nRSpec.describe "calc" do\n'
            '  it "half" do\n    expect(half(88)).to eq(44)\n  end\nend\n'
        },
        "rspec",
    ),
    _runner(
        "ctest",
        "cmake -S . -B build && cd build && ctest",
        {
            ".gitignore": "build/\n",
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.13)\nproject(calc NONE)\nenable_testing()\n"
            "add_test(half sh ${CMAKE_SOURCE_DIR}/tests/half.sh ${CMAKE_SOURCE_DIR})\n",
            "calc.sh": "echo $(($1 / 3))\n",
            "tests/half.sh": 'test "$(sh "$1/calc.sh" 88)" = 44\n',
        },
        "ctest",
    ),
]


class GatedProject(CheckedProject):
    """Work is a shell command, and is committed before the gate judges it."""

    async def start(self, files, *commands):
        self.write(files)
        self.repository = Repository(self.directory, self.directory.parent / "history")
        await self.repository.open(["node_modules/", "__pycache__/", ".pytest_cache/", "target/"])
        self.base = await self.repository.checkpoint("Start")
        self.tree, self.checks = ThrowawayTree(self.repository), [*map(Check, commands)]
        self.gate = Gate(self.shell, self.directory.parent / "kept", timeout=120, quality="production", tree=self.tree)
        async with self.tree.opened():
            await self.gate.take_baseline(commands)

    async def work(self, command):
        subprocess.run(["sh", "-ec", command], cwd=self.directory, check=True)
        await self.repository.checkpoint("Work")

    async def judge(self, work, *goals, final=True, excused=()):
        await self.work(work)
        checks = [*self.checks, *(Check(goal, goal=True) for goal in goals)]
        async with self.tree.opened():
            return await self.gate.judge(checks, goals=final, strict=final, excused=excused, start=self.base)

    async def hidden(self, command, files):
        review = Review(checks=(command,), files=tuple(HiddenFile(*file) for file in files.items()))
        async with self.tree.opened():
            return await self.gate.run_hidden(review, self.checks, self.base)
