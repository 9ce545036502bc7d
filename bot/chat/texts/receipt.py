"""The evidence that a loop is done."""

from bot.chat.texts.progress import figures
from core.checks.commands import runs_tests
from core.loop.state import Loop
from core.loop.verdict import CheckResult, Tally, Verdict
from core.text import count, first_few, head, one_line

LISTED = 20
MARKS = {"passed": "✓", "proved nothing": "?"}
REVIEWS = {"approved": "The reviewer approved.", "overruled": "You accepted it over the reviewer's findings."}


def evidence(loop: Loop) -> str:
    """What the checks showed, in a line or two, with any cautions."""
    verdict = loop.verdict or Verdict()
    cautions = list(verdict.cautions)
    cautions += [
        f"{label}: {first_few(names, 3)}."
        for label, names in (
            ("Flaky", loop.flaky),
            ("Tests dropped by you", loop.excused),
            ("Edited tests", verdict.edited),
        )
        if names
    ]
    cautions += [
        f"Step {number} is not visually verified: {step.page_doubt}."
        for number, step in enumerate(loop.steps, 1)
        if step.page_doubt
    ][:3]
    return "\n".join([f"{_checks(verdict)} {REVIEWS.get(loop.review.outcome, '')}".strip(), *cautions])


def _checks(verdict: Verdict) -> str:
    passed = sum(ran.outcome == "passed" for ran in verdict.ran)
    if not passed:
        return f"{'Nothing was proved' if verdict.ran else 'No check ran'}, so this is unverified."
    if verdict.tests and verdict.tests.passed:
        added = f", {verdict.added_tests:,} added" if verdict.added_tests else ""
        return f"{count(passed, 'check')} passed. Tests: {_against(verdict.tests, verdict.tests_before)}{added}."
    if any(runs_tests(command) for command in verdict.left_out) or passed < len(verdict.ran):
        return f"No test passed, so the code is unverified. {count(passed, 'other check')} found nothing new."
    return f"{count(passed, 'check')} passed{', with warnings' if verdict.warnings else ''}."


def details(loop: Loop) -> str:
    verdict = loop.verdict or Verdict()
    lines = [_line(ran) for ran in verdict.ran]
    lines += [f"Warning: {warning}" for warning in verdict.warnings]
    lines += [f"Action: {line}" for line in loop.acted]
    lines += [f"Dropped by you: {one_line(command, 200)}" for command in loop.dropped]
    if verdict.edited[3:]:
        lines.append(f"Edited tests and runner settings: {first_few(verdict.edited, LISTED)}")
    if loop.cleanup == "undone":
        lines.append("The cleanup broke a check or broke off, and was undone.")
    lines += [f"{step.story or step.title}: {proof}" for step in loop.steps for proof in step.evidence][:LISTED]
    return "\n".join(lines)


def account(loop: Loop) -> str:
    """The whole receipt, for a pull request."""
    steps = [f"[{'x' if step.passed else ' '}] {step.title}" for step in loop.steps[:100]]
    proof = evidence(loop) if loop.state == "done" else f"The loop is {loop.state}: this work is unverified."
    parts = [head(loop.goal, 4000), "\n".join(steps), proof, details(loop), figures(loop)]
    return "\n\n".join(filter(None, parts))


def _line(ran: CheckResult) -> str:
    mark = MARKS.get(ran.outcome, "✗")
    line = f"{mark} {one_line(ran.check.command, 200)}"
    is_empty = ran.tally == Tally() and ran.baseline in (None, Tally())
    return f"{line}: {_against(ran.tally, ran.baseline)}" if ran.tally and not is_empty else line


def _against(now: Tally, before: Tally | None) -> str:
    return f"{_counts(now)} (before: {_counts(before)})" if before else _counts(now)


def _counts(tally: Tally) -> str:
    numbers = ((tally.passed, "passing"), (tally.failed, "failing"), (tally.skipped, "skipped"))
    return ", ".join(f"{number:,} {label}" for number, label in numbers if number) or "none failing"
