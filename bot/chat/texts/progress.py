"""Where a loop stands: the live card, and the answers to /status, /plan and /log."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from bot.chat.addressing import handle_of
from bot.chat.texts.markdown import excerpt
from bot.chat.texts.pauses import plan_notes, wanted
from bot.chat.texts.spans import Part, bold, code, joined, lines, message, quoted, with_commands
from core.loop.jobs import (
    CheckPage,
    Close,
    Job,
    MergeChild,
    Prepare,
    RunGate,
    RunHiddenChecks,
    RunMerge,
    RunTurn,
    TakeBaseline,
)
from core.loop.pauses import question_of
from core.loop.plan import TITLE_LENGTH, Step
from core.loop.state import Child, Loop
from core.messages import Button, Message
from core.text import count, dollars, duration, head, one_line
from storage.sqlite.loops import JournalEntry

MARKS = {"done": "✓", "obsolete": "✓", "skipped": "↷", "open": "○"}
STANDSTILLS = {
    "paused": "Waiting for you.",
    "waiting": "Waiting for the model.",
    "stopped": "Stopped.",
    "cancelled": "Cancelled.",
}
CHILD_STANDSTILLS = {
    "paused": " (waits for you)",
    "waiting": " (waits for the model)",
    "done": " (waits for the checks)",
}
BAR_LENGTH = 10
ACTIVITY_LENGTH = 60
CAUTIONS_SHOWN = 3
CAUTION_LENGTH = 300
STEPS_SHOWN = 12
SHORT_TITLE = 100
"""These keep a card within the one message that is edited."""

LINE_LENGTH = 300
_HIDDEN_TAGS = ("Spent", "Completed", "CameDue", "Prepared", "ChildPrepared", "ChildClosed")
_WORDING = {"Told": "you said", "PlanResult": "planned", "WorkResult": "worked", "ReviewResult": "reviewed"}
_SHOWN_FIELDS = (
    *("status", "summary", "title", "text", "error", "reason", "command", "problems", "findings", "by"),
    *("hosts", "unknown", "private"),
)


def card(loop: Loop, activity: str = "") -> Message:
    buttons = [Button("Cancel", "/cancel", loop.id)]
    if loop.state != "paused" or loop.is_at_work:
        buttons.insert(0, Button("Pause", "/pause", loop.id))
    cautioned = "" if loop.cautions_sent or loop.state == "done" else cautions(loop)
    warned = ["" if loop.ended else plan_notes(loop), _review(loop), cautioned, _no_tests(loop)]
    footer = [_now(loop, activity), _bar(loop) + _spent(loop)]
    project: Part = ["On ", code(loop.project.name), ", branch ", code(loop.branch)] if loop.project else ""
    text = lines(["🚀 ", bold(loop.title), " — Ralph Loop started"], project, *_progress(loop), *warned, *footer)
    return message(text, role="card", buttons=() if loop.ended else buttons, loop=loop.id)


def status(loop: Loop, queue: list[Loop], beside: list[Loop]) -> Message:
    queued = ["Queued: ", joined(", ", [quoted(waiting.title) for waiting in queue])] if queue else ""
    waits_for = wanted(loop, loop.pause) if loop.pause else ""
    heading: Part = [bold(loop.title), " — ", _doing(loop)]
    totals = [_bar(loop), figures(loop)]
    text = lines(heading, *_progress(loop), _review(loop), totals, waits_for, queued, listed(beside, "Also: "))
    return message(text, loop=loop.id, question=question_of(loop))


def listed(loops: list[Loop], prefix: str = "") -> Part:
    """A line for each loop, with the handle that reaches it."""
    rows: list[Part] = [[prefix, quoted(loop.title), f", {loop.state} · ", code(handle_of(loop))] for loop in loops]
    return lines(*rows[:STEPS_SHOWN])


def plan(loop: Loop) -> Message:
    def detail(step: Step) -> list[Part]:
        substeps = [f"    {'✓' if substep.done else '○'} {substep.text}" for substep in step.substeps]
        criteria = [f"    · {criterion}" for criterion in step.criteria]
        # A step from the user's own file may run to pages.
        description = step.description if step.by_agent or not loop.source else one_line(step.description, LINE_LENGTH)
        shown = () if loop.source and step.passed else (description, *substeps, *criteria)
        return [quoted(line) for line in shown if line]

    rows: list[Part] = [lines(_step_line(loop, number), *detail(step)) for number, step in enumerate(loop.steps, 1)]
    no_plan = "There is no plan yet." if loop.mode.plans else "The same prompt, every iteration."
    return message(lines(bold(loop.title), lines(*rows) or no_plan, plan_notes(loop)), loop=loop.id)


def cautions(loop: Loop) -> Part:
    shown = loop.cautions[:CAUTIONS_SHOWN]
    return lines(*(with_commands(f"⚠️ {one_line(caution, CAUTION_LENGTH)}") for caution in shown))


def _review(loop: Loop) -> str:
    review = loop.review
    if loop.mode.critic == "none" and loop.mode.proof == "proven":
        return "⚠️ Only a reviewer can prove the work, and this loop has none. Start it with --critic architect."
    if review.findings:
        return f"Reviewer: {count(len(review.findings), 'finding')}{', mending' if loop.state == 'running' else ''}"
    return "Reviewer: approved" if review.outcome == "approved" else ""


def _no_tests(loop: Loop) -> Part:
    if not (loop.project and loop.has_baseline) or loop.checks or loop.cautions:
        return ""
    return ["⚠️ I found no tests to run. Name a command with ", code("/project checks add COMMAND"), " for later loops."]


def overage_began(loop: Loop) -> Message:
    said = "💳 The subscription's allowance is used up, and the agent goes on with paid overage. That is real money"
    budget = f", and {dollars(max(loop.left.usd, 0))} of the budget is left." if loop.limits.budget_usd else "."
    return message(said, budget, role="progress", loop=loop.id)


def figures(loop: Loop) -> str:
    unknown = " · cost unknown" if loop.cost_usd is None else ""
    return f"{count(loop.iteration, 'iteration')} · {_spent(loop)}{unknown}"


def _spent(loop: Loop) -> str:
    cost = "" if loop.cost_usd is None else f" · {dollars(loop.cost_usd)}"
    return duration(loop.worked_seconds) + cost + (" (estimate)" if loop.estimated_usd or loop.cost_is_guessed else "")


def _progress(loop: Loop) -> list[Part]:
    return _steps(loop) if loop.mode.plans else _repeating(loop)


def _now(loop: Loop, activity: str) -> Part:
    if not loop.is_at_work:
        return STANDSTILLS.get(loop.state, "")
    activity = activity or _getting_ready(loop) or _job_activity(loop.job)
    return ["Now: ", quoted(one_line(activity, ACTIVITY_LENGTH))] if activity else ""


def _getting_ready(loop: Loop) -> str:
    if loop.job == RunTurn("setup"):
        return "finding out how to install the project"
    if isinstance(loop.job, Prepare | TakeBaseline) and loop.project and not loop.plan_only:
        return "installing the project and running its tests"
    return "getting ready" if loop.job == Prepare() else ""


def _job_activity(job: Job | None) -> str:
    match job:
        case TakeBaseline() | RunGate():
            return "running the checks"
        case MergeChild():
            return "merging a step and running the checks"
        case RunMerge():
            return "merging"
        case RunHiddenChecks():
            return "running the reviewer's checks"
        case CheckPage():
            return "looking at the page"
        case RunTurn("review"):
            return "reviewing"
        case RunTurn("cleanup"):
            return "cleaning up"
    return ""


def _repeating(loop: Loop) -> list[Part]:
    most = loop.limits.iterations and loop.limits.iterations + loop.allowance_from.iterations
    iteration = loop.iteration if loop.iteration > loop.iterations or not loop.job else loop.iterations + 1
    promise = ["Promise: ", code(loop.promise) if loop.promise else "none", "."]
    place = f"Iteration {min(iteration, most or iteration)} of {most or 'unlimited'}. "
    return [
        [place, promise, "" if loop.ended else " /cancel_ralph stops it."],
        excerpt(loop.last_summary, 200),
    ]


def _doing(loop: Loop) -> Part:
    if loop.ended or loop.state == "queued":
        return loop.state
    if stage := _getting_ready(loop):
        return f"{loop.state}, {stage}"
    if loop.replan_is_due:
        return f"{loop.state}, planning"
    if len(numbers := sorted(_children(loop))) > 1 and not loop.asking:
        return f"{loop.state}, steps {', '.join(map(str, numbers))} of {len(loop.steps)}"
    if step := loop.at_pause.step:
        number = loop.at_pause.step_number
        return [f"{loop.state}, step {number} of {len(loop.steps)}: ", quoted(step.title_at(number))]
    if loop.has_work and not loop.mode.plans:
        return loop.state
    stage = "finishing" if loop.steps or isinstance(loop.job, Close) else "planning"
    return f"{loop.state}, {stage}"


def _steps(loop: Loop) -> list[Part]:
    """The steps around the current one. Those that a task file brought as finished are only counted."""
    own = [number for number, step in enumerate(loop.steps, 1) if step.ended_at or not step.passed]
    place = own.index(loop.step_number) + 1 if loop.step else len(own)
    first = max(min(place - STEPS_SHOWN // 3 - 1, len(own) - STEPS_SHOWN), 0)
    under_way = sorted(_children(loop))
    shown = sorted([*dict.fromkeys([*under_way, *own[first:]])][:STEPS_SHOWN])
    before = len(loop.steps) - len(own)
    return [
        f"✓ {count(before, 'step')} done before this loop" if before else "",
        *(_step_line(loop, number, SHORT_TITLE) for number in shown),
        f"… and {len(own) - len(shown)} more: /plan" if len(shown) < len(own) else "",
    ]


def _step_line(loop: Loop, number: int, length: int = TITLE_LENGTH) -> Part:
    step = loop.steps[number - 1]
    title = head(step.title_at(number), length)
    if child := _children(loop).get(number):
        return [f"▸ {number}. ", bold(title), _standing(loop, child)]
    if number == loop.step_number and not (loop.ended or _children(loop)):
        return [f"▸ {number}. ", bold(title)]
    return [f"{MARKS[step.status]} {number}. ", quoted(title)]


def _children(loop: Loop) -> dict[int, Child]:
    """The children that are under way, by the numbers of their steps."""
    return {} if loop.ended else {child.own_step: child for child in loop.children if not child.is_closing}


def _standing(loop: Loop, child: Child) -> str:
    if isinstance(loop.job, MergeChild) and loop.job.child == child.id:
        return " (being checked)"
    return CHILD_STANDSTILLS.get(child.state) or (" (sent back)" if child.was_sent_back else "")


def _bar(loop: Loop) -> str:
    if not loop.steps:
        return ""
    filled = BAR_LENGTH * sum(step.status != "open" for step in loop.steps) // len(loop.steps)
    return f"{'▰' * filled}{'▱' * (BAR_LENGTH - filled)} "


def headline(loop: Loop) -> str:
    return message(_bar(loop), _doing(loop), " · ", figures(loop)).text


def readable(entries: Iterable[JournalEntry]) -> str:
    """The journal as the lines of /log, with times in UTC."""
    return "\n".join(line for entry in entries if entry.kind not in _HIDDEN_TAGS and (line := _line(entry)))


def _line(entry: JournalEntry) -> str:
    event = json.loads(entry.event)
    what = _what(entry.kind, event.get("outcome", event))
    return what and f"{datetime.fromtimestamp(entry.at, UTC):%m-%d %H:%M:%S} {one_line(what, LINE_LENGTH)}"


def _what(kind: str, facts: dict[str, Any]) -> str:
    if kind == "ChildMerged":
        conflicts = f"found conflicts in {', '.join(facts['merge']['conflicts'])}"
        return (_what("Verdict", facts["verdict"]) or "merged a step") if facts["verdict"] else conflicts
    if kind == "Verdict":
        ran = "; ".join(f"{one['check']['command']}: {one['outcome']}" for one in facts["ran"])
        return ran and f"checked {ran}. {facts['problems']}"
    if kind == "HiddenChecksRan":
        return f"ran the reviewer's checks: {'; '.join(one['problem'] for one in facts['failed']) or 'all passed'}"
    name = _WORDING.get(kind) or re.sub(r"(?<=.)(?=[A-Z])", " ", kind).lower()
    told = ["; ".join(fact) if isinstance(fact, list) else fact for key in _SHOWN_FIELDS if (fact := facts.get(key))]
    return ": ".join([name, *told])
