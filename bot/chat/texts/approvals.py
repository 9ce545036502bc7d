"""What a loop says when it needs a yes."""

from bot.chat.texts.spans import Part, bold, code, joined, lines, quoted
from core.loop.state import Approval, Loop
from core.text import count


def to_approve(loop: Loop, approval: Approval) -> Part:
    return _limits(loop) if approval == "start" else _plan(loop)


def _limits(loop: Loop) -> Part:
    most = f"At most {count(loop.limits.iterations, 'iteration')}" if loop.limits.iterations else "No iteration limit"
    return lines(
        ["🛡 ", bold("Guarded run"), ": ", quoted(loop.title)],
        f"{most}, and I stop after {count(loop.mode.max_failures, 'failure')} in a row. "
        "Nothing destructive, no deploys. /cancel works at any time.",
        "" if loop.agent_asks_permission else "I cannot intercept this agent's commands: only the sandbox holds it.",
    )


def _plan(loop: Loop) -> Part:
    steps = [quoted(f"{number}. {step.text}") for number, step in enumerate(loop.steps, 1) if step.status == "open"]
    checks = ["Checks: ", joined(", ", map(code, loop.proposed_checks))] if loop.proposed_checks else ""
    return lines(["📋 ", bold("The plan"), " for ", quoted(loop.title)], *steps, checks)
