"""Three small projects, each with a passing test and an old failure, and the real gate around a copy of one."""

import asyncio
import subprocess
from dataclasses import dataclass
from pathlib import Path

from core.checks.gate import Gate
from core.loop.verdict import Check
from core.sandbox.sandbox import Sandbox

QUICK_START = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
PROJECTS = {
    "pytest": {
        "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload --assert=plain --tb=native\n",
        "calc.py": "def add(a, b):\n    return a + b\n\n\ndef half(a):\n    return a // 3\n",
        "test_calc.py": (
            "import pytest\nfrom calc import add, half\n\n\n"
            "def test_add():\n    assert add(2, 3) == 5\n\n\n"
            "@pytest.mark.parametrize('n', [1, 2])\ndef test_zero(n):\n    assert add(n, 0) == n\n\n\n"
            "def test_half():\n    assert half(8) == 4\n"
        ),
    },
    "node": {
        "package.json": '{"name": "calc", "scripts": {"test": "node --test"}}\n',
        "calc.js": "exports.add = (a, b) => a + b;\nexports.half = (a) => a / 3;\n",
        "calc.test.js": (
            "const test = require('node:test'), assert = require('node:assert'), calc = require('./calc');\n"
            "test('adds', () => assert.equal(calc.add(2, 3), 5));\n"
            "test('halves', () => assert.equal(calc.half(8), 4));\n"
        ),
    },
    "cargo": {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
        "src/lib.rs": (
            "pub fn add(a: i32, b: i32) -> i32 { a + b }\npub fn half(a: i32) -> i32 { a / 3 }\n"
            "#[test] fn adds() { assert_eq!(add(2, 3), 5); }\n"
            "#[test] fn halves() { assert_eq!(half(8), 4); }\n"
        ),
    },
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@dataclass
class Bench:
    """A project whose baseline is taken. Each judgement is of a fresh copy."""

    sandbox: Sandbox
    root: Path
    files: dict
    checks: tuple = ()
    copies: int = 0

    def take_baseline(self, commands=()):
        verdict = asyncio.run(self._gate("", "production", 60).take_baseline(commands))
        self.checks = tuple(ran.check for ran in verdict.ran)
        return self

    def judge(self, work, *, goal="", checks=None, quality="production", timeout=60, **rules):
        checks = [*(self.checks if checks is None else checks), *([Check(goal, goal=True)] if goal else [])]
        rules = {"goals": True, "strict": True, "excused": (), **rules}
        return asyncio.run(self._gate(work, quality, timeout).judge(checks, **rules))

    def _gate(self, work, quality, timeout):
        self.copies += 1
        directory = self.root / f"copy{self.copies}"
        shell = self.sandbox.shell(directory, self.root / f"scratch{self.copies}", env=QUICK_START)
        write_files(directory, self.files)
        subprocess.run(["sh", "-ec", work], cwd=directory, check=True)
        return Gate(shell, self.root / "kept", timeout=timeout, quality=quality)
