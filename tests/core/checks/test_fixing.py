"""Real linters and formatters that are asked to fix, and only report."""

import pytest

from tests.support.checked_project import CheckedProject
from tests.support.requirements import PYTHON_PACKAGES, needs

FILES = {
    "a.py": "import os\nx=1\n",
    "ruff.toml": "fix = true\nlint.select = ['F']",
    "Makefile": "lint:\n\truff check --fix .",
    "a.js": "var a = 1\n",
    ".eslintrc.json": '{"root": true, "rules": {"semi": "error"}}',
    "package.json": '{"scripts": {"lint": "eslint --fix --fix-type layout a.js"}}',
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"',
    "src/lib.rs": "#![deny(clippy::needless_return)]\npub fn one() -> u8 { return 1; }\n",
}


@pytest.fixture
async def project(tmp_path, monkeypatch):
    return await CheckedProject.open(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("command", "finding"),
    [
        ("ruff check", "a.py: F401"),
        ("ruff -q check --fix-only", "a.py: F401"),
        ("python -m ruff check --fix", "a.py: F401"),
        ('ln -s "$(python -c "import ruff; print(ruff.find_ruff_bin())")" ruff && ./ruff check', "a.py: F401"),
        ("ruff format", "a.py"),
        pytest.param("make lint", "a.py: F401", marks=needs("make")),
        pytest.param(f"PYTHONPATH='{PYTHON_PACKAGES}' python -m black a.py", "a.py", marks=needs("pip:black")),
        pytest.param("npm run lint", "a.js: semi", marks=needs("npm", "npm:eslint")),
        pytest.param("node_modules/.bin/prettier --write a.js", "a.js", marks=needs("npm:prettier")),
        pytest.param("cargo clippy --fix --allow-no-vcs", "src/lib.rs", marks=needs("cargo-clippy")),
    ],
)
async def test_a_linter_reports_and_changes_nothing(project, command, finding):
    if finding.startswith("a.js"):
        project.link_node_packages()
    report = await project.check(command, FILES)
    assert report.exit_code and any(finding in name for name in report.findings)
    assert {name: (project.directory / name).read_text() for name in FILES} == FILES


async def test_a_linter_that_a_test_starts_may_fix(project):
    test = "import subprocess\ndef test_it(): subprocess.run(['ruff', 'format', 'a.py'], check=True)"
    assert (await project.check("pytest", {**FILES, "test_a.py": test})).exit_code == 0
    assert "x = 1" in (project.directory / "a.py").read_text()
