"""Steps, and the phases that they fall into."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil
from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, Field

from core.loop.verdict import Check
from core.text import one_line

TITLE_LENGTH = 200
# Earlier snapshots hold it as `sight`, with the word "confirmed" where there was no doubt.
_PageDoubt = Annotated[
    str,
    Field(validation_alias=AliasChoices("page_doubt", "sight")),
    AfterValidator(lambda doubt: "" if doubt == "confirmed" else doubt),
]
STEPS_IN_A_PHASE = 3
MAX_SUBSTEPS = 20

StepStatus = Literal["open", "done", "obsolete", "skipped"]


def shortened(wording: str) -> tuple[str, str]:
    """A title for display, and the whole wording if the title lost words or line breaks of it."""
    title, whole = one_line(wording, TITLE_LENGTH), wording.strip()
    is_whole = title.split() == whole.split() and "\n" not in whole
    return title, "" if is_whole else whole


@dataclass(frozen=True)
class Substep:
    """A part of a step that gets a work turn of its own."""

    title: str
    done: bool = False
    description: str = ""
    """Its whole wording, where the title does not hold it."""
    by_agent: bool = False

    @classmethod
    def worded(cls, wording: str, *, done: bool = False, by_agent: bool = False) -> "Substep":
        title, whole = shortened(wording)
        return cls(title, done, whole, by_agent)

    @property
    def text(self) -> str:
        return self.description or self.title


@dataclass(frozen=True)
class Step:
    """One step of a plan, or one story of a PRD, with its progress."""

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
    page_doubt: _PageDoubt = ""
    """Why nobody could confirm how the step's page looks."""
    base: str = ""
    """The commit from before its first change; empty while it has made none."""
    added_checks: tuple[Check, ...] = ()
    """The checks that came with its changes. They go if the user undoes the step."""
    ended_at: float = 0
    by_agent: bool = False
    """A plan turn wrote it. Any other came with the user's task file."""
    depends_on: tuple[str, ...] = ()
    """The ids of the stories that must pass first."""
    held_back: bool = False
    """It is skipped only because it depends on a story that is."""
    lines: tuple[int, ...] = ()
    """The lines of its Markdown file, from 0, that are ticked when it passes."""
    needs: tuple[int, ...] | None = None
    """The numbers of the steps that it builds on, if the planner said. Otherwise it follows all earlier steps."""

    @property
    def text(self) -> str:
        """The title and the description. A title that was cut from the description is not repeated."""
        if one_line(self.description, TITLE_LENGTH) == self.title:
            return self.description
        return f"{self.title}\n{self.description}".strip()

    def title_at(self, number: int) -> str:
        """The title to show after that number, which a task file's title may begin with already."""
        return re.sub(rf"(?i)^(?:step |task )?0*{number}(?:[.):]| [-–—])\s+", "", self.title)

    @property
    def passed(self) -> bool:
        return self.status in ("done", "obsolete")

    @property
    def is_settled(self) -> bool:
        """Whether it passed or the user skipped it. A new plan replaces every other step."""
        return self.status != "open" and not self.held_back

    @property
    def substep(self) -> Substep | None:
        return next((substep for substep in self.substeps if not substep.done), None)

    def with_substeps(self, titles: Sequence[str]) -> "Step":
        known = {"", *(substep.text for substep in self.substeps)}
        wanted = dict.fromkeys(Substep.worded(title, by_agent=True) for title in titles)
        added = [substep for substep in wanted if substep.text not in known]
        return replace(self, substeps=(*self.substeps, *added[: max(MAX_SUBSTEPS - len(self.substeps), 0)]))

    def with_current_part_done(self, summary: str) -> "Step":
        if (current := self.substep) is None:
            return replace(self, own_work_done=True, summary=summary)
        return replace(self, substeps=tuple(replace(s, done=True) if s is current else s for s in self.substeps))

    def undone(self) -> "Step":
        fresh = Step(self.title, self.phase, self.criteria, self.description, self.story, by_agent=self.by_agent)
        substeps = tuple(replace(substep, done=False) for substep in self.substeps)
        return replace(fresh, substeps=substeps, depends_on=self.depends_on, lines=self.lines, needs=self.needs)


def iterations_needed(steps: Sequence[Step]) -> int:
    """The fewest work turns that can finish the open steps."""
    open_steps = [step for step in steps if step.status == "open"]
    return sum(not step.own_work_done for step in open_steps) + sum(
        not substep.done for step in open_steps for substep in step.substeps
    )


def holding_back(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Skip each open step that depends on a skipped one, and reopen each that no longer does.

    One pass is enough, since steps are in working order.
    """
    skipped: set[str] = set()
    settled = []
    for step in steps:
        must_wait = not skipped.isdisjoint(step.depends_on)
        if must_wait and step.status == "open":
            settled.append(replace(step, status="skipped", held_back=True))
        elif step.held_back and not must_wait:
            settled.append(replace(step, status="open", held_back=False))
        else:
            settled.append(step)
        if settled[-1].status == "skipped":
            skipped.add(step.story)
    return tuple(settled)


@dataclass(frozen=True)
class Phase:
    """A run of steps that share a phase name."""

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
    """Give every step a phase. Those without one form even groups, each named after its first step."""
    placed: list[Step] = []
    for run in phases(steps):
        if run.name:
            placed += run.steps
            continue
        size = len(run.steps)
        groups = ceil(size / STEPS_IN_A_PHASE)
        for index in range(groups):
            group = run.steps[index * size // groups : (index + 1) * size // groups]
            placed += [replace(step, phase=group[0].title) for step in group]
    return tuple(placed)
