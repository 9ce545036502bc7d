"""Single accidents, each on a stage of its own. Each is named by its docstring, and asserts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos import host
from tests.chaos.crew import MISBEHAVIOURS, STEPS, part
from tests.chaos.crowd import DEBRIS, SCHEDULE
from tests.support.harness import git
from tests.support.waiting import wait_for

TERM_SECONDS = 5
TASK = "task-1-1"
STALL = "touch stalled; while test -e stalled; do sleep 0.05; done"
STICKY_FILES = 40
DAY = 24 * 3600


def _stall_at_step_two(stage, nursery, prelude="", then=""):
    """Returns the loop's directory. The turn goes on when `stalled` is removed from it."""
    stage.crew.held[TASK] = f"{prelude}\n{STALL}\n{then}"
    nursery.start(stage.env, stage.log)
    stage.telegram.say(f"ralph loop do {TASK}")
    return _stalled_directory(stage)


def _stall_in_a_check(stage, nursery):
    """Returns the loop's directory, in which the last check has made one file and spoilt another."""
    check = f"test -s {part(TASK, STEPS)} || exit; echo junk > {DEBRIS}; echo spoilt > {part(TASK, 1)}; {STALL}"
    nursery.start(stage.env, stage.log)
    stage.telegram.say(f"ralph loop do {TASK} --check '{check}'")
    return _stalled_directory(stage)


def _stalled_directory(stage):
    return stage.telegram.wait_until(lambda: list(stage.workspace.glob("*/*/stalled")), "the stall")[0].parent


def _holds_only_the_work(stage, loop):
    """Each step's file was committed once, as the agent wrote it, and nothing else was."""
    commits = git(stage.history(loop), "log", "--name-status", "--format=", "HEAD").splitlines()
    changes = sorted(filter(None, commits))
    assert changes == [f"A\t{part(TASK, step + 1)}" for step in range(STEPS)], f"the commits hold {changes}"
    if loop["project"]:
        on_branch = git(stage.project, "rev-parse", loop["branch"])
        assert on_branch == git(stage.history(loop), "rev-parse", "HEAD"), "the project's branch lacks some of it"


def _cancel(stage):
    """Returns the loop and its last message."""
    stage.telegram.say("/cancel")
    ending = stage.telegram.wait_for("Ralph Loop cancelled")
    [loop] = stage.loops()
    return loop, ending.text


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


def killed_check(stage, nursery):
    """what a check had written when a kill came is dropped"""
    directory = _stall_in_a_check(stage, nursery)
    nursery.end()
    nursery.start(stage.env, stage.log)

    def is_complete():
        (directory / "stalled").unlink(missing_ok=True)
        return stage.telegram.holding("Task complete")

    stage.telegram.wait_until(is_complete, "the end")
    _holds_only_the_work(stage, _finishes(stage, nursery, [1, 2, 3]))
    assert not (directory / DEBRIS).exists(), "the check's file is still there"


def cancelled_check(stage, nursery):
    """so is what it had written when a cancel came"""
    stage.telegram.say("/project shop")
    _stall_in_a_check(stage, nursery)
    loop, ending = _cancel(stage)
    _holds_only_the_work(stage, loop)
    assert DEBRIS not in ending, f"it said {ending!r}"


def cancelled_clearing(stage, nursery):
    """a cancel during the clearing of a checkout commits nothing and leaves nothing"""
    (stage.project / ".git/info/exclude").write_text("node_modules/\n")
    install = f"for n in $(seq {STICKY_FILES}); do touch node_modules/{host.STICKY}$n; done"
    stage.crew.held[TASK] = f"mkdir node_modules; {install}; {STALL}"
    nursery.start(stage.env, stage.log, faults=[host.slow_disk])
    stage.telegram.say("/project shop")
    stage.telegram.say(f"ralph loop do {TASK}")
    checkout = _stalled_directory(stage)
    sticky = list(checkout.glob("node_modules/*"))
    (checkout / "stalled").unlink()
    stage.telegram.wait_until(lambda: not all(map(Path.exists, sticky)), "the clearing")
    stage.telegram.say("/cancel")
    assert any(map(Path.exists, sticky)), "the clearing was over before the cancel, so that was not tested"
    stage.telegram.wait_until(
        lambda: not stage.telegram.unconfirmed and not stage.rows("SELECT 1 FROM loops WHERE busy"), "the end"
    )
    assert nursery.end(signal.SIGTERM).code == 0
    [loop] = stage.loops()
    assert loop["state"] in ("done", "cancelled"), f"the loop is {loop['state']}: {loop['pause']}"
    _holds_only_the_work(stage, loop)
    left = [str(path) for path in checkout.parent.rglob("*")]
    assert not left, f"it left {left[:5]}"
    assert not stage.telegram.holding("No file had been changed"), "it said that no file had been changed"


def cancelled_without_project(stage, nursery):
    """a cancel with the project's folder away keeps the work, and does not deny it"""
    stage.telegram.say("/project shop")
    _stall_at_step_two(stage, nursery)
    away = stage.project.rename(stage.root / "away")
    loop, ending = _cancel(stage)
    away.rename(stage.project)
    assert "No file had been changed" not in ending, f"it said {ending!r}"
    assert part(TASK, 1) in stage.committed(loop), "the first step's file is lost"


def cancelled_with_file(stage, nursery):
    """a file sent during a turn outlasts a cancel"""
    directory = _stall_at_step_two(stage, nursery)
    stage.telegram.say("Use these.", document=("prices.csv", b"tea,3"))
    stage.telegram.wait_until(lambda: stage.loops()[0]["guidance"], "the file's arrival")
    _cancel(stage)
    assert [path.read_bytes() for path in directory.glob("prices*")] == [b"tea,3"], "the file is lost"


def wrong_clock(stage, nursery):
    """schedules go on once a clock that was a year ahead is put right"""
    telegram = stage.telegram
    nursery.start(stage.env, stage.log)
    for text in ("/timezone UTC", SCHEDULE, f"/schedule daily 09:00 do {TASK}"):
        telegram.say(text)
    telegram.wait_for("Scheduled as", count=2)
    nursery.end()
    nursery.start(stage.env, stage.log, faults=[host.clock_ahead])

    def days_ahead():
        return [(schedule["due_at"] - time.time()) / DAY for schedule in stage.schedules()]

    telegram.wait_until(lambda: min(days_ahead()) > 300, "both schedules run by the wrong clock")
    nursery.end()
    earlier = {loop["id"] for loop in stage.loops()}
    nursery.start(stage.env, stage.log)
    wait_for(lambda: max(days_ahead()) <= 1, lambda: f"they are due in {days_ahead()} days")
    telegram.wait_until(lambda: any(loop["id"] not in earlier for loop in stage.loops()), "another run")


MISHAPS = (
    full_disk,
    deleted_directory,
    deleted_checkout,
    deleted_history,
    terminated,
    terminated_early,
    killed_check,
    cancelled_check,
    cancelled_clearing,
    cancelled_without_project,
    cancelled_with_file,
    wrong_clock,
)
