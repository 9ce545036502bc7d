"""What the reviewer and its checks do to a loop."""

from collections.abc import Sequence
from dataclasses import replace

from core.loop import events as e
from core.loop.draft import SUMMARY_LENGTH, Draft
from core.loop.gate_events import fell_short, shortfall, undo_cleanup
from core.loop.results import ReviewResult
from core.loop.review import Opinion, Review
from core.loop.verdict import Proof
from core.text import head

MAX_FINDINGS = 20
MAX_CHECKS, MAX_FILES = 12, 24
MAX_RETURNS = 2
NO_EVIDENCE = (
    "The user wants this work proven, and none of your checks fails without the change. "
    "Write one that does, or refuse the work."
)


def reviewed(loop: Draft, result: e.Reviewed | ReviewResult) -> None:
    said = result if isinstance(result, e.Reviewed) else e.Reviewed(result.approved, tuple(result.findings))
    loop.start_afresh()
    review = loop.review
    checks = dict.fromkeys([*(one for one in review.checks if one not in said.withdrawn), *filter(None, said.checks)])
    findings = tuple(head(finding, SUMMARY_LENGTH) for finding in said.findings[:MAX_FINDINGS] if finding)
    loop.review = replace(
        review,
        checks=tuple(checks)[-MAX_CHECKS:],
        files=said.files[-MAX_FILES:],
        opinion=Opinion(said.approved, findings),
        proof=Proof(),
        returned=(),
        dropped=(),
    )
    if said.unusable_files and _send_back(loop, said.unusable_files):
        return
    if not checks:
        checked(loop, e.HiddenChecksRan())


def left_out(loop: Draft) -> None:
    """Go on without the default reviewer, which the agent turns out not to know."""
    loop.mode = replace(loop.mode, critic="none", critic_is_default=False)
    loop.review = Review()
    # The gate left the grade to the review, and judges it if it runs again.
    loop.proven = not shortfall(loop)


def checked(loop: Draft, ran: e.HiddenChecksRan) -> None:
    if loop.cleanup == "on trial":
        _cleanup_checked(loop, ran)
        return
    review = loop.review
    broken = [one for one in ran.failed if one.fault == "check"]
    doubtful = [one for one in ran.failed if one.fault == "either" and one.command not in review.confirmed]
    loop.review = replace(
        review,
        checks=tuple(command for command in review.checks if all(command != one.command for one in broken)),
        confirmed=(*review.confirmed, *(one.command for one in doubtful))[-MAX_CHECKS:],
        proof=ran.proof,
    )
    returned = [
        *(f"It seems broken. Mend it, or refuse the work if that is the cause: {one.problem}" for one in broken),
        *(f"It counts against the work unless you mend or withdraw it: {one.problem}" for one in doubtful),
    ]
    if not (returned and _send_back(loop, returned)):
        loop.review = replace(loop.review, dropped=(*review.dropped, *(one.command for one in broken)))
        _conclude(loop, [f"The reviewer's check {one.problem}" for one in ran.failed if one not in broken])


def _conclude(loop: Draft, failures: Sequence[str]) -> None:
    review = loop.review
    opinion = review.opinion or Opinion(approved=False)
    if not opinion.approved or failures:
        _refuse(loop, [*(() if opinion.approved else opinion.findings), *failures])
        return
    loop.review = replace(review, outcome="approved", remarks=opinion.findings, opinion=None)
    if not (lacking := shortfall(loop)):
        loop.review = replace(loop.review, refusals=0)
    elif not (loop.mode.proof == "proven" and _send_back(loop, [NO_EVIDENCE])):
        loop.review = replace(loop.review, refusals=review.refusals + 1)
        fell_short(loop, lacking)
        # Each round has passed its gate, which cleared the failures before it.
        loop.failures = loop.review.refusals


def _refuse(loop: Draft, findings: Sequence[str]) -> None:
    review = loop.review
    findings = tuple(findings or ["Refused, with no reason given."])
    loop.review = replace(
        review,
        outcome="due",
        opinion=None,
        findings=findings,
        earlier_findings=_with_earlier(review, findings),
        refusals=review.refusals + 1,
    )


def _send_back(loop: Draft, problems: Sequence[str]) -> bool:
    """Gives the reviewer another turn for its own checks, unless it has had enough of those."""
    review = loop.review
    if review.returns >= MAX_RETURNS:
        return False
    said = review.opinion.findings if review.opinion and not review.opinion.approved else ()
    loop.review = replace(
        review,
        outcome="due",
        opinion=None,
        returned=tuple(problems),
        returns=review.returns + 1,
        earlier_findings=_with_earlier(review, said),
    )
    return True


def _with_earlier(review: Review, findings: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*review.earlier_findings, *findings)))[-MAX_FINDINGS:]


def _cleanup_checked(loop: Draft, ran: e.HiddenChecksRan) -> None:
    loop.review = replace(loop.review, opinion=None, proof=ran.proof)
    if ran.failed or shortfall(loop):
        undo_cleanup(loop)
    else:
        loop.cleanup = "kept"
