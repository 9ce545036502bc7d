"""The rows in which one chat's work is huge, and the rest of the bot must not feel it."""

import itertools
import shlex
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bots import CHATS, SERVE, Bot, bot
from benchmarks.rig import ms, verdict, wait_for
from tests.support.harness import git
from tests.support.scripted import plans, works

BUSY_CHAT = CHATS[0]
FOLDERS = 600
FILES_IN_A_FOLDER = 50
FILE_BYTES = 2**30
COMPLETE = "Task complete"
ENDINGS = (COMPLETE, "paused", "Ralph Loop stopped")


def checkpoint(folder: Path) -> Iterator[str]:
    """/status in other chats during a checkpoint of 30,000 new files"""
    script = (
        f"for f in $(seq {FOLDERS}); do d=vendor/package$((f / 20))/lib/src/module$f; mkdir -p $d; "
        f"for n in $(seq {FILES_IN_A_FOLDER}); do echo $f $n >$d/file$n.js; done; done; touch written"
    )
    workspace = folder / "bot/workspace"
    with bot(SERVE, folder / "bot", _agent(works(script))) as ours:
        ours.say("ralph loop vendor the packages", BUSY_CHAT)
        wait_for((workspace / f"chats/{BUSY_CHAT}/written").exists, ours.process, every=0.01)
        began, asked = time.monotonic(), []
        # Each comes from another chat, so that no answer waits for Telegram's limit on one chat.
        others = itertools.cycle(CHATS[1:-1])

        def ask_until_the_end() -> str:
            chat = next(others)
            asked.append((chat, ours.say("/status", chat)))
            return _ending(ours)

        ending = wait_for(ask_until_the_end, ours.process, every=0.1)
        took = time.monotonic() - began
        times = [ours.answer_time(chat, at) for chat, at in asked]
    kept = git(workspace / f"history/{BUSY_CHAT}", "ls-tree", "-r", "--name-only", "HEAD", "vendor").split()
    yield f"{len(kept):,} files committed; the loop ended {took:.1f} s after its turn"
    is_complete = COMPLETE in ending and len(kept) == FOLDERS * FILES_IN_A_FOLDER
    if not is_complete:
        yield f"the work is incomplete: {ending!r}"
    figures = f"median {ms(statistics.median(times))}, worst of {len(times)} {ms(max(times))}"
    yield f"/status: {figures} (within 1 s: {verdict(is_complete and max(times) <= 1)})"


def big_file(folder: Path) -> Iterator[str]:
    """the bot's memory while a loop writes, commits and hands in a file of 1 GiB, in a chat with a secret"""
    script = f"yes 2026-01-01,a row of the export,12345,67890 | head -c {FILE_BYTES} >export.csv"
    with bot(SERVE, folder / "bot", _agent(works(script, files=["export.csv"]))) as ours:
        ours.say("/secret SHOP_KEY dummy-value", BUSY_CHAT)
        wait_for(lambda: ours.chats_told("encrypted"), ours.process)
        idle_mib = ours.resident_mib
        began = ours.say("ralph loop export the orders", BUSY_CHAT)
        git_mib = []

        def watch_until_the_end() -> str:
            git_mib.append(ours.git_mib)
            return _ending(ours)

        ending = wait_for(watch_until_the_end, ours.process, every=0.1)
        took, peak_mib = time.monotonic() - began, ours.peak_mib
    listed = git(folder / f"bot/workspace/history/{BUSY_CHAT}", "ls-tree", "--long", "HEAD", "export.csv")
    yield f"the loop took {took:.0f} s; the largest git process had {max(git_mib):,.0f} MiB"
    is_complete = COMPLETE in ending and str(FILE_BYTES) in listed.split()
    if not is_complete:
        yield f"the work is incomplete: {ending!r}"
    growth = peak_mib - idle_mib
    figures = f"peak {peak_mib:,.0f} MiB, {growth:,.0f} over its idle {idle_mib:.0f}"
    yield f"the bot: {figures} (within 50 MiB: {verdict(is_complete and growth <= 50)})"


def _agent(work: str) -> str:
    """A command that plans one step, and does `work` for it."""
    return shlex.join(["sh", "-c", f'if test "$RALPH_TURN" = plan; then {plans("Write")}; else {work}; fi'])


def _ending(ours: Bot) -> str:
    """The message with which the busy chat's loop came to rest, if it has."""
    return next((sent.text for phrase in ENDINGS for sent in ours.telegram.holding(phrase, BUSY_CHAT)), "")
