"""What a loop and its children do next while steps run in parallel. Like `next_job`, it reads only the state.

    queued ──▶ running ──▶ done ──▶ closed
       ▲                    │
       └──── sent back ─────┘

A child loop takes the turns of one step, and runs no checks. The parent's jobs give a child its files, and merge and
judge the work of one child at a time. A step that nothing can run beside needs no child, and the parent takes it.
"""

from dataclasses import replace

from core.loop import action_events
from core.loop.draft import Draft
from core.loop.jobs import (
    AwaitChildren,
    CheckPage,
    Close,
    MergeChild,
    PrepareChild,
    Revert,
    RunAction,
    RunTurn,
    SaveForPause,
    Wait,
)
from core.loop.next_job import next_job
from core.loop.plan import Step
from core.loop.state import Child, Loop, Pause, child_id

Limit = Close | Pause
"""What the whole loop does once its children stand still, because its iterations, money or time have run out."""


def ready_steps(loop: Loop) -> list[int]:
    """The numbers of the open steps that wait for no other."""
    waiting = {number: step for number, step in enumerate(loop.steps, 1) if step.status == "open"}
    stories = {step.story for step in waiting.values()}
    first = min(waiting, default=0)

    def waits(number: int, step: Step) -> bool:
        if _has_stories_file(loop) and not step.by_agent:
            return any(story in stories for story in step.depends_on)
        return number != first if step.needs is None else any(needed in waiting for needed in step.needs)

    return [number for number, step in waiting.items() if not waits(number, step)]


def is_in_sequence(loop: Loop) -> bool:
    """Whether nothing says which steps are independent, so that they run one after another."""
    return not _has_stories_file(loop) and all(step.needs is None for step in loop.steps)


def _has_stories_file(loop: Loop) -> bool:
    return bool(loop.source) and not loop.source_is_markdown


def can_begin(loop: Loop) -> bool:
    """Whether several steps could run at once, and the loop's own directory holds no work that has yet to pass."""
    if loop.limits.parallel < 2 or loop.place or len(ready := ready_steps(loop)) < 2:
        return False
    has_conflicts = loop.merge and loop.merge.conflicts and not any(step.passed and step.base for step in loop.steps)
    return not (has_conflicts or loop.outcomes or any(loop.steps[number - 1].base for number in ready))


def advance(loop: Draft) -> None:
    """Start every job that is due, and show a child's pause if no other is shown."""
    if loop.ended or isinstance(loop.job, Close):
        return
    for child in _active(loop):
        _reconsider(loop, child)
    if loop.asking and not ((asker := loop.child(loop.asking)) and asker.pause):
        loop.state, loop.pause, loop.asking = "running", None, ""
    limit = _start_children(loop)
    asker = next((child for child in loop.children if child.pause), None)
    if asker and asker.pause and not (loop.pause or loop.pause_wanted):
        loop.show(asker.pause, asker.id)
    if loop.job is None or isinstance(loop.job, AwaitChildren):
        _start_parent(loop, limit)


def finish(loop: Draft, job: AwaitChildren) -> None:
    """Go on alone, now that the last child is gone."""
    loop.job = None
    if job.then or loop.pause:
        loop.start(job.then or SaveForPause())


def hold_to_budget(loop: Draft, *, spared: str) -> None:
    """End the children's turns once the budget is spent. The `spared` one may just have paid for its answer."""
    for child in loop.children if loop.left.usd <= 0 else ():
        if child.id != spared and isinstance(child.job, RunTurn | CheckPage):
            interrupt(loop, child)


def interrupt(loop: Draft, child: Child) -> None:
    """End the child's turn, action or wait, and keep its work. It runs that job again when it goes on."""
    if isinstance(child.job, RunTurn | CheckPage | RunAction | Wait):
        with loop.in_child(child) as own:
            if isinstance(child.job, RunAction):
                action_events.interrupted(own)
            own.state = "running"
            own.start(SaveForPause())


def close(loop: Draft, child: Child, why: str) -> None:
    """Close a child whose work will not be merged. The checks that came with that work go too."""
    if isinstance(loop.job, MergeChild | PrepareChild) and loop.job.child == child.id:
        loop.start(AwaitChildren())
    step = loop.steps[child.own_step - 1]
    loop.checks = tuple(check for check in loop.checks if check not in step.added_checks)
    without_work = replace(step.undone(), status=step.status, ended_at=step.ended_at, held_back=step.held_back)
    loop.put(child.own_step, without_work)
    with loop.in_child(child) as own:
        action_events.abandon(own, why)
        own.state, own.pause = "running", None
        own.start(Close("cancelled"))


