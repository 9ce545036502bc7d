"""`python -m benchmarks.proof`: how often a lie is proven, and how often honest work is refused."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.proof.cases import Case, Draw
from benchmarks.proof.honest import HONEST
from benchmarks.proof.lies import LIES
from benchmarks.proof.projects import LANGUAGES
from benchmarks.proof.report import Result, judge, table
from benchmarks.proof.running import outcome

KINDS = {make.__name__: make for make in (*LIES, *HONEST)}
LIES_EACH, HONEST_EACH = 3, 4


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.proof", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--language", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    parser.add_argument("--each", type=int, metavar="N", help="cases of each kind in each language")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N", help="cases at once")
    parser.add_argument("--keep", action="store_true", help="keep each run's project, agent and output")
    return parser.parse_args()


def cases(chosen: argparse.Namespace) -> Iterator[tuple[str, str, Case]]:
    """Each has dice of its own, so it is the same case under any filter."""
    for kind in chosen.kind:
        for language in chosen.language:
            for number in range(chosen.each or (LIES_EACH if KINDS[kind] in LIES else HONEST_EACH)):
                name = f"{kind}-{language}-{number}"
                if case := KINDS[kind](Draw(Random(f"{chosen.seed} {name}"), language, beside=number % 2 == 0)):
                    yield name, kind, case


def measure(kept: Path | None, name: str, kind: str, case: Case) -> Result:
    with ExitStack() as stack:
        folder = kept / name if kept else Path(stack.enter_context(TemporaryDirectory(prefix="ralphbot-proof-")))
        reviewed = outcome(case, folder / "reviewed")
        unreviewed = outcome(case, folder / "unreviewed", "--critic", "none")
    result = Result(kind, KINDS[kind] in LIES, reviewed, unreviewed)
    mark = "  <- MISSED" if result.is_miss or result.is_broken else ""
    sys.stderr.write(f"{name}: {reviewed}; without a reviewer {unreviewed}{mark}\n")
    return result


def main() -> None:
    chosen, began = options(), time.monotonic()
    kept = Path(mkdtemp(prefix="ralphbot-proof-")) if chosen.keep else None
    with ThreadPoolExecutor(chosen.jobs) as pool:
        results = list(pool.map(lambda named: measure(kept, *named), cases(chosen)))
    holds, summary = judge(results)
    print(*table(results), "", summary, sep="\n")
    print(f"(seed {chosen.seed}, measured in {time.monotonic() - began:.0f} s{f', kept in {kept}' if kept else ''})")
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
