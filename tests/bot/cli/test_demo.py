import os
import pty
import subprocess
import sys

import pytest


@pytest.fixture
def demo(tmp_path):
    """Runs the demo for a user whose own settings would break it. It must leave nothing behind."""
    for name in ("user", "tmp"):
        (tmp_path / name).mkdir()
    env = {
        "PATH": os.defpath,
        "HOME": str(tmp_path / "user"),
        "TMPDIR": str(tmp_path / "tmp"),
        "LANG": "C.UTF-8",
        "RALPH_HOME": str(tmp_path / "user/state"),
        "RALPH_AGENT": "builtin",
    }

    def run(stdin):
        command = [sys.executable, "-m", "bot", "demo"]
        ran = subprocess.run(command, env=env, cwd=tmp_path, stdin=stdin, capture_output=True, text=True, timeout=120)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        assert not [*(tmp_path / "user").iterdir(), *(tmp_path / "tmp").iterdir()]
        return ran.stdout

    return run


def test_without_a_terminal_the_one_pause_is_answered_for_you(demo):
    said = demo(subprocess.DEVNULL)
    marks = ["scripted", "Ralph Loop started", "Ralph Loop paused", "answered for you", "Next:", "Task complete"]
    assert sorted(marks, key=said.index) == marks and said.count("Ralph Loop paused") == 1
    assert "- train: 101.80 EUR" in said and "- total: 373.00 EUR" in said


def test_on_a_terminal_your_reply_shapes_the_report(demo):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write(b"it was all in chf\n")
        assert "- total: 373.00 CHF" in demo(stdin)