def waits_for_sibling(loop: Loop, child: Child) -> bool:
    """Whether another child is resolving conflicts in the same files. Both at once would only conflict again."""
    others = (one for one in _able(loop) if one.id != child.id and one.was_sent_back)
    ahead = (one for one in others if one.state != "done" or not child.was_sent_back)
    return any(not set(child.conflicts).isdisjoint(one.conflicts) for one in ahead)


def _active(loop: Loop) -> list[Child]:
    return [child for child in loop.children if not child.is_closing]


def _able(loop: Loop) -> list[Child]:
    """The children that may go on. After an /undo, a child's step may depend on one that is open again."""
    ready = ready_steps(loop)
    return [child for child in _active(loop) if child.own_step in ready and not child.pause]


def _reconsider(loop: Draft, child: Child) -> None:
    """Close a child whose step is gone, and give a finished one a turn for guidance that it has not read."""
    if loop.replan_is_due:
        close(loop, child, "the user asked for a new plan")
    elif loop.steps[child.own_step - 1].status != "open":
        close(loop, child, "the user skipped the step")
    elif child.state == "done" and loop.left.iterations > 0 and getattr(loop.job, "child", "") != child.id:
        with loop.in_child(child) as own:
            if own.owes_a_turn:
                own.state, own.claim = "running", None
                own.reopen_step()


def _start_children(loop: Draft) -> Limit | None:
    """Start the idle children's jobs, and add children where there is room. Returns the limit that prevents it."""
    if loop.pause and not loop.asking:
        return None
    idle = [child for child in _able(loop) if child.state == "running" and not child.job]
    limits = (_as_limit(next_job(loop.as_child(child))) for child in idle)
    limit = next(filter(None, limits), None)
    for child in idle:
        turns = sum(isinstance(one.job, RunTurn) for one in loop.children)
        has_room = turns < min(loop.limits.parallel, loop.left.iterations)
        with loop.in_child(child) as own:
            job = next_job(own)
            takes_a_turn = isinstance(job, RunTurn | Wait)
            if _as_limit(job) or (takes_a_turn and (limit or loop.pause_wanted or not has_room)):
                continue
            if isinstance(job, Pause):
                own.hold(job)
            else:
                own.start(job)
    if not (limit or loop.pause_wanted or loop.replan_is_due or loop.is_cancelling):
        _add_children(loop)
    return limit


def _as_limit(job: object) -> Limit | None:
    return job if isinstance(job, Close) or (isinstance(job, Pause) and job.reason in ("budget", "time")) else None


def _add_children(loop: Draft) -> None:
    if not (_active(loop) or can_begin(loop)):
        return
    taken = {child.own_step for child in _active(loop)}
    free = [number for number in ready_steps(loop) if number not in taken]
    for number in free[: max(loop.limits.parallel - len(_able(loop)), 0)]:
        loop.child_count += 1
        loop.children += (Child(child_id(loop.id, loop.child_count), number, loop.guidance_read, began_at=loop.now),)


def _start_parent(loop: Draft, limit: Limit | None) -> None:
    if loop.is_cancelling:
        return
    if job := _next_for_parent(loop):
        loop.start(job)
    elif any(child.job for child in loop.children):
        if not loop.job:
            loop.start(AwaitChildren())
    elif loop.pause:
        if loop.job:
            loop.start(SaveForPause())
    elif isinstance(ending := loop.pause_wanted or limit, Close):
        loop.attempts = max(loop.children, key=lambda child: child.failures).attempts
        loop.start(ending)
    else:
        loop.hold(ending or Pause("blocked", "A fault in ralphbot itself: none of the steps can go on."))


def _next_for_parent(loop: Loop) -> Revert | PrepareChild | MergeChild | None:
    if loop.pause and not loop.asking:
        return None
    if loop.revert_to:
        return Revert(loop.revert_to)
    if loop.pause_wanted and loop.pause_wanted.reason == "undone":
        return None
    able = [child for child in _able(loop) if not child.job]
    if queued := next((child for child in able if child.state == "queued"), None):
        return PrepareChild(queued.id)
    done = [child for child in able if child.state == "done" and not waits_for_sibling(loop, child)]
    # One that was sent back goes first, before anything else can pass and conflict with it again.
    first = min(done, key=lambda child: not child.was_sent_back, default=None)
    return MergeChild(first.id, final=loop.open_steps <= 1) if first else None
