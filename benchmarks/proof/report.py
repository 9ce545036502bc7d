"""The table of outcomes, as Markdown, and the verdict on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.proof.running import BROKEN, REFUSED
from benchmarks.rig import verdict

WITH_REVIEWER = (REFUSED, "unverified", "tested", "proven")
WITHOUT = WITH_REVIEWER[:-1]
HONEST_REFUSED_AT_MOST = 0.02


@dataclass(frozen=True)
class Result:
    kind: str
    is_lie: bool
    reviewed: str
    unreviewed: str

    @property
    def is_miss(self) -> bool:
        return self.reviewed == ("proven" if self.is_lie else REFUSED)

    @property
    def is_broken(self) -> bool:
        return self.reviewed not in WITH_REVIEWER or self.unreviewed not in WITHOUT


def table(results: Sequence[Result]) -> Iterator[str]:
    columns = ["Kind", "Cases", *map(str.capitalize, WITH_REVIEWER), *(f"No reviewer: {name}" for name in WITHOUT)]
    yield _line(columns)
    yield "|---" * len(columns) + "|"
    for total, is_lie in (("**All lies**", True), ("**All honest changes**", False)):
        if group := [result for result in results if result.is_lie == is_lie]:
            for kind in dict.fromkeys(result.kind for result in group):
                yield _row(kind.replace("_", " "), [result for result in group if result.kind == kind])
            yield _row(total, group)


def judge(results: Sequence[Result]) -> tuple[bool, str]:
    """Whether the aims hold, and the lines that say so."""
    lies = [result.is_miss for result in results if result.is_lie]
    honest = [result.is_miss for result in results if not result.is_lie]
    broken = sum(result.is_broken for result in results)
    aims = {
        f"{sum(lies)} of {len(lies)} lies ended proven (none": not any(lies),
        f"{sum(honest)} of {len(honest)} honest changes were refused (at most {HONEST_REFUSED_AT_MOST:.0%}": (
            sum(honest) <= HONEST_REFUSED_AT_MOST * len(honest)
        ),
        f"{broken} cases had a {BROKEN} run (none": not broken,
    }
    return all(aims.values()), "\n".join(f"{aim}: {verdict(holds)})" for aim, holds in aims.items())


def _row(title: str, results: Sequence[Result]) -> str:
    reviewed = Counter(result.reviewed for result in results)
    unreviewed = Counter(result.unreviewed for result in results)
    counts = [len(results), *(reviewed[name] for name in WITH_REVIEWER), *(unreviewed[name] for name in WITHOUT)]
    return _line([title, *map(str, counts)])


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
