"""A loop's last message."""

from collections.abc import Sequence

from bot.chat.texts import progress, receipt
from bot.chat.texts.pauses import exact
from bot.chat.texts.spans import Part, bold, code, fold, joined, lines, message, quoted, sentence
from core.loop.events import Closed
from core.loop.plan import Step
from core.loop.state import Loop
from core.messages import Button, Message
from core.text import head, one_line

NAMED = 8
SUMMARY_LENGTH = 1500


def ended(loop: Loop, closed: Closed) -> Message:
    body = {"done": _done, "stopped": _stopped, "cancelled": _cancelled}[loop.state](loop, closed)
    buttons = [Button("Diff", "/diff", loop.id), Button("Open a pull request", "/pr", loop.id)]
    buttons = buttons if loop.project and closed.changed else []
    return message(lines(*body, *_cautions(closed)), role="ending", buttons=buttons, files=closed.files, loop=loop.id)


def not_sent(files: Sequence[str]) -> Part:
    return ["Not sent: ", _first_few([quoted(head(file, 300)) for file in files], ", ")] if files else ""


def _cautions(closed: Closed) -> list[Part]:
    leaked = ["⚠️ This loop's commits hold the value of ", _names(closed.leaked), ". /diff marks it in the files."]
    return [not_sent(closed.unsent), leaked if closed.leaked else ""]


def _done(loop: Loop, closed: Closed) -> list[Part]:
    if loop.plan_only:
        return ["📋 Dry run: this is the plan, and none of it was done.", progress.plan(loop).spans]
    return [
        ["🎉 ", bold("Task complete"), ": ", quoted(loop.title)],
        sentence(head(loop.last_summary, SUMMARY_LENGTH)) if loop.last_summary else "",
        _titles("Skipped: ", [step for step in loop.steps if step.status == "skipped"]),
        quoted(receipt.evidence(loop)),
        ["Files: ", _names(closed.changed) or "none changed"],
        [_branch(loop), progress.figures(loop)],
        fold(details) if (details := receipt.details(loop)) else "",
    ]


def _stopped(loop: Loop, closed: Closed) -> list[Part]:
    return [
        ["🛑 ", bold("Ralph Loop stopped"), ": ", sentence(loop.stop_reason)],
        lines("Last error:", exact(loop.attempts[-1].error)) if loop.attempts else "",
        _tried(loop) if loop.mode.plans else _unfinished(loop, closed),
        "No turn has acted on your last message." if loop.unread else "",
        _titles("Done: ", [step for step in loop.steps if step.passed]),
        _titles("Not done: ", [step for step in loop.steps if not step.passed]),
        [_branch(loop), f"{progress.figures(loop)}. /resume goes on with a new allowance."],
    ]


def _tried(loop: Loop) -> Part:
    if not loop.attempts[1:] and not any(attempt.strategy for attempt in loop.attempts):
        return ""
    tried = [
        f"{number}. {one_line(attempt.strategy, 200) or 'No approach named'}: {one_line(attempt.error, 200)}"
        for number, attempt in enumerate(loop.attempts, 1)
    ]
    return lines("Tried:", fold("\n".join(tried)))


def _unfinished(loop: Loop, closed: Closed) -> Part:
    proof = receipt.evidence(loop) if loop.proven else "The work is unverified."
    return lines(
        ["The promise ", code(loop.promise), " was not kept."] if loop.promise else quoted(proof),
        ["Files: ", _names(closed.changed) or "none changed"],
    )


def _cancelled(loop: Loop, closed: Closed) -> list[Part]:
    finished = sum(step.passed for step in loop.steps)
    steps = f"{finished} of {len(loop.steps)} steps done. " if loop.steps else ""
    return [
        ["⏹ ", bold("Ralph Loop cancelled"), ": ", quoted(loop.title)],
        [steps, ["Kept: ", _names(closed.changed)] if closed.changed else "No file had been changed."],
        [_branch(loop), progress.figures(loop)] if closed.changed else "",
    ]


def _branch(loop: Loop) -> Part:
    return [code(loop.branch), " · "] if loop.project and loop.directory else ""


def _names(paths: Sequence[str]) -> list[Part]:
    return _first_few([code(head(path, 100)) for path in paths], ", ")


def _titles(label: str, steps: Sequence[Step]) -> Part:
    return [label, _first_few([quoted(step.title) for step in steps], "; ")] if steps else ""


def _first_few(parts: Sequence[Part], separator: str) -> list[Part]:
    more = [f" and {len(parts) - NAMED:,} more"] if len(parts) > NAMED else []
    return [*joined(separator, parts[:NAMED]), *more]
