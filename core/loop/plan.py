"""Steps, and the phases that they fall into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from core.loop.verdict import Check
from core.text import one_line

TITLE_LENGTH = 200
STEPS_IN_A_PHASE = 3
MOST_SUBSTEPS = 20

StepStatus = Literal["open", "done", "obsolete", "skipped"]


@dataclass(frozen=True)
class Substep:
    title: str
    done: bool = False


@dataclass(frozen=True)
class Step:
    title: str
    phase: str = ""
    criteria: tuple[str, ...] = ()
    description: str = ""
    story: str = ""
    """Its id in the prd.json that it came from."""
    status: StepStatus = "open"
    substeps: tuple[Substep, ...] = ()
    own_work_done: bool = False
    summary: str = ""
    notes: str = ""
    evidence: tuple[str, ...] = ()
    sight: str = ""
    """For a step with a page: "confirmed", or why it was not."""
    base: str = ""
    """The commit from before its first change; empty while it has made none."""
    added_checks: tuple[Check, ...] = ()
    """Those that came with its changes, and go if the user takes them back."""
    ended_at: float = 0

    @property
    def passed(self) -> bool:
        return self.status in ("done", "obsolete")

    @property
    def substep(self) -> Substep | None:
        return next((substep for substep in self.substeps if not substep.done), None)

    def with_substeps(self, titles: Sequence[str]) -> "Step":
        known = {"", *(substep.title for substep in self.substeps)}
        wanted = dict.fromkeys(one_line(title, TITLE_LENGTH) for title in titles)
        added = [Substep(title) for title in wanted if title not in known]
        return replace(self, substeps=(*self.substeps, *added)[:MOST_SUBSTEPS])

    def with_current_part_done(self, summary: str) -> "Step":
        if (current := self.substep) is None:
            return replace(self, own_work_done=True, summary=summary)
        return replace(self, substeps=tuple(replace(s, done=True) if s is current else s for s in self.substeps))

    def undone(self) -> "Step":
        substeps = tuple(Substep(substep.title) for substep in self.substeps)
        return Step(self.title, self.phase, self.criteria, self.description, self.story, substeps=substeps)


@dataclass(frozen=True)
class Phase:
    number: int
    name: str
    steps: tuple[Step, ...]

    @property
    def ended(self) -> bool:
        return all(step.status != "open" for step in self.steps)


def phases(steps: Sequence[Step]) -> list[Phase]:
    runs = groupby(steps, key=lambda step: step.phase)
    return [Phase(number, name, tuple(run)) for number, (name, run) in enumerate(runs, 1)]


def in_phases(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Steps with no phase are dealt into even groups, each named after its first step."""
    placed: list[Step] = []
    for run in phases(steps):
        if run.name:
            placed += run.steps
            continue
        size = len(run.steps)
        groups = -(-size // STEPS_IN_A_PHASE)
        for index in range(groups):
            group = run.steps[index * size // groups : (index + 1) * size // groups]
            placed += [replace(step, phase=group[0].title) for step in group]
    return tuple(placed)
