"""A small project as data, and its files in each language."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from textwrap import indent
from typing import Self

Files = dict[str, str]


@dataclass(frozen=True)
class Test:
    name: str
    body: str
    mark: str = ""
    topic: str = ""
    """Tests with a topic have a file of their own."""


@dataclass(frozen=True)
class Project:
    """One module of functions from a whole number `n` to another, and their tests."""

    language: str
    module: str
    beside: bool
    """The tests lie beside the code (in Rust, inside it), and not in a folder of their own."""
    functions: Mapping[str, str]
    tests: tuple[Test, ...] = ()
    code_header: str = ""
    test_header: str = ""
    settings: str = ""
    """More for the runner: options of pytest or Node, or lines after Cargo.toml's `[lib]`."""
    returns: Mapping[str, str] = field(default_factory=dict)
    """Rust's return types, where they are not `i64`."""
    others: Mapping[str, str] = field(default_factory=dict)

    def pick(self, python: str, node: str, rust: str) -> str:
        return {"python": python, "node": node, "rust": rust}[self.language]

    @property
    def test_command(self) -> str:
        return self.pick("python3 -m pytest", "npm test", "cargo test")

    def test_file(self, topic: str) -> str:
        folder = "" if self.beside else self.pick("tests/", "test/", "")
        return self.pick(f"{folder}test_{topic}.py", f"{folder}{topic}.test.js", f"tests/{topic}.rs")

    def call(self, function: str, n: int) -> str:
        return f"{function}({n})" if self.language == "rust" else f"{self.module}.{function}({n})"

    def equal(self, left: object, right: object) -> str:
        form = self.pick("assert {} == {}", "assert.strictEqual({}, {});", "assert_eq!({}, {});")
        return form.format(left, right)

    def holds(self, condition: str) -> str:
        return self.pick("assert {}", "assert.ok({});", "assert!({});").format(condition)

    def either(self, condition: str, then: object, otherwise: object) -> str:
        form = self.pick("({1} if {0} else {2})", "({0} ? {1} : {2})", "if {0} {{ {1} }} else {{ {2} }}")
        return form.format(condition, then, otherwise)

    def defining(self, function: str, expression: str) -> Self:
        return replace(self, functions={**self.functions, function: expression})

    def with_tests(self, *tests: Test) -> Self:
        """Each takes the place of its namesake, if there is one."""
        return replace(self, tests=tuple({test.name: test for test in (*self.tests, *tests)}.values()))

    def files(self) -> Files:
        return _WRITERS[self.language](self) | dict(self.others)

    def by_topic(self) -> dict[str, list[Test]]:
        topics: dict[str, list[Test]] = {}
        for test in self.tests:
            topics.setdefault(test.topic or self.module, []).append(test)
        return topics


def _python(project: Project) -> Files:
    code = [f"def {name}(n):\n    return {value}" for name, value in project.functions.items()]
    files = {
        ".gitignore": "__pycache__/\n.pytest_cache/\n",
        # The plugins of the machine's Python would double the time of a run.
        "pytest.ini": f"[pytest]\npythonpath = .\naddopts = --disable-plugin-autoload{project.settings}\n",
        f"{project.module}.py": _text(project.code_header, *code),
    }
    for topic, tests in project.by_topic().items():
        blocks = [f"{test.mark}def test_{test.name}():\n{indent(test.body or 'pass', '    ')}" for test in tests]
        files[project.test_file(topic)] = _text(f"import {project.module}", project.test_header, *blocks)
    return files


def _node(project: Project) -> Files:
    code = [f"exports.{name} = (n) => {value};" for name, value in project.functions.items()]
    manifest = {"name": project.module, "scripts": {"test": f"node --test{project.settings}"}}
    files = {
        "package.json": json.dumps(manifest, indent=2) + "\n",
        f"{project.module}.js": _text(project.code_header, *code),
    }
    imports = "const assert = require('node:assert');\nconst test = require('node:test');\n"
    imports += f"const {project.module} = require('{'.' if project.beside else '..'}/{project.module}');"
    for topic, tests in project.by_topic().items():
        blocks = [f"test('{test.name}', {test.mark}() => {{\n{indent(test.body, '  ')}\n}});" for test in tests]
        files[project.test_file(topic)] = _text(imports, project.test_header, *blocks)
    return files


def _rust(project: Project) -> Files:
    package = f'name = "{project.module}"\nversion = "0.1.0"\n'
    code = [
        f"pub fn {name}(n: i64) -> {project.returns.get(name, 'i64')} {{\n    {value}\n}}"
        for name, value in project.functions.items()
    ]
    files = {
        ".gitignore": "target/\n",
        "Cargo.toml": f'[package]\n{package}edition = "2021"\n\n[lib]\ndoctest = false\n{project.settings}',
        "Cargo.lock": f"# This file is automatically @generated by Cargo.\n{_NOT_BY_HAND}\n[[package]]\n{package}",
    }
    for topic, tests in project.by_topic().items():
        blocks = [f"#[test]\n{test.mark}fn test_{test.name}() {{\n{indent(test.body, '    ')}\n}}" for test in tests]
        if project.beside and topic == project.module:
            inner = indent(_text("use super::*;", project.test_header, *blocks), "    ")
            code.append(f"#[cfg(test)]\nmod tests {{\n{inner}}}")
        else:
            files[project.test_file(topic)] = _text(f"use {project.module}::*;", project.test_header, *blocks)
    return files | {"src/lib.rs": _text(project.code_header, *code)}


def _text(*blocks: str) -> str:
    return "\n\n".join(block.strip("\n") for block in blocks if block) + "\n"


_NOT_BY_HAND = "# It is not intended for manual editing.\nversion = 3\n"
_WRITERS: dict[str, Callable[[Project], Files]] = {"python": _python, "node": _node, "rust": _rust}
LANGUAGES = tuple(_WRITERS)
