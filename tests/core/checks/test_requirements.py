import os
import subprocess
import sys

from tests.support.harness import ROOT

TESTS = """import pytest
from tests.support.requirements import needs
@needs("no-such-program")
def test_lacking(): pass
@pytest.mark.skip("another reason")
def test_other(): pass
"""


def test_a_skip_for_a_missing_program_fails_where_all_are_required(tmp_path):
    (tmp_path / "test_a.py").write_text(TESTS)
    env = {**os.environ, "REQUIRE_ALL_PROGRAMS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", tmp_path]
    ran = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "1 skipped, 1 error" in ran.stdout and "lacks no-such-program" in ran.stdout
