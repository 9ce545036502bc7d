"""Runs the command line as a user would, in folders that are thrown away afterwards."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

TASK = "Start Ralph Loop on a tested report of my trip's costs: train 89.50, hotel 240.00, food 31.20, train 12.30"
REPLY = "EUR"
PAUSED = 3


def run_demo() -> int:
    """Runs the demo, and returns its loop's exit code."""
    _say("This is a demo, and only the model is scripted. The engine, the sandbox, git and the checks are real.")
    with tempfile.TemporaryDirectory(prefix="ralphbot-demo-") as folder:
        root = Path(folder).resolve()
        _say(f"You: {TASK}")
        code = _ralphbot(root, "run", TASK).returncode
        while code == PAUSED:
            code = _ralphbot(root, "reply", "--", _reply()).returncode
            if not sys.stdin.isatty():
                break
        if code == 0:
            _show_work(root)
    return code


def _reply() -> str:
    if sys.stdin.isatty():
        with suppress(EOFError):
            return input(f"\nYou (Enter for {REPLY}): ").strip() or REPLY
    _say(f"You (answered for you): {REPLY}")
    return REPLY


def _show_work(root: Path) -> None:
    (loop,) = json.loads(_ralphbot(root, "status", "--json", capture=True).stdout)
    _say("report.md:\n\n" + Path(loop["directory"], "report.md").read_text(encoding="utf-8").rstrip())
    _say("The demo's files are removed now. To work with a real model: ralphbot setup")


def _ralphbot(root: Path, *arguments: str, capture: bool = False) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [sys.executable, "-P", "-m", "bot", *arguments],
        cwd=root,
        env=environment(root),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if capture else None,
        check=False,
    )


def environment(root: Path) -> dict[str, str]:
    """The demo's environment. Of the user's settings it keeps only the sandbox, so it meets no real loop or bot."""
    python = Path(sys.executable)
    # The sandbox shows the programs on PATH but not this package, so the script travels in the command line.
    script = files("bot.demo").joinpath("agent.py").read_text(encoding="utf-8")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(("RALPH_", "TELEGRAM_", "GIT_"))},
        "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)]),
        "GIT_CEILING_DIRECTORIES": str(root.parent),
        "RALPH_SANDBOX": os.environ.get("RALPH_SANDBOX", ""),
        "RALPH_HOME": str(root / "home"),
        "RALPH_WORKSPACE": str(root / "workspace"),
        "RALPH_AGENT": "command",
        "RALPH_AGENT_COMMAND": shlex.join([python.name, "-I", "-c", script]),
    }


def _say(text: str) -> None:
    print(f"\n{text}\n", flush=True)
