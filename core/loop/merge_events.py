"""What the merge of another branch does to a loop."""

from collections.abc import Sequence
from dataclasses import replace

from core.loop import events as e
from core.loop.draft import Draft
from core.loop.modes import SPRINT
from core.loop.plan import Step
from core.loop.state import Loop
from core.text import first_few, printable

CONFLICTS_NAMED = 20


def named_conflicts(paths: Sequence[str]) -> str:
    return printable(first_few(paths, CONFLICTS_NAMED))


def only_merging(loop: Loop, branch: str) -> Loop:
    """A new loop, changed so that its whole task is to merge that branch of origin. It takes a turn only if it must."""
    title = f"Merge {branch}"
    return replace(
        loop,
        mode=replace(SPRINT, critic=loop.mode.critic, critic_is_default=loop.mode.critic_is_default),
        title=title,
        goal=f"Bring this branch up to date with {branch}. Keep what both sides meant, and change nothing else.",
        steps=(Step(title),),
        merge_from=branch,
        only_merges=True,
    )


def merged(loop: Draft, result: e.Merged) -> None:
    loop.merge = result.merge
    if result.baseline:
        loop.tests, loop.red_at_baseline = result.baseline.tests, result.baseline.red
    if loop.only_merges and loop.step and not (result.merge.conflicts or loop.goal_changes):
        # No agent wrote anything, so there is nothing to review.
        loop.mode = replace(loop.mode, critic="none", critic_is_default=False)
        loop.claim = "done"
