"""Renders memory/ralph-loop.md: a loop's plan and progress."""

from datetime import UTC, datetime

from core.loop.plan import Step, phases
from core.loop.state import Loop
from core.text import one_line

PATH = "memory/ralph-loop.md"
LOG_LINE = 300


def render(loop: Loop) -> str:
    sections = {
        "Goal": [loop.goal],
        "Plan": [line for number, step in enumerate(loop.steps, 1) for line in _plan_lines(number, step)],
        "Current Work": [_current_work(loop)],
        "Progress Log": _progress_log(loop),
        "Stalled / Blockers": _blockers(loop),
    }
    lines = [f"# Ralph Loop — {loop.title}", f"Started: {_time(loop.created_at)} UTC | Status: {_status(loop)}"]
    for heading, body in sections.items():
        lines += ["", f"## {heading}", *body]
    return "\n".join(lines) + "\n"


def _status(loop: Loop) -> str:
    # Only a vault's copy outlives a loop that was stopped or cancelled.
    ended = {"done": "✅ Done", "stopped": "🛑 Stopped", "cancelled": "⏹ Cancelled"}
    return {"paused": "⏸️ Paused — Awaiting Input", **ended}.get(loop.state, "🟡 In Progress")


def _plan_lines(number: int, step: Step) -> list[str]:
    remark = {"skipped": " (skipped)", "obsolete": " (no longer needed)"}.get(step.status, "")
    substeps = [f"  - {_box(substep.done)} {substep.title}" for substep in step.substeps]
    return [f"- {_box(step.passed)} Step {number} — {step.title}{remark}", *substeps]


def _current_work(loop: Loop) -> str:
    if step := loop.step:
        return f"Step {loop.step_number} — {step.title}" + (f": {step.substep.title}" if step.substep else "")
    return "Finishing" if loop.steps else "Planning"


def _progress_log(loop: Loop) -> list[str]:
    lines = []
    for phase in phases(loop.steps):
        if ended := [step for step in phase.steps if step.status != "open" and step.ended_at]:
            lines.append(f"### Phase {phase.number} — {phase.name}{' DONE' if phase.ended else ''}")
            lines += [f"{_time(step.ended_at)} — {_what_happened(step)}" for step in ended]
    return lines


def _what_happened(step: Step) -> str:
    return f"Skipped: {step.title}" if step.status == "skipped" else one_line(step.summary or step.title, LOG_LINE)


def _blockers(loop: Loop) -> list[str]:
    lines = []
    for number, attempt in enumerate(loop.attempts, 1):
        lines += [f"Attempt {number}: {attempt.strategy or 'failed'}", attempt.error]
    if loop.pause and loop.pause.reason != "failures" and loop.pause.detail:
        lines.append(loop.pause.detail)
    return [_current_work(loop), *lines] if lines else []


def _box(ticked: bool) -> str:
    return "[x]" if ticked else "[ ]"


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}"
