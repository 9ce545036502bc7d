import json

import pytest

from tests.support.gate_projects import PROJECTS, write_files
from tests.support.harness import git


@pytest.fixture
def project(tmp_path):
    (directory := tmp_path / "my project").mkdir()
    git(directory, "init")
    return directory


def test_it_judges_the_working_tree_against_the_written_baseline(cli, project):
    write_files(project, {**PROJECTS["pytest"], "docs/index.md": ""})
    assert "--write-baseline" in cli("verify", "--project", project, exits=2).stderr
    written = cli("verify", "--write-baseline", cwd=project / "docs").stdout
    assert "3 passed, 1 failed" in written and "1 old failure" in written
    (project / "calc.py").write_text("def add(a, b):\n    return a\n\n\nhalf = abs\n")
    assert "test_add" in cli("verify", cwd=project, exits=1).stdout


def test_it_runs_the_prds_commands_with_the_projects_tools_and_writes_nothing_of_the_users(cli, project):
    outside = cli.root / "outside"
    prd = {"feedbackCommands": ["own-tool"], "userStories": [{"id": "A", "title": "Add"}]}
    script = f"#!/bin/sh\ntouch {outside} ran .git/hook {project}/.git/hook; test -e ran && git status"
    write_files(project, {"prd.json": json.dumps(prd), ".venv/pyvenv.cfg": "", ".venv/bin/own-tool": script})
    (tool := project / ".venv/bin/own-tool").chmod(0o755)
    cli("verify", "--write-baseline", cwd=project)
    said = cli("verify", cwd=project).stdout
    assert "✓ own-tool" in said and "Warning" not in said
    assert not any(path.exists() for path in (project / "ran", project / ".git/hook", outside))
    tool.unlink()
    assert "could not be judged" in cli("verify", cwd=project, exits=2).stdout


def test_it_says_why_there_is_nothing_to_judge(cli, project):
    assert "Found no test" in cli("verify", "--write-baseline", cwd=project, exits=2).stderr
    assert "not a git repository" in cli("verify", exits=2).stderr
    assert "not a folder" in cli("verify", "--project", "~nobody-here/x", exits=2).stderr


def test_a_baseline_of_an_earlier_version_is_not_failed_by_a_build_that_it_never_ran(cli, project):
    write_files(project, PROJECTS["pytest"])
    cli("verify", "--write-baseline", cwd=project)
    write_files(project, {"Makefile": "lint:\n\techo broken; exit 1\n"})
    assert "make lint" in cli("verify", cwd=project, exits=1).stdout
    (path,) = cli.root.rglob("baseline.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"subfolders": False}))
    assert "`make lint` is left out" in cli("verify", cwd=project).stdout
