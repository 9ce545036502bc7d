"""How many loops one worker and four finish in the same time, when a turn only sleeps. Needs `temporal` on PATH."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.app import open_cluster
from bot.chat.context import Incoming
from bot.chat.conversation import Conversation
from bot.settings import Settings
from tests.support.cluster import dev_server

TURN_SECONDS, WINDOW_SECONDS, LOOPS = 10, 120, 60


async def finished(temporal, workers, root):
    namespace = temporal.new_namespace()
    env = {
        "PATH": os.environ["PATH"],
        "RALPH_TEMPORAL_URL": temporal.address,
        "RALPH_TEMPORAL_NAMESPACE": namespace,
        "RALPH_AGENT_COMMAND": f"sleep {TURN_SECONDS}; echo '<promise>RESTED</promise>'",
        "RALPH_MAX_PARALLEL": "1",
    }
    processes = []
    try:
        for number in range(workers):
            folders = {"RALPH_HOME": f"{root}/{number}/home", "RALPH_WORKSPACE": f"{root}/{number}/work"}
            command = [sys.executable, "-m", "bot", "worker"]
            processes.append(subprocess.Popen(command, env=env | folders, stderr=subprocess.PIPE, text=True))
            assert "ready" in (line := processes[-1].stderr.readline()), line
        here = {"home": root / "home", "workspace": root / "work"}
        async with open_cluster(Settings(temporal_url=temporal.address, temporal_namespace=namespace, **here)) as bot:
            for chat in range(LOOPS):
                await Conversation(bot).handle(Incoming(str(chat), "1", "/ralph_loop rest --completion-promise RESTED"))
            await asyncio.sleep(WINDOW_SECONDS)
            return sum(loop.state == "done" for loop in await bot.store.loops.all())
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def main():
    with dev_server() as temporal, TemporaryDirectory() as folder:
        one, four = (asyncio.run(finished(temporal, workers, Path(folder, f"{workers}x"))) for workers in (1, 4))
    print(f"In {WINDOW_SECONDS} s: 1 worker finished {one} loops, 4 workers {four}: {four / one:.2f}x")


if __name__ == "__main__":
    main()
