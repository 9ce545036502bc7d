"""`ralphbot run` with a real program. The user that the tests do not run as is played in a user namespace."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.harness import PATIENCE

pytestmark = [pytest.mark.agents, pytest.mark.parametrize("source", ["real"])]


@pytest.mark.parametrize("uid", [0, os.getuid() or 1000], ids=["root", "ordinary"])
async def test_a_loop_makes_a_file_passes_its_check_and_reports_usage(bench, uid):
    bench.stage("", bench.subject.shell_call("id -u > made.txt"), "Made it.\n<promise>DONE</promise>")
    become = [] if uid == os.getuid() else ["unshare", f"--map-user={uid}", f"--map-group={uid}"]
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | bench.variables
    env |= {"RALPH_AGENT": bench.subject.name, "RALPH_HOME": "data", "RALPH_WORKSPACE": "workspace"}

    def ralphbot(*arguments):
        command = [*become, Path(sys.executable).with_name("ralphbot"), *arguments]
        ran = subprocess.run(
            command, env=env, cwd=bench.root, input="", capture_output=True, text=True, timeout=PATIENCE
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    task = "/ralph_loop Make made.txt --max-iterations 2 --completion-promise DONE --check 'test -s made.txt'"
    said = await asyncio.to_thread(ralphbot, "run", task)

    [loop] = json.loads(ralphbot("status", "--json"))
    assert (loop["state"], loop["iteration"]) == ("done", 1)
    assert Path(loop["directory"], "made.txt").read_text() == f"{uid}\n"
    assert "test -s made.txt" in said
    assert loop["cost_usd"] > 0
    assert "$0.0" in said
