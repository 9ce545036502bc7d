"""Starts the bot over and over without paying for its imports each time.

Run as a program, it imports the product once and then, for each order on standard input, forks a child that runs the
real `main()`. It adopts whatever that child leaves behind, so no orphan can slip away unseen.
"""

import ctypes
import gc
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.chaos import boundaries, host

PRELOADED = ("bot.cli.main", "bot.cli.serve", "bot.cli.setup", "bot.telegram.service", "apscheduler.schedulers.asyncio")
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
ORPHAN_SECONDS = 5


@dataclass
class Exit:
    code: int
    at: float
    boundary: str
    orphans: list[str]


class Launcher:
    """It runs one bot at a time."""

    def __enter__(self):
        command = [sys.executable, "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._bot = None
        return self

    def __exit__(self, *_):
        with self._process:
            self.clear()

    def clear(self):
        if self._bot:
            self.end()

    def start(self, env, log, armed=(), faults=()):
        """`armed` names boundaries, and `faults` holds functions of `host`."""
        order = {"env": env, "log": str(log), "armed": list(armed), "faults": [fault.__name__ for fault in faults]}
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._bot = psutil.Process(self._answer())

    def dies_within(self, seconds):
        return bool(select.select([self._process.stdout], [], [], seconds)[0])

    def end(self, number=signal.SIGKILL, *, patience=30):
        for one in (number, signal.SIGKILL):
            with suppress(psutil.NoSuchProcess):
                self._bot.send_signal(one)
            if self.dies_within(patience):
                break
        self._bot = None
        return Exit(**self._answer())

    def _answer(self):
        return json.loads(self._process.stdout.readline())


def _serve_orders():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    for line in sys.stdin:
        heard, report = os.pipe()
        if not (pid := os.fork()):
            _run_the_bot(report, **json.loads(line))
        os.close(report)
        print(pid, flush=True)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        at, orphans = time.monotonic(), _orphans()
        with os.fdopen(heard) as named:
            print(json.dumps(vars(Exit(code, at, named.readline().strip(), orphans))), flush=True)


def _run_the_bot(report, env, log, armed, faults):
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for ours, standard in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(ours, standard)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(env["HOME"])
    for name in armed:
        boundaries.arm(name, report)
    for name in faults:
        getattr(host, name)()
    sys.argv = ["ralphbot", "serve"]
    sys.exit(sys.modules["bot.cli.main"].main())


def _orphans():
    deadline = time.monotonic() + ORPHAN_SECONDS
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0] or time.monotonic() < deadline:
            time.sleep(0.001)
    found = []
    for orphan in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found.append(" ".join(orphan.cmdline())[-200:])
            orphan.kill()
    return found


if __name__ == "__main__":
    _serve_orders()
