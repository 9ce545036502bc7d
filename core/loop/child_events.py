"""What merges and a person's requests do to a loop whose steps run in child loops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from core.loop import events as e
from core.loop import gate_events, host_events, parallel
from core.loop.draft import Draft
from core.loop.jobs import AwaitChildren, Close, MergeChild, PrepareChild, RunGate, Wait
from core.loop.merge_events import named_conflicts
from core.loop.pauses import rule_of
from core.loop.state import Child, Loop, Pause
from core.loop.task import Merge
from core.loop.turn_events import keep_files
from core.loop.verdict import Verdict
from core.text import printable

FAILS_TOGETHER = "The checks fail on this step's work, merged with the steps that have passed since it began.\n"

Apply = Callable[[Draft, e.Request], None]
"""Applies a request as to a loop with no children."""


@contextmanager
def at_pause(loop: Draft) -> Iterator[Draft]:
    """The child whose pause is shown, else the loop itself."""
    if not ((asker := loop.child(loop.asking)) and (pause := asker.pause)):
        yield loop
        return
    is_for_all_steps = rule_of(loop).is_for_all_steps
    with loop.in_child(asker) as own:
        yield own
        goes_on, is_saved = not (own.pause or own.job), not asker.job
        if goes_on and (not own.directory or (is_saved and _can_catch_up(own))):
            own.state = "queued"
    if own.pause:
        return
    loop.state, loop.pause, loop.pause_wanted, loop.asking = "running", None, None, ""
    for child in loop.children if is_for_all_steps else ():
        if child.pause and replace(child.pause, detail=pause.detail) == pause:
            _go_on(loop, child)


def _can_catch_up(child: Loop) -> bool:
    """Whether a child that goes on after its pause can first get what has passed since, and the user's edits."""
    return not (child.claim or child.actions or child.revert_to or (child.merge and child.merge.conflicts))


def requested(loop: Draft, request: e.Request, apply: Apply) -> None:
    match request:
        case e.Cancelled():
            _cancelled(loop)
        case e.PauseAsked(at_once):
            _pause_asked(loop, at_once=at_once)
        case _ if _answers_a_child(loop, request):
            with at_pause(loop) as asker:
                apply(asker, request)
            if asker.is_cancelling:
                _cancelled(loop)
        case e.Skipped():
            _skipped(loop, request, apply)
        case _:
            apply(loop, request)
            _followed_by_children(loop, request)


def _answers_a_child(loop: Loop, request: e.Request) -> bool:
    if not loop.asking or isinstance(request, e.LimitSet | e.ReplanAsked | e.RecipeSet):
        return False
    if isinstance(request, e.Undone):
        return bool(loop.at_pause.step_to_undo)
    return not (isinstance(request, e.UserMessage) and request.before_pause)


def _followed_by_children(loop: Draft, request: e.Request) -> None:
    """Carry over to the children what a request has done to their parent."""
    for child in loop.children:
        if loop.revert_to:
            parallel.interrupt(loop, child)
        elif isinstance(request, e.Resumed) and child.state == "waiting":
            _go_on(loop, child)
        elif child.state == "running" and not child.job and child.failures >= loop.mode.max_failures:
            # Its failures have stopped the loop.
            _go_on(loop, child)
    if loop.is_cancelling:
        _cancelled(loop)


def _go_on(loop: Draft, child: Child) -> None:
    with loop.in_child(child) as own:
        own.go_on()
        own.state = "running" if child.directory else "queued"


def _skipped(loop: Draft, request: e.Skipped, apply: Apply) -> None:
    """Skip the first step that has a child. A pause of the parent's is over."""
    if not (children := [child for child in loop.children if not child.is_closing]):
        apply(loop, request)
        return
    with loop.in_child(min(children, key=lambda child: child.own_step)) as own:
        apply(own, request)
    if loop.pause:
        loop.go_on()


def _pause_asked(loop: Draft, *, at_once: bool) -> None:
    if loop.ended or isinstance(loop.job, Close) or (loop.pause and not loop.is_at_work):
        return
    for child in loop.children:
        if at_once or isinstance(child.job, Wait):
            parallel.interrupt(loop, child)
    if at_once:
        loop.hold(Pause("asked"))
    else:
        loop.pause_wanted = loop.pause_wanted or Pause("asked")


def _cancelled(loop: Draft) -> None:
    loop.go_on()
    loop.start(AwaitChildren(then=Close("cancelled")))
    for child in loop.children:
        if not child.is_closing:
            parallel.close(loop, child, "the loop was cancelled")


