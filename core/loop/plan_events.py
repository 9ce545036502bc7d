"""What a plan does to a loop: the first one, and a new one after the user has changed their mind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from core.loop import action_events, notices
from core.loop import events as e
from core.loop.draft import NAME_LENGTH, Draft
from core.loop.gate_events import add_goal_checks
from core.loop.jobs import Close, Prepare, RunTurn, TakeBaseline
from core.loop.plan import Step, in_phases, shortened
from core.loop.results import PlannedStep, PlanResult
from core.loop.review import Review
from core.loop.state import Guidance, Loop
from core.text import one_line


def replan_asked(loop: Draft, change: e.ReplanAsked) -> None:
    """Void all that judged the old goal. The open steps stay until the plan turn has seen and replaced them."""
    if not loop.mode.plans:
        return
    loop.guidance += (Guidance(change.text, change.files, quotation=change.quotation, changes_goal=True),)
    loop.replan_is_due = bool(loop.steps)
    loop.approvals = tuple(approval for approval in loop.approvals if approval != "plan")
    action_events.abandon(loop, "the user asked for a new plan")
    _take_back_agents_checks(loop)
    if loop.job == RunTurn("cleanup") or (loop.before_cleanup and loop.cleanup in ("due", "on trial")):
        loop.revert_to = loop.before_cleanup or loop.head
    if loop.state == "stopped" or (isinstance(loop.job, Close) and loop.job.ending == "stopped"):
        loop.renew_iterations()
    loop.review, loop.cleanup, loop.before_cleanup = Review(), "due", ""
    loop.pause_wanted, loop.report = None, ""
    loop.start_afresh()
    loop.invalidate_proof()
    is_getting_ready = loop.job in (Prepare(), TakeBaseline(), RunTurn("setup"))
    if loop.state not in ("queued", "waiting") and not is_getting_ready:
        loop.go_on()


def planned(loop: Draft, plan: PlanResult) -> None:
    loop.title = one_line(plan.title, NAME_LENGTH) or loop.title
    from_file = [step for step in loop.steps if loop.source and not (step.by_agent or step.is_settled)]
    steps = [step for step in loop.steps if step.is_settled]
    story_ids = _free_story_ids(loop)
    for step in [_step(planned, place, len(steps)) for place, planned in enumerate(plan.steps, 1)]:
        if same := next((one for one in from_file if one.title == step.title), None):
            from_file.remove(same)
            steps.append(_carried_over(same, steps))
        else:
            steps.append(replace(step, story=next(story_ids) if loop.mode.stories else ""))
    loop.steps = tuple(steps)
    loop.unplanned += tuple(step.title for step in from_file)
    loop.proposed_checks = tuple(plan.checks)
    loop.replan_is_due = False
    loop.start_afresh()
    plan_is_ready(loop)


def plan_is_ready(loop: Draft) -> None:
    loop.steps = in_phases(loop.steps)
    if not loop.plan_only and not (loop.mode.supervised and loop.steps):
        begin_work(loop)


def begin_work(loop: Draft) -> None:
    add_goal_checks(loop, loop.proposed_checks)
    loop.proposed_checks = ()
    if not (loop.announced and loop.goal_changes):
        loop.tell(notices.Started())
    elif not loop.mode.supervised:  # There the user has just read the new plan.
        loop.tell(notices.Replanned())
    loop.announced = True


def _take_back_agents_checks(loop: Draft) -> None:
    """Make them a proposal again, which the next plan replaces."""
    own = [check for check in loop.checks if check in loop.agents_checks]
    loop.checks = tuple(check for check in loop.checks if check not in own)
    loop.proposed_checks += tuple(check.command for check in own)
    loop.dropped = tuple(command for command in loop.dropped if all(command != check.replaces for check in own))
    loop.agents_checks = ()


def _step(planned: PlannedStep, place: int, settled: int) -> Step:
    """The step at that place of the planner's list, which follows the `settled` steps."""
    title, whole = shortened(planned.title)
    needs = planned.needs
    looks_back = needs is not None and all(0 < needed < place for needed in needs)
    return Step(
        title,
        phase=one_line(planned.phase, NAME_LENGTH),
        criteria=tuple(filter(None, planned.criteria)),
        description=f"{whole}\n{planned.description}".strip(),
        by_agent=True,
        needs=tuple(settled + needed for needed in needs or ()) if looks_back else None,
    )


def _carried_over(step: Step, earlier: Sequence[Step]) -> Step:
    """A task file's step in a new plan. It keeps the user's wording, since its passing ticks it in their file."""
    stories = {one.story for one in earlier if one.status != "skipped"}
    depends_on = tuple(story for story in step.depends_on if story in stories)
    return replace(step.undone(), substeps=step.substeps, depends_on=depends_on)


def _free_story_ids(loop: Loop) -> Iterator[str]:
    taken = {step.story for step in loop.steps if step.is_settled or not step.by_agent}
    ids = (f"US-{number:03}" for number in count(1))
    return (story for story in ids if story not in taken and story not in loop.source)
