"""Single accidents, each on a stage of its own. Each is named by its docstring, and asserts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos.crew import MISBEHAVIOURS, STEPS, part
from tests.support.harness import git

TERM_SECONDS = 5
TASK = "task-1-1"
STALL = "touch stalled; while test -e stalled; do sleep 0.05; done"


def _stall_at_step_two(stage, nursery, prelude="", then=""):
    """Returns the loop's directory. The turn goes on when `stalled` is removed from it."""
    stage.crew.held[TASK] = f"{prelude}\n{STALL}\n{then}"
    nursery.start(stage.env, stage.log)
    stage.telegram.say(f"ralph loop do {TASK}")
    return stage.telegram.wait_until(lambda: list(stage.workspace.glob("*/*/stalled")), "step 2")[0].parent


def _finishes(stage, nursery, steps):
    stage.telegram.wait_for("Task complete")
    assert nursery.end(signal.SIGTERM).code == 0
    [loop] = stage.loops()
    assert stage.crew.steps == steps, f"the turns were at the steps {stage.crew.steps}"
    kept = git(stage.history(loop), "ls-tree", "--name-only", "HEAD").split()
    assert {part(TASK, step + 1) for step in range(STEPS)} <= set(kept), f"only {kept} were kept"
    assert TASK not in git(stage.history(loop), "log", "--diff-filter=D", "--name-only", "--format="), (
        "a deletion was committed"
    )
    return loop


def full_disk(stage, nursery):
    """a full disk pauses with one message, loses no update, and work goes on by itself"""
    telegram, directory = (
        stage.telegram,
        _stall_at_step_two(stage, nursery, then="head -c 999999 /dev/zero >big || exit"),
    )
    telegram.wait_for("Ralph Loop started")
    with (filler := stage.root / "filler").open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))
    assert os.statvfs(stage.home).f_bavail == 0
    (directory / "stalled").unlink()
    telegram.wait_for("is full")
    polls = len(telegram.calls_to("getUpdates"))
    telegram.say("/probe")
    telegram.wait_until(
        lambda: telegram.holding("/probe") or len(telegram.calls_to("getUpdates")) > polls, "more polls"
    )
    assert telegram.unconfirmed, "the database could still be written, so that was not tested"
    filler.unlink()
    telegram.wait_for("/probe")
    assert _finishes(stage, nursery, [1, 2, 2, 3])["iterations"] == STEPS, "the broken turn was counted"
    said = [sent.text for sent in telegram.sent if sent.text]
    assert len(said) == len(set(said)) and len(telegram.holding("paused")) == 1, f"it said {said}"


def deleted_directory(stage, nursery):
    """a directory deleted during a turn is restored from its last checkpoint"""
    shutil.rmtree(_stall_at_step_two(stage, nursery), ignore_errors=True)
    _finishes(stage, nursery, [1, 2, 2, 3])


def deleted_checkout(stage, nursery):
    """so is a project's checkout, deleted while the bot is down"""
    stage.telegram.say("/project shop")
    directory = _stall_at_step_two(stage, nursery)
    nursery.end()
    shutil.rmtree(directory)
    nursery.start(stage.env, stage.log)
    _finishes(stage, nursery, [1, 2, 2, 3])


def deleted_history(stage, nursery):
    """a directory deleted along with its history is reported"""
    _stall_at_step_two(stage, nursery)
    for folder in ("history", "chats"):
        shutil.rmtree(stage.workspace / folder, ignore_errors=True)
    stage.telegram.wait_for("are gone")
    stage.telegram.say("/cancel")
    stage.telegram.wait_for("Ralph Loop cancelled")


def terminated(stage, nursery):
    """SIGTERM during a turn that ignores it ends the bot cleanly within 5 s"""
    _stall_at_step_two(stage, nursery, f"trap '' TERM; {MISBEHAVIOURS['fork']}")
    began, death = time.monotonic(), nursery.end(signal.SIGTERM)
    assert (death.code, death.orphans) == (0, []) and death.at - began < TERM_SECONDS, f"{death}, from {began}"
    nursery.start(stage.env, stage.log)
    _finishes(stage, nursery, [1, 2, 2, 3])
    return f"{death.at - began:.2f} s"


def terminated_early(stage, _nursery):
    """so does SIGTERM during a cold start's imports"""
    command = [sys.executable, "-m", "bot", "serve"]
    env = stage.env | {"PYTHONPATH": str(Path.cwd())}
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as bot:
        try:
            stage.telegram.wait_until((stage.vault / "Done").exists, "the start")
            time.sleep(0.3)
            began = time.monotonic()
            bot.terminate()
            code, seconds = bot.wait(), time.monotonic() - began
            assert code == 0 and seconds < TERM_SECONDS, f"it exited with {code} after {seconds:.1f} s"
        finally:
            bot.kill()
    return f"{seconds:.2f} s"


MISHAPS = (full_disk, deleted_directory, deleted_checkout, deleted_history, terminated, terminated_early)
