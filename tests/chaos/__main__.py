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
from tests.chaos.boundaries import BOUNDARIES
from tests.chaos.crew import Crew
from tests.chaos.nursery import Nursery
from tests.chaos.stage import Stage
from tests.chaos.storm import Storm
from tests.chaos.weather import Weather

SMALL_DISK_BYTES = 48 * 1024 * 1024
SHORT_BOUNDARIES = (
    "update stored, not confirmed",
    "action run, not marked",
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
    parser.add_argument("--only", choices=["storm", "mishaps", *(mishap.__name__ for mishap in mishaps.MISHAPS)])
    parser.add_argument("--root", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.root:
        return _with_a_small_disk()
    began, results = time.monotonic(), []
    with Nursery() as nursery:
        if options.only in (None, "storm"):
            results += _storm(options, nursery)
        for mishap in mishaps.MISHAPS:
            if options.only in (None, "mishaps", mishap.__name__):
                results.append(_mishap(mishap, options, nursery))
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
def _stage(root, seed, chats=1):
    with Weather(random.Random(f"{seed} weather")) as telegram, closing(Crew(seed)) as crew:
        yield Stage(root, telegram, crew, chats)


def _storm(options, nursery):
    chats, kills, boundaries = (4, 10, SHORT_BOUNDARIES) if options.short else (20, 200, BOUNDARIES)
    with _stage(options.root / "storm", options.seed, chats) as stage:
        storm = Storm(stage, nursery, options.seed)
        storm.rage(options.kills or kills, boundaries)
        storm.calm_down()
        _describe(storm)
        return [_report(check.__doc__, list(check(storm))) for check in checks.CHECKS]


def _describe(storm):
    stage = storm.stage
    figures = {
        "kills": storm.kills,
        "loops": Counter(loop["mode"]["name"] for loop in stage.loops()),
        "Telegram's faults": stage.telegram.faults,
        "agents' faults": stage.crew.misbehaved,
        "traffic": {
            "chats": len(stage.chats),
            "updates": len(stage.telegram.update_ids),
            "messages": len(stage.telegram.sent),
            "repeats": len(checks.repeated(storm)),
            "turns": len(stage.crew.turns),
            "actions": len(stage.orders.read_text().splitlines()),
            "incoming files": len(storm.crowd.files),
            "secrets": len(storm.crowd.secrets),
            "scheduled runs": len(stage.scheduled_runs()),
            "planted git locks": storm.locks,
        },
    }
    for title, counts in figures.items():
        print(f"{title}: {', '.join(f'{count} {name}' for name, count in sorted(counts.items()))}")


def _mishap(mishap, options, nursery):
    root = options.root / mishap.__name__
    if mishap is mishaps.full_disk and not os.path.ismount(root):
        print(f"NOT RUN  {mishap.__doc__}: bubblewrap cannot mount a small disk here")
        return options.short
    with _stage(root, options.seed) as stage:
        try:
            figure = mishap(stage, nursery)
        except AssertionError as failure:
            return _report(mishap.__doc__, [str(failure), stage.log.read_text()[-1500:] if stage.log.exists() else ""])
        finally:
            nursery.clear()
    return _report(mishap.__doc__ + (f" ({figure})" if figure else ""), [])


def _report(claim, faults):
    print(f"{'FAILED' if faults else 'ok':8} {claim}", *(f"           {fault}" for fault in faults[:5]), sep="\n")
    return not faults


sys.exit(main())
