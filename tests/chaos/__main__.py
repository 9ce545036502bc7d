"""`make chaos`. The seed fixes every roll of the dice; where in the bot's work a kill lands is up to the machine."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from tests.chaos import checks, mishaps
from tests.chaos.agent import FaultyAgent
from tests.chaos.boundaries import BOUNDARIES
from tests.chaos.installation import Installation
from tests.chaos.kill_run import KillRun
from tests.chaos.launcher import Launcher
from tests.chaos.telegram import FaultyTelegram

SMALL_DISK_BYTES = 48 * 1024 * 1024
SHORT_BOUNDARIES = (
    "update stored, not confirmed",
    "action run, not marked",
    "merge committed, not judged",
    "message sent, not recorded",
    "file downloaded, not acted on",
    "secret's message deleted, secret not stored",
    "scheduled run queued, next time not stored",
)


def main():
    parser = argparse.ArgumentParser(prog="make chaos")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--kills", type=int, help="how many at random moments")
    parser.add_argument("--only", choices=["kills", "mishaps", *(mishap.__name__ for mishap in mishaps.MISHAPS)])
    parser.add_argument("--root", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.root:
        return _with_a_small_disk()
    began, results = time.monotonic(), []
    with Launcher() as launcher:
        if options.only in (None, "kills"):
            results += _kill_run(options, launcher)
        for mishap in mishaps.MISHAPS:
            if options.only in (None, "mishaps", mishap.__name__):
                results.append(_mishap(mishap, options, launcher))
    print(f"{sum(results)} of {len(results)} held, with seed {options.seed}, in {time.monotonic() - began:.0f} s")
    return 0 if all(results) else 1


def _with_a_small_disk():
    """Runs again in a mount namespace of its own, in which root/full_disk is a tmpfs that can be filled."""
    root = Path(tempfile.mkdtemp(prefix="ralphbot-chaos-"))
    mount = [
        "bwrap",
        "--die-with-parent",
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(SMALL_DISK_BYTES),
        "--tmpfs",
        root / "full_disk",
    ]
    can_mount = shutil.which("bwrap") and subprocess.run([*mount, "true"], capture_output=True).returncode == 0
    command = [sys.executable, "-u", "-m", __package__, *sys.argv[1:], "--root", root]
    if code := subprocess.run([*(mount if can_mount else ()), *command]).returncode:
        print(f"The logs and databases are kept in {root}")
    else:
        shutil.rmtree(root)
    return code


@contextmanager
def _installation(root, seed, chats=1):
    with FaultyTelegram(random.Random(f"{seed} telegram")) as telegram, closing(FaultyAgent(seed)) as agent:
        yield Installation(root, telegram, agent, chats)


def _kill_run(options, launcher):
    chats, kills, boundaries = (4, 10, SHORT_BOUNDARIES) if options.short else (20, 200, BOUNDARIES)
    with _installation(options.root / "kills", options.seed, chats) as bot:
        run = KillRun(bot, launcher, options.seed)
        run.kill(options.kills or kills, boundaries)
        run.finish()
        _describe(run)
        return [_report(check.__doc__, list(check(run))) for check in checks.CHECKS]


def _describe(run):
    bot = run.bot
    figures = {
        "kills": run.kills,
        "loops": Counter(loop["mode"]["name"] for loop in bot.loops()),
        "Telegram's faults": bot.telegram.faults,
        "agents' faults": bot.agent.misbehaved,
        "traffic": {
            "chats": len(bot.chats),
            "updates": len(bot.telegram.update_ids),
            "messages": len(bot.telegram.sent),
            "repeats": len(checks.repeated(run)),
            "turns": len(bot.agent.turns),
            "actions": len(bot.orders.read_text().splitlines()),
            "incoming files": len(run.users.files),
            "secrets": len(run.users.secrets),
            "scheduled runs": len(bot.scheduled_runs()),
            "planted git locks": run.locks,
        },
    }
    for title, counts in figures.items():
        print(f"{title}: {', '.join(f'{count} {name}' for name, count in sorted(counts.items()))}")


def _mishap(mishap, options, launcher):
    root = options.root / mishap.__name__
    if mishap is mishaps.full_disk and not os.path.ismount(root):
        print(f"NOT RUN  {mishap.__doc__}: bubblewrap cannot mount a small disk here")
        return options.short
    with _installation(root, options.seed) as bot:
        try:
            figure = mishap(bot, launcher)
        except AssertionError as failure:
            return _report(mishap.__doc__, [str(failure), bot.log.read_text()[-1500:] if bot.log.exists() else ""])
        finally:
            launcher.clear()
    return _report(mishap.__doc__ + (f" ({figure})" if figure else ""), [])


def _report(claim, faults):
    print(f"{'FAILED' if faults else 'ok':8} {claim}", *(f"           {fault}" for fault in faults[:5]), sep="\n")
    return not faults


sys.exit(main())
