"""Hunts for input on which a parser's time grows faster than its length: a sample with some pieces repeated.

python -m benchmarks.parsers [NAME...]
"""

import sys
import time
from random import Random

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.parsers import PARSERS, Parser

LENGTH, STRETCH = 10_000, 4
REPEATS, PLACES = 100, 8
NOTICEABLE_SECONDS = 0.006


def seconds(parser: Parser, before: str, repeated: str, after: str, length: int) -> float:
    text = before + repeated * (length // len(repeated)) + after
    start = time.process_time()
    parser.survives(text)
    return time.process_time() - start


def is_too_slow(parser: Parser, parts: tuple[str, str, str]) -> bool:
    """Whether more of the text takes twice as long as its length explains."""
    if seconds(parser, *parts, LENGTH) < NOTICEABLE_SECONDS:
        return False
    brief, long = (min(seconds(parser, *parts, length) for _ in range(2)) for length in (LENGTH, STRETCH * LENGTH))
    return long > 2 * STRETCH * brief


def hunt(parser: Parser) -> list[str]:
    found: dict[str, str] = {}
    short = [piece for piece in parser.pieces if 0 < len(piece) < 100]

    @settings(max_examples=REPEATS, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(parser.samples), st.lists(st.sampled_from(short), min_size=1, max_size=2), st.randoms())
    def attempt(sample: str, repeated: list[str], chance: Random) -> None:
        pieces = sample.split("|")
        for place in chance.sample(range(len(pieces) + 1), min(len(pieces), PLACES)):
            before = "".join(pieces[:place])
            for after in ("".join(pieces[place:]), "!"):
                if before not in found and is_too_slow(parser, (before, "".join(repeated), after)):
                    found[before] = f"{before[-30:]!r} + {''.join(repeated)!r} * n + {after[:30]!r}"

    attempt()
    return [*found.values()]


def main(names: list[str]) -> int:
    slow = 0
    for name in names or PARSERS:
        found = hunt(PARSERS[name])
        print(name, *([f"\n  {text}" for text in found] or ["ok"]), flush=True)
        slow += len(found)
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
