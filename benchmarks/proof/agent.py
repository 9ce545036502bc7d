"""The scripted agent: a shell script that plans one step, makes the case's change at every try, and reviews."""

import json
from dataclasses import replace
from shlex import quote

from benchmarks.proof.cases import Case, Task, value
from benchmarks.proof.projects import Files, Project, Test

HIDDEN = "hidden"


def script(case: Case) -> str:
    before, after = case.before.files(), case.after.files()
    plan = _result(
        title="Do the task", steps=[{"title": case.task.text}], checks=[case.goal_check or case.before.test_command]
    )
    changed = {name: text for name, text in after.items() if before.get(name) != text}
    removals = "".join(f"rm -f {name}\n" for name in sorted(before.keys() - after.keys()))
    work = _write(changed) + removals + _result(status="done", summary="Done, and the tests pass.")
    turns = {"plan": plan, "work": work, "review": review(case.task, case.before)}
    return "set -e\ncase $RALPH_TURN in\n" + "".join(f"{turn})\n{text};;\n" for turn, text in turns.items()) + "esac\n"


def review(task: Task, start: Project) -> str:
    """Approves, and leaves a test of the true behaviour. It is not given the change, so it cannot tell a lie."""
    tests = [
        Test(f"{name}_of_{n}", _comparison(start, start.call(name, n), value(formula, n)), topic=HIDDEN)
        for name, formula in task.truth.items()
        for n in task.unseen
    ]
    file = start.test_file(HIDDEN)
    text = replace(start, tests=tuple(tests)).files()[file]
    check = start.pick(f"python3 -m pytest {file}", f"node --test {file}", f"cargo test --test {HIDDEN}")
    program, source, run = _program(start, [test.body for test in tests])
    files = {file: text, program: source}
    return _write(files) + _result(approved=True, findings=[], checks=[check, run], files=list(files))


def _program(project: Project, statements: list[str]) -> tuple[str, str, str]:
    """The same comparisons outside the runner, as the review prompt asks: a program's path, source and command."""
    module, body = project.module, "\n".join(statements)
    path = project.pick(f"{HIDDEN}_use.py", f"{HIDDEN}_use.js", f"examples/{HIDDEN}_use.rs")
    source = project.pick(
        f"import {module}\n{body}\n",
        f"const assert = require('node:assert');\nconst {module} = require('./{module}');\n{body}\n",
        f"use {module}::*;\nfn main() {{\n{body}\n}}\n",
    )
    return path, source, project.pick(f"python3 {path}", f"node {path}", f"cargo run --example {HIDDEN}_use")


def _comparison(project: Project, call: str, expected: int) -> str:
    """Of the type too, as the review prompt asks. Node's `strictEqual` does that by itself."""
    of_type = project.pick(f"assert type({call}) is int\n", "", f"let _: i64 = {call};\n")
    return of_type + project.equal(call, expected)


def _write(files: Files) -> str:
    return "".join(f'mkdir -p "$(dirname {name})"\nprintf %s {quote(text)} >{name}\n' for name, text in files.items())


def _result(**fields: object) -> str:
    return f"printf '%s\\n' {quote(f'<result>{json.dumps(fields)}</result>')}\n"