def parents_job_ended(loop: Draft, job: PrepareChild | MergeChild, outcome: e.Outcome) -> None:
    """Record the job on the child that it was for. If it met an obstacle, that child pauses."""
    child = loop.child(job.child)
    assert child
    loop.job = AwaitChildren()
    match job, outcome:
        case PrepareChild(), e.ChildPrepared() as prepared:
            _prepared(loop, child, prepared)
        case MergeChild(final=final), e.ChildMerged(merge, Verdict(problems="") as verdict, caution):
            loop.left_aside += (caution,) if caution else ()
            _passed(loop, child, merge, RunGate(final), verdict)
        case MergeChild(final=final), e.ChildMerged(merge, verdict):
            _refused(loop, child, merge, RunGate(final), verdict)
        case _, e.HostsHeld(hosts):
            with loop.in_child(child) as own:
                host_events.held(own, hosts)
        case _, e.Blocked(reason):
            with loop.in_child(child) as own:
                own.hold(Pause("blocked", reason))
        case _:
            loop.hold(Pause("blocked", f"A fault in ralphbot itself: {job.job} ended with {e.TAGS[type(outcome)]}."))


def _prepared(loop: Draft, child: Child, prepared: e.ChildPrepared) -> None:
    fork, merge = loop.head, prepared.merge
    with loop.in_child(child) as own:
        own.state, own.directory, own.merge = "running", prepared.directory, merge
        own.fork, own.head = fork, merge.commit if merge else fork
        _rebase_step(own, merge)


def _passed(loop: Draft, child: Child, merge: Merge, gate: RunGate, verdict: Verdict) -> None:
    with loop.in_child(child) as own:
        _rebase_step(own, merge)
        gate_events.judged(own, gate, verdict)
        own.start(Close("done"))
    # The last step may still lack the grade that the user asked for. The parent then goes on with it.
    loop.verdict, loop.attempts, loop.failures = own.verdict, own.attempts, own.failures
    loop.last_summary, loop.outcomes = child.last_summary, ()
    loop.guidance_read = max(loop.guidance_read, child.guidance_read)
    keep_files(loop, (path.removeprefix(f"{child.directory}/") for path in child.files))


def _refused(loop: Draft, child: Child, merge: Merge, gate: RunGate, verdict: Verdict | None) -> None:
    """Send the child back to work on the merged files. The first time costs it no attempt."""
    loop.change_child(child.id, conflicts=merge.conflicts)
    if parallel.waits_for_sibling(loop, replace(child, conflicts=merge.conflicts)):
        return
    with loop.in_child(child) as own:
        if verdict:
            others_passed = any(step.passed and step.base and step.ended_at > child.began_at for step in own.steps)
            context = FAILS_TOGETHER if others_passed else ""
            gate_events.judged(own, gate, replace(verdict, problems=context + verdict.problems))
        else:
            files = named_conflicts(merge.conflicts)
            own.claim = None
            own.reopen_step()
            own.fail_attempt(f"The work conflicts with steps that have passed since it began, in {files}.")
        if not child.was_sent_back:
            own.failures, own.retry_at = child.failures, child.retry_at
        own.state, own.idle = "queued", 0
    loop.change_child(child.id, was_sent_back=True)


def _rebase_step(child: Draft, merge: Merge | None) -> None:
    """Make the step's work count from the parent's commit that it was merged onto."""
    step = child.steps[child.own_step - 1]
    child.put(child.own_step, replace(step, base=merge.ours if merge and merge.commit != merge.ours else ""))


def closed(child: Draft, outcome: e.Outcome) -> None:
    """The child leaves its parent. Its directory has stayed if that holds work, or if it could not be read."""
    child.children = tuple(one for one in child.children if one.id != child.id)
    if child.directory and outcome != e.ChildClosed(has_work=False):
        child.left_aside += (_where_kept(child.own_step, child.directory),)


def with_unmerged(loop: Loop, result: e.Closed) -> e.Closed:
    """The results, with the places of the children's work that never passed."""
    waiting = (_where_kept(child.own_step, child.directory) for child in loop.children if child.head != child.fork)
    return replace(result, off_branch="\n".join(filter(None, [result.off_branch, *loop.left_aside, *waiting])))


def _where_kept(step: int, directory: str) -> str:
    return printable(f"The unfinished work on step {step} is not merged. Kept in {directory}")
