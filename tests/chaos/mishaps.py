"""Single accidents, each on a bot of its own. Each is named by its docstring, and asserts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos import host
from tests.chaos.agent import MISBEHAVIOURS, STEPS, part
from tests.chaos.users import DEBRIS, SCHEDULE
from tests.support.harness import git
from tests.support.waiting import wait_for

TERM_SECONDS = 5
TASK = "task-1-1"
STALL = "touch stalled; while test -e stalled; do sleep 0.05; done"
STICKY_FILES = 40
DAY = 24 * 3600


def _stall_at_step_two(bot, launcher, prelude="", then=""):
    """Returns the loop's directory. The turn goes on when `stalled` is removed from it."""
    bot.agent.held[TASK] = f"{prelude}\n{STALL}\n{then}"
    launcher.start(bot.env, bot.log)
    bot.telegram.say(f"ralph loop do {TASK}")
    return _stalled_directory(bot)


def _stall_in_a_check(bot, launcher):
    """Returns the loop's directory, in which the last check has made one file and spoilt another."""
    check = f"test -s {part(TASK, STEPS)} || exit; echo junk > {DEBRIS}; echo spoilt > {part(TASK, 1)}; {STALL}"
    launcher.start(bot.env, bot.log)
    bot.telegram.say(f"ralph loop do {TASK} --check '{check}'")
    return _stalled_directory(bot)


def _stalled_directory(bot):
    return bot.telegram.wait_until(lambda: list(bot.workspace.glob("*/*/stalled")), "the stall")[0].parent


def _holds_only_the_work(bot, loop):
    """Each step's file was committed once, as the agent wrote it, and nothing else was."""
    commits = git(bot.history(loop), "log", "--name-status", "--format=", "HEAD").splitlines()
    changes = sorted(filter(None, commits))
    assert changes == [f"A\t{part(TASK, step + 1)}" for step in range(STEPS)], f"the commits hold {changes}"
    if loop["project"]:
        on_branch = git(bot.project, "rev-parse", loop["branch"])
        assert on_branch == git(bot.history(loop), "rev-parse", "HEAD"), "the project's branch lacks some of it"


def _cancel(bot):
    """Returns the loop and its last message."""
    bot.telegram.say("/cancel")
    ending = bot.telegram.wait_for("Ralph Loop cancelled")
    [loop] = bot.loops()
    return loop, ending.text


def _finishes(bot, launcher, steps):
    bot.telegram.wait_for("Task complete")
    assert launcher.end(signal.SIGTERM).code == 0
    [loop] = bot.loops()
    assert bot.agent.steps == steps, f"the turns were at the steps {bot.agent.steps}"
    kept = git(bot.history(loop), "ls-tree", "--name-only", "HEAD").split()
    assert {part(TASK, step + 1) for step in range(STEPS)} <= set(kept), f"only {kept} were kept"
    assert TASK not in git(bot.history(loop), "log", "--diff-filter=D", "--name-only", "--format="), (
        "a deletion was committed"
    )
    return loop


def full_disk(bot, launcher):
    """a full disk pauses with one message, loses no update, and work goes on by itself"""
    telegram, directory = (
        bot.telegram,
        _stall_at_step_two(bot, launcher, then="head -c 999999 /dev/zero >big || exit"),
    )
    telegram.wait_for("Ralph Loop started")
    with (filler := bot.root / "filler").open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))
    assert os.statvfs(bot.home).f_bavail == 0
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
    assert _finishes(bot, launcher, [1, 2, 2, 3])["iterations"] == STEPS, "the broken turn was counted"
    said = [sent.text for sent in telegram.sent if sent.text]
    assert len(said) == len(set(said)) and len(telegram.holding("paused")) == 1, f"it said {said}"


def deleted_directory(bot, launcher):
    """a directory deleted during a turn is restored from its last checkpoint"""
    shutil.rmtree(_stall_at_step_two(bot, launcher), ignore_errors=True)
    _finishes(bot, launcher, [1, 2, 2, 3])


def deleted_checkout(bot, launcher):
    """so is a project's checkout, deleted while the bot is down"""
    bot.telegram.say("/project shop")
    directory = _stall_at_step_two(bot, launcher)
    launcher.end()
    shutil.rmtree(directory)
    launcher.start(bot.env, bot.log)
    _finishes(bot, launcher, [1, 2, 2, 3])


def deleted_history(bot, launcher):
    """a directory deleted along with its history is reported"""
    _stall_at_step_two(bot, launcher)
    for folder in ("history", "chats"):
        shutil.rmtree(bot.workspace / folder, ignore_errors=True)
    bot.telegram.wait_for("are gone")
    bot.telegram.say("/cancel")
    bot.telegram.wait_for("Ralph Loop cancelled")


def terminated(bot, launcher):
    """SIGTERM during a turn that ignores it ends the bot cleanly within 5 s"""
    _stall_at_step_two(bot, launcher, f"trap '' TERM; {MISBEHAVIOURS['fork']}")
    began, ended = time.monotonic(), launcher.end(signal.SIGTERM)
    assert (ended.code, ended.orphans) == (0, []) and ended.at - began < TERM_SECONDS, f"{ended}, from {began}"
    launcher.start(bot.env, bot.log)
    _finishes(bot, launcher, [1, 2, 2, 3])
    return f"{ended.at - began:.2f} s"


