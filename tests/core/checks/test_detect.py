import json
import sys
import venv
from dataclasses import replace

import pytest

from core.checks.detect import detect
from core.checks.judged_files import judged_files
from tests.support.checked_project import CheckedProject

TEST = "def test_it(): pass"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass"


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


def workspace(test):
    root = json.dumps({"workspaces": ["a"], "scripts": {"test": test}})
    return {"package.json": root, "a/package.json": package(test="ava")["package.json"]}


@pytest.fixture
async def project(tmp_path, monkeypatch):
    return await CheckedProject.open(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (package(test="jest", build="tsc", start="node ."), ["npm run build", "npm test"]),
        (package(test="jest --watchAll=false") | {"pnpm-lock.yaml": "v", "bin/pnpm": ""}, ["pnpm test"]),
        (package(test="jest --watch", **{"test:ci": "jest"}, prepare="husky"), ["npm run test:ci"]),
        (package(test="node lib/t.js", prepare="tsc -b"), ["npm run prepare", "npm test"]),
        (
            {"package.json": '{"workspaces": ["a"]}', "a/package.json": '{"scripts": {"test": "ava"}}'},
            ["npm run test --workspaces --if-present"],
        ),
        (
            {"api/requirements.txt": "a", "api/test_a.py": TEST, "test_b.py": TEST, "my cli/go.mod": "module a"},
            [
                *("python3 -m pytest --ignore=api", "cd api && python3 -m pytest"),
                *("cd 'my cli' && go vet ./...", "cd 'my cli' && go test ./..."),
            ],
        ),
        (package(test="ava", postinstall="husky && node gen.js"), ["npm run postinstall", "npm test"]),
        (package(test="ava", build="tsc", prepare="husky install; npm run build"), ["npm run build", "npm test"]),
        (package(test="echo 'No tests yet' && exit 0"), []),
        (workspace("node --test test/"), ["npm test", "npm run test --workspaces --if-present"]),
        (workspace("npm test --workspaces"), ["npm test"]),
        ({"Makefile": "clean:\n\t$(MAKE) -C lib clean", "lib/Makefile": "test:\n\t./t"}, ["cd lib && make test"]),
        ({"Makefile": "test:\n\t$(MAKE) -C lib test", "lib/Makefile": "test:\n\t./t"}, ["make test"]),
        ({"Rakefile": "task :test", "test/test_a.rb": ""}, ["rake test"]),
        ({"CMakeLists.txt": "project(a)"}, []),
        (package(test='echo "Error: no test specified"', build="tsc -w", lint="eslint --fix"), ["npm run lint"]),
        ({"package.json": "[oops"}, []),
        ({"tests/test_a.py": TEST}, ["python3 -m pytest"]),
        (
            {"pyproject.toml": "[tool.ruff.lint]\n[tool.mypy]\nfiles = 'a'"},
            ["python3 -m ruff check .", "python3 -m mypy"],
        ),
        ({"Cargo.toml": "[workspace]"}, ["cargo test --workspace"]),
        ({"go.mod": "module a"}, ["go vet ./...", "go test ./..."]),
        ({"Makefile": "check: lint test\nlint:\n\truff check\ntest:\n\tpytest", "test_a.py": TEST}, ["make check"]),
        ({"Makefile": "check:\n\tpytest -q\n\ntest:\n\tpytest\nlint := 1"}, ["make check"]),
        ({"Makefile": "test:\n\t./run.sh", "test_a.py": TEST}, ["make test", "python3 -m pytest"]),
    ],
)
async def test_commands(project, files, commands):
    project.write(files)
    for program in project.directory.glob("bin/*"):
        program.chmod(0o755)
    shell = replace(
        project.shell, env={**project.shell.env, "PATH": f"{project.directory}/bin:{project.shell.env['PATH']}"}
    )
    assert await detect(shell) == commands


async def test_a_runner_behind_a_command_that_cannot_run_is_called_directly(project):
    project.write({"Makefile": "test:\n\tuv run pytest", "test_a.py": TEST} | package(test="xo && ava -v && tsd"))
    assert await detect(project.shell, unusable=["make test", "npm test"]) == [
        *("make test", "npm test", 'PATH="node_modules/.bin:$PATH" ava -v', "python3 -m pytest"),
    ]


async def test_dependencies_and_links_start_no_process(project, tmp_path):
    project.write({"node_modules/a/test_a.py": TEST, "env/pyvenv.cfg": "", "env/test_a.py": TEST, "test.py": "1"})
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/test_a.py").write_text(TEST)
    (project.directory / "tests").symlink_to(tmp_path / "outside")
    (project.directory / "go.mod").symlink_to(tmp_path / "outside/test_a.py")
    assert await detect(replace(project.shell, launcher=None)) == []
    assert list(judged_files(project.directory)) == ["test.py"]


async def test_without_pytest_only_unittest_suites_fall_back(project):
    project.write({"tests/test_a.py": CASE})
    venv.create(project.directory / "bare", symlinks=True)
    project.shell = replace(project.shell, env={**project.shell.env, "PATH": str(project.directory / "bare/bin")})
    [command] = await detect(project.shell)
    assert (await project.check(command)).tests == {"test_a::T::test_it": "passed"}
    project.write({"tests/test_b.py": TEST})
    assert await detect(project.shell) == ["python3 -m pytest"]


async def test_the_projects_own_python_comes_first_but_adds_no_second_run(project):
    project.write({"test_a.py": TEST, ".venv/bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"'})
    (project.directory / ".venv/bin/python").chmod(0o755)
    assert await detect(project.shell) == [".venv/bin/python -m pytest"]
    assert await detect(project.shell, known=["python3 -m pytest"]) == []


@pytest.mark.parametrize(
    ("name", "before", "harmless", "judged"),
    [
        ("pyproject.toml", "", "[project]\nname = 'a'", "[tool.pytest.ini_options]\naddopts = '-k a'"),
        ("package.json", "{}", '{"version": "2"}', '{"scripts": {"test": "true"}}'),
        ("src/lib.rs", "fn a() {}\n#[test] fn t() { a() }", "fn b() {}\n#[test] fn t() { a() }", "#[test] fn t() {}"),
        ("tests/data.txt", "1", "1", "2"),
    ],
)
def test_only_what_judges_counts_as_an_edit(tmp_path, name, before, harmless, judged):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    hashes = []
    for text in (before, harmless, judged):
        (tmp_path / name).write_text(text)
        hashes.append(judged_files(tmp_path)[name])
    assert hashes[0] == hashes[1] != hashes[2]
