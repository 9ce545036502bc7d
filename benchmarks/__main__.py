"""`python -m benchmarks [ROW ...]`: the named rows, or all of them. docs/figures.md explains each."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import compare, isolation, iterating, parallel, serving, vault, warm
from benchmarks.rig import MISSED

ROWS = {
    "parallel": parallel.speedup,
    "iteration": iterating.iteration,
    "aged": iterating.aged,
    "large": iterating.large,
    "launch": iterating.launch,
    "warm": warm.second_loop,
    "status": serving.status,
    "crowd": serving.crowd,
    "checkpoint": isolation.checkpoint,
    "bigfile": isolation.big_file,
    "idle": serving.idle,
    "compare": compare.compare_runs,
    "vault": vault.idle_cycle,
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(ROWS):
        sys.exit(f"There is no row {min(unknown)}. Choose from {', '.join(ROWS)}.")
    missed = set()
    for name in names or ROWS:
        began = time.monotonic()
        print(f"\n{name}: {ROWS[name].__doc__}", flush=True)
        with TemporaryDirectory(prefix="ralphbot-bench-") as folder:
            for line in ROWS[name](Path(folder)):
                print(f"  {line}", flush=True)
                missed |= {name} if MISSED in line else set()
        print(f"  (measured in {time.monotonic() - began:.0f} s)")
    if missed:
        sys.exit(f"\nThese rows missed their aim: {', '.join(sorted(missed))}.")


main(sys.argv[1:])