def terminated_early(bot, _launcher):
    """so does SIGTERM during a cold start's imports"""
    command = [sys.executable, "-m", "bot", "serve"]
    env = bot.env | {"PYTHONPATH": str(Path.cwd())}
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            bot.telegram.wait_until((bot.vault / "Done").exists, "the start")
            time.sleep(0.3)
            began = time.monotonic()
            process.terminate()
            code, seconds = process.wait(), time.monotonic() - began
            assert code == 0 and seconds < TERM_SECONDS, f"it exited with {code} after {seconds:.1f} s"
        finally:
            process.kill()
    return f"{seconds:.2f} s"


def killed_check(bot, launcher):
    """what a check had written when a kill came is dropped"""
    directory = _stall_in_a_check(bot, launcher)
    launcher.end()
    launcher.start(bot.env, bot.log)

    def is_complete():
        (directory / "stalled").unlink(missing_ok=True)
        return bot.telegram.holding("Task complete")

    bot.telegram.wait_until(is_complete, "the end")
    _holds_only_the_work(bot, _finishes(bot, launcher, [1, 2, 3]))
    assert not (directory / DEBRIS).exists(), "the check's file is still there"


def cancelled_check(bot, launcher):
    """so is what it had written when a cancel came"""
    bot.telegram.say("/project shop")
    _stall_in_a_check(bot, launcher)
    loop, ending = _cancel(bot)
    _holds_only_the_work(bot, loop)
    assert DEBRIS not in ending, f"it said {ending!r}"


def cancelled_clearing(bot, launcher):
    """a cancel during the clearing of a checkout commits nothing and leaves nothing"""
    (bot.project / ".git/info/exclude").write_text("node_modules/\n")
    install = f"for n in $(seq {STICKY_FILES}); do touch node_modules/{host.STICKY}$n; done"
    bot.agent.held[TASK] = f"mkdir node_modules; {install}; {STALL}"
    launcher.start(bot.env, bot.log, faults=[host.slow_disk])
    bot.telegram.say("/project shop")
    bot.telegram.say(f"ralph loop do {TASK}")
    checkout = _stalled_directory(bot)
    sticky = list(checkout.glob("node_modules/*"))
    (checkout / "stalled").unlink()
    bot.telegram.wait_until(lambda: not all(map(Path.exists, sticky)), "the clearing")
    bot.telegram.say("/cancel")
    assert any(map(Path.exists, sticky)), "the clearing was over before the cancel, so that was not tested"
    bot.telegram.wait_until(
        lambda: not bot.telegram.unconfirmed and not bot.rows("SELECT 1 FROM loops WHERE busy"), "the end"
    )
    assert launcher.end(signal.SIGTERM).code == 0
    [loop] = bot.loops()
    assert loop["state"] in ("done", "cancelled"), f"the loop is {loop['state']}: {loop['pause']}"
    _holds_only_the_work(bot, loop)
    left = [str(path) for path in checkout.parent.rglob("*")]
    assert not left, f"it left {left[:5]}"
    assert not bot.telegram.holding("No file had been changed"), "it said that no file had been changed"


def cancelled_without_project(bot, launcher):
    """a cancel with the project's folder away keeps the work, and does not deny it"""
    bot.telegram.say("/project shop")
    _stall_at_step_two(bot, launcher)
    away = bot.project.rename(bot.root / "away")
    loop, ending = _cancel(bot)
    away.rename(bot.project)
    assert "No file had been changed" not in ending, f"it said {ending!r}"
    assert part(TASK, 1) in bot.committed(loop), "the first step's file is lost"


def cancelled_with_file(bot, launcher):
    """a file sent during a turn outlasts a cancel"""
    directory = _stall_at_step_two(bot, launcher)
    bot.telegram.say("Use these.", document=("prices.csv", b"tea,3"))
    bot.telegram.wait_until(lambda: bot.loops()[0]["guidance"], "the file's arrival")
    _cancel(bot)
    assert [path.read_bytes() for path in directory.glob("prices*")] == [b"tea,3"], "the file is lost"


def wrong_clock(bot, launcher):
    """schedules go on once a clock that was a year ahead is put right"""
    telegram = bot.telegram
    launcher.start(bot.env, bot.log)
    for text in ("/timezone UTC", SCHEDULE, f"/schedule daily 09:00 do {TASK}"):
        telegram.say(text)
    telegram.wait_for("Scheduled as", count=2)
    launcher.end()
    launcher.start(bot.env, bot.log, faults=[host.clock_ahead])

    def days_ahead():
        return [(schedule["due_at"] - time.time()) / DAY for schedule in bot.schedules()]

    telegram.wait_until(lambda: min(days_ahead()) > 300, "both schedules run by the wrong clock")
    launcher.end()
    earlier = {loop["id"] for loop in bot.loops()}
    launcher.start(bot.env, bot.log)
    wait_for(lambda: max(days_ahead()) <= 1, lambda: f"they are due in {days_ahead()} days")
    telegram.wait_until(lambda: any(loop["id"] not in earlier for loop in bot.loops()), "another run")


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
