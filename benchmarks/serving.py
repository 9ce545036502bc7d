"""The rows that put `ralphbot serve` under load, beside a bare aiogram bot."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.bots import CHATS, ECHO, SERVE, Bot, bot
from benchmarks.rig import against, fill, ms, stored_loop, verdict, wait_for
from core.loop.jobs import Wait
from core.loop.state import Limits, Loop, Pause

DAY = 24 * 3600
KEEP_ALIVE = 15
"""This long after an answer, rounded up to a second, aiohttp looks for idle connections to close."""
SLOW_AGENT = "date +%s.%N >work.txt; sleep $(shuf -i 15-45 -n 1)"
QUICK_AGENT = "date +%s.%N >work.txt; if grep -q endless; then sleep 0.5; fi"


def status(folder: Path) -> Iterator[str]:
    """/status and /cancel with 200 loops running, each in a turn of 15 to 45 s"""
    chats, directories = CHATS[:200], folder / "bot/workspace/chats"
    with bot(SERVE, folder / "bot", SLOW_AGENT, RALPH_MAX_PARALLEL="200") as ours, bot(ECHO, folder / "echo") as echo:
        for chat in chats:
            ours.say("/ralph_loop Go on.", chat)
        wait_for(lambda: len(ours.chats_told("Ralph Loop started")) == len(chats), ours.process)
        wait_for(lambda: len([*directories.glob("*/work.txt")]) == len(chats), ours.process)
        time.sleep(2)  # The start messages have used up Telegram's 30 calls a second.
        asked = []
        for chat in [*chats, *chats]:
            for one in (ours, echo):
                asked.append((one, chat, one.say("/status", chat)))
                time.sleep(0.05)
        times = [one.answer_time(chat, at) for one, chat, at in asked]
        our_cuts, echo_cuts = (statistics.quantiles(half, n=100) for half in (times[::2], times[1::2]))
        cancels = [_cancel(ours, chat, directories / str(chat)) for chat in chats[:20]]
    for name, cuts in (("ralphbot", our_cuts), ("echo bot", echo_cuts)):
        yield f"/status, {name}: median {ms(cuts[49])}, p99 {ms(cuts[98])}"
    yield against(our_cuts[98], echo_cuts[98], "the echo bot's p99", 5)
    yield f"/cancel to the last process gone: worst of 20 {ms(max(cancels))} (under 1 s: {verdict(max(cancels) < 1)})"


def _cancel(ours: Bot, chat: int, directory: Path) -> float:
    def turn() -> list[psutil.Process]:
        found = ours.processes_in(directory)
        return found if len(found) > 2 else []

    processes = wait_for(turn, ours.process)
    asked_at = ours.say("/cancel", chat)
    wait_for(lambda: not any(process.is_running() for process in processes), ours.process, every=0.002)
    return time.monotonic() - asked_at


def crowd(folder: Path) -> Iterator[str]:
    """1,000 chats start a loop at once, behind four endless loops and beside 10,000 paused ones"""
    chats, hogs = CHATS[:1000], CHATS[1000:1004]
    fill(folder / "full", map(_paused, range(10_000)))
    with bot(ECHO, folder / "echo") as echo:
        echo_mib = echo.peak_mib
    with bot(SERVE, folder / "full", QUICK_AGENT) as ours:
        for chat in hogs:
            ours.say("/ralph_loop An endless task.", chat)
        began, *_ = [ours.say("/ralph_loop Go on. --max-iterations 1", chat) for chat in chats]
        wait_for(lambda: ours.chats_told("limit of 1 iteration") >= set(chats), ours.process, every=0.5)
        took, mib = time.monotonic() - began, ours.peak_mib
        first_words = max(ours.answer_time(chat, began) for chat in chats)
        yield f"all finished in {took:.0f} s and {len(ours.telegram.calls):,} calls, paced at 30 a second"
        yield f"the last chat had its first message after {first_words:.0f} s"
        yield f"peak memory {mib:.0f} MiB, {against(mib, echo_mib, f'an idle echo bot at {echo_mib:.0f} MiB', 1.5)}"
        for chat in hogs:
            ours.say("/cancel", chat)
        wait_for(lambda: ours.chats_told("Ralph Loop cancelled") >= set(hogs), ours.process)
    starts: dict[str, list[float]] = {"full": [], "empty": []}
    for name in [*starts] * 3:
        with bot(SERVE, folder / name, QUICK_AGENT) as restarted:
            starts[name].append(restarted.seconds_to_start)
    full, empty = map(statistics.median, starts.values())
    yield f"restart to the first answer {full:.1f} s, {against(full, empty, f'an empty bot at {empty:.1f} s', 1.5)}"


def idle(folder: Path) -> Iterator[str]:
    """wake-ups in 30 s, with 100 loops paused and one waiting out a rate limit"""
    waiting = stored_loop(100, CHATS[0], state="waiting", job=Wait(time.time() + DAY))
    fill(folder / "bot", [*map(_paused, range(100)), waiting])
    with bot(SERVE, folder / "bot") as ours:
        time.sleep(2)
        began, sleeps, woken = time.monotonic(), ours.sleeps, []
        while (now := time.monotonic()) < began + 30:
            if sleeps != (sleeps := ours.sleeps):
                woken.append(now)
            time.sleep(0.1)
        polls = [call.at for call in ours.telegram.calls_to("getUpdates")]
    others = [at for at in woken if all(abs(at - poll) > 0.3 for poll in polls)]
    # aiohttp sets that timer again if a connection is still in its pool when it fires.
    timers = [at for at in others if any(0 < at - poll - KEEP_ALIVE < 1.3 for poll in polls)]
    unexplained = [at for at in others if not any(0 < at - set_at - KEEP_ALIVE < 1.3 for set_at in (*polls, *timers))]
    yield f"{len(woken) - len(others)} for the long poll, {len(others) - len(unexplained)} for its keep-alive timer"
    yield f"{len(unexplained)} besides (none: {verdict(not unexplained)})"


def _paused(number: int) -> Loop:
    loop = stored_loop(
        number, 10_000 + number, state="paused", pause=Pause("question", "Which?"), paused_at=time.time()
    )
    loop.limits = Limits(remind_seconds=DAY)
    loop.user = str(CHATS[-2])  # The bot cancels the loops of a user who is not on its list.
    return loop
