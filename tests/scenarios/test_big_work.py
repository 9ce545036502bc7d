"""Big files and big trees swell no memory and hold up no other chat."""

import os
import threading
import tracemalloc
from pathlib import Path

from tests.support.scripted import plans, works


async def test_the_event_loop_does_not_look_at_each_new_file(bot, agent, monkeypatch):
    looked_at = set()

    def spying(real):
        def spy(path, *arguments, **keywords):
            if "/many/" in str(path) and threading.current_thread() is threading.main_thread():
                looked_at.add(path)
            return real(path, *arguments, **keywords)

        return spy

    for name in ("stat", "lstat", "access", "link"):
        monkeypatch.setattr(os, name, spying(getattr(os, name)))
    agent.plan, agent.work = plans("Vendor"), works("mkdir many; cd many; touch $(seq 20)")
    assert "and 12 more" in (await bot.say("ralph loop vendor it")).text
    assert not looked_at


async def test_big_results_in_a_chat_with_a_secret_are_streamed(bot, agent):
    await bot.say("/secret KEY dummy-4711")
    agent.plan = plans("Export")
    script = "truncate -s 51M huge; truncate -s 20M clean leaky; echo $KEY >>leaky"
    agent.work = works(script, files=["huge", "clean", "leaky"])
    tracemalloc.start()
    try:
        end = await bot.say("ralph loop export it")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "commits hold the value of KEY" in end.text and "leaky (it holds the secret KEY)" in end.text
    assert "huge (over Telegram's 50 MB" in end.text
    (sent,) = end.files
    assert list(bot.services.workspaces.spool.iterdir()) == [Path(sent.path)]
    assert Path(sent.path).stat().st_size == 20 * 1024**2 and peak < 15_000_000
    Path(sent.path).unlink()
