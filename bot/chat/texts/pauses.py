"""The message and the buttons of each kind of pause."""

from dataclasses import replace
from itertools import groupby

from bot.chat.texts import hosts
from bot.chat.texts.markdown import markdown
from bot.chat.texts.spans import Part, block, bold, code, fold, joined, lines, message, quoted, sentence
from core.loop.parallel import is_in_sequence
from core.loop.pauses import accepts, droppable, question_of, rule_of
from core.loop.plan import iterations_needed
from core.loop.state import Approval, Loop, Pause
from core.loop.verdict import Replacement, Verdict
from core.messages import Button, Message
from core.text import count, dollars, duration, first_few, head, one_line

FOLDED_FROM = 700
EXPLANATION_LENGTH = 600
MAX_CHOICES = 6
LABEL_LENGTH = 40
NEEDS_SECRET = "It needs the secret "
YES_AND_NO = {
    **{reason: {"Approve": "/approve"} for reason in ("start", "plan")},
    **{reason: {"Allow more": "/approve"} for reason in ("budget", "time")},
    **{reason: {"Approve": "/approve", "Reject": "/reject"} for reason in ("command", "checks", "action")},
    "hosts": hosts.ANSWERS,
    "daily": {"Retry": "/retry"},
    "doubt": {"Retry": "/retry", "Go on": "/reject"},
    "setup": {"Retry": "/retry", "Go on unchecked": "/approve"},
}


def paused(loop: Loop) -> Message:
    assert loop.pause
    words, buttons = _words(loop.at_pause, loop.pause), _buttons(loop, loop.pause)
    said = message(lines(words, _others(loop)), role="pause", buttons=buttons, loop=loop.id)
    return replace(said, question=question_of(loop), asks_secret=rule_of(loop).text_is == "secret")


def _others(loop: Loop) -> str:
    goes_on = loop.asking and any(child.id != loop.asking and not child.pause for child in loop.children)
    return "The steps that do not need this one go on meanwhile." if goes_on else ""


def reminder(loop: Loop) -> Message:
    assert loop.pause
    waiting: Part = ["👋 ", bold(loop.title), " still waits for you."]
    return replace(paused(loop), spans=message(lines(waiting, wanted(loop, loop.pause))).spans)


def replanned(loop: Loop) -> Message:
    goals = [check.command for check in loop.checks if check.goal]
    checks = fold("\n".join(["Checks:", *(f"· {command}" for command in goals)])) if goals else ""
    return message(_plan(loop, checks), role="progress", loop=loop.id)


def approval_given(loop: Loop, pause: Pause, by: str) -> Message:
    """The receipt for an approval. `loop` is as the approval left it."""
    return message("👍 ", quoted(f"Approved by {by}: "), _granted(loop, pause), role="progress", loop=loop.id)


def _granted(loop: Loop, pause: Pause) -> Part:  # noqa: C901 (a table)
    match pause.reason:
        case "start":
            return "the start. The run begins."
        case "plan":
            return "the plan. Work begins."
        case "command":
            return [code(one_line(pause.subject, 300)), ". It may run once, in the next turn."]
        case "hosts":
            return hosts.granted(loop, pause.hosts)
        case "checks":
            return "the replacement. Work goes on."
        case "budget":
            return f"{dollars(loop.limits.budget_usd)} more. Work goes on."
        case "time":
            return f"{duration(loop.limits.work_seconds)} more. Work goes on."
        case "daily":
            return "spending past the daily limit, for this loop. Work goes on."
        case "setup":
            return "going on without the tests that do not run."
        case "review":
            return "the work as it is, against the review."
        case _:
            return "the work, with its tests as they are. The checks run again."


def wanted(loop: Loop, pause: Pause) -> Part:
    """What the pause is about, without its heading."""
    if pause.reason in ("start", "plan"):
        return _words(loop, pause)
    return lines(_agent_says(loop.at_pause, pause), *_explanation(loop.at_pause, pause))


def _words(loop: Loop, pause: Pause) -> Part:
    match pause.reason:
        case "start":
            return lines(to_approve(loop, "start"), "/approve to begin.")
        case "plan":
            return lines(to_approve(loop, "plan"), "/approve to run it, or reply with what to change.")
    cause, advice = _explanation(loop, pause)
    body = (advice, cause) if len(pause.detail) > FOLDED_FROM and not pause.question else (cause, advice)
    return lines(["⏸️ ", bold("Ralph Loop paused")], [_place(loop), "\n"], _agent_says(loop, pause), *body)


def _agent_says(loop: Loop, pause: Pause) -> Part:
    said = {"failures": _explained(loop), "checks": pause.detail}.get(pause.reason, "")
    return ["The agent says: ", markdown(head(said, EXPLANATION_LENGTH))] if said else ""


def _explained(loop: Loop) -> str:
    return loop.attempts[-1].explanation if loop.attempts else ""


def exact(text: str) -> Part:
    return fold(text) if len(text) > FOLDED_FROM else block(text) if text else ""


def _place(loop: Loop) -> Part:
    if loop.project and loop.pause and loop.pause.reason == "setup":
        return ["Step 0, getting ", code(loop.project.name), " ready."]
    if not loop.mode.plans:
        return f"Step 0, iteration {loop.iterations}."
    if not loop.steps or loop.replan_is_due:
        return "Step 0, the plan."
    if len(numbers := sorted(child.own_step for child in loop.children)) > 1 and not loop.is_child:
        return f"Steps {', '.join(map(str, numbers))}."
    number = loop.step_number or len(loop.steps)
    return [f"Step {number}: ", quoted(loop.steps[number - 1].title_at(number))]


def _explanation(loop: Loop, pause: Pause) -> tuple[Part, str]:  # noqa: C901 (a table)
    match pause.reason:
        case "failures":
            return _failures(loop, pause.detail), f"Please advise: reply with a hint, or {_way_out(loop)}"
        case "question":
            choices = [f"{number}. {choice}" for number, choice in enumerate(pause.choices[:MAX_CHOICES], 1)]
            return lines(markdown(pause.detail), *map(quoted, choices)), "Please advise in a reply."
        case "secret":
            how = (
                "Please advise: whatever you reply, text or a file, is taken as the value (never in a group). "
                "To decline, send /reject, and after it what to do instead."
            )
            return lines(markdown(pause.detail), [NEEDS_SECRET, code(pause.subject), "."]), how
        case "command":
            wish = lines(["The agent wants to run this, which ", quoted(pause.detail), ":"], block(pause.subject))
            return wish, "Please advise: /approve exactly this, or /reject it."
        case "hosts":
            return hosts.question(loop, pause.hosts)
        case "checks":
            return _replacements(loop), "Please advise: /approve exactly this, or /reject it."
        case "action":
            question = bold(pause.question) if pause.question else ""
            wish = lines(question, ["The agent asks for ", code(pause.subject), " with:"], exact(pause.detail))
            return wish, "Please advise: /approve exactly this, or /reject it."
        case "doubt":
            doubt = lines(["I cannot tell whether ", code(pause.subject), " took effect."], exact(pause.detail))
            return doubt, "Please advise: look, then /retry it if it did not, or /reject a second try."
        case "cycle":
            return "This cycle has done its share of actions.", "It goes on in the next."
        case "idle":
            idle = f"The last {count(loop.idle, 'iteration')} changed nothing."
            return lines(idle, exact(pause.detail)), "Please advise: reply with a hint, or /retry."
        case "blocked":
            return exact(pause.detail), "Please advise: /retry once that is mended."
        case "skipped":
            ways = f"reply with a hint to reopen the step, or {_way_out(loop)}"
            return lines("Without the skipped step, the checks fail:", exact(pause.detail)), f"Please advise: {ways}"
        case "setup":
            cause, _, output = pause.detail.partition("\n")
            ways = "/retry once that is mended, send /project setup COMMAND, or /approve going on without those tests."
            return lines(quoted(cause), exact(output)), f"Please advise: {ways}"
        case "review":
            what = "gave no verdict" if loop.failures else "refused"
            times = count(loop.failures or loop.review.refusals, "time")
            refused = lines(f"The reviewer {what} {times}:", exact(pause.detail))
            return refused, "Please advise: reply with a hint, or /approve to accept the work as it is."
        case "undone":
            undid = lines(["Undid ", sentence(pause.detail)], actions_stand(loop))
            return undid, "Please advise: say what to do instead, or /resume to redo it."
        case "budget":
            limit = dollars(loop.limits.budget_usd + loop.allowance_from.usd)
            guessed = " That is an estimate, as its model has no listed price." if loop.cost_is_guessed else ""
            spent = f"It has spent {dollars(loop.used.usd)} of its {limit} budget.{guessed}"
            return spent, f"Please advise: /approve {dollars(loop.limits.budget_usd)} more, or reply with a new total."
        case "time":
            limit = duration(loop.limits.work_seconds + loop.allowance_from.seconds)
            worked = f"It has worked for {duration(loop.worked_seconds)}, and its time limit is {limit}."
            more = duration(loop.limits.work_seconds)
            return worked, f"Please advise: /approve {more} more, or reply with a new total such as 12h."
        case "daily":
            spent = f"Your loops spent {pause.detail} in 24 hours; the limit is {dollars(loop.limits.daily_usd)}."
            return quoted(spent), "Please advise: /retry later, or the owner can /approve going past it."
        case _:
            return "", "/resume goes on from here."


def _replacements(loop: Loop) -> Part:
    wishes: list[Part] = []
    for whose, run in groupby(loop.replacements, key=lambda one: _whose(loop, one)):
        pairs = [lines(block(one.old), "with", block(one.new)) for one in run]
        wishes.append([f"The agent wants to replace {whose} check{'s' if pairs[1:] else ''}\n", joined("\n\n", pairs)])
    return joined("\n\n", wishes)


def _whose(loop: Loop, one: Replacement) -> str:
    others = [check for check in loop.checks if check.command == one.old and check not in loop.agents_checks]
    return "your" if any(check.goal for check in others) else "the project's" if others else "its own"


def _failures(loop: Loop, output: str) -> Part:
    """The last failure. Beneath the agent's own words it is folded, or left out if it is those words."""
    failed = f"It failed {count(loop.failures, 'time')} in a row"
    if output == _explained(loop) and len(output) <= EXPLANATION_LENGTH:
        return f"{failed}."
    return lines(f"{failed}:", fold(output) if _explained(loop) else exact(output))


def _approval(loop: Loop) -> tuple[str, str]:
    """The button that overrules the gate, and when to press it."""
    verdict = loop.at_pause.verdict or Verdict()
    if verdict.below_grade:
        return "Accept as it is", "to accept the lower grade"
    if verdict.weakened:
        return "Accept those edits", "if those tests really were wrong"
    return "Drop those tests", "if those tests really should go"


def _way_out(loop: Loop) -> str:
    if accepts(loop, "approve"):
        return f"/approve {_approval(loop)[1]}."
    if failing := _numbered_failing(loop):
        which = "that check is" if len(failing) == 1 else "those checks are"
        return f"/drop {' '.join(map(str, failing))} if {which} wrong."
    return "see /checks if a check is wrong." if loop.verdict and loop.verdict.problems else "/retry."


def _numbered_failing(loop: Loop) -> dict[int, str]:
    """The commands that the pause offers to drop, by their numbers in /checks."""
    return {loop.checks.index(check) + 1: check.command for check in droppable(loop)}


def _buttons(loop: Loop, pause: Pause) -> list[Button]:
    target = question_of(loop)
    if answers := YES_AND_NO.get(pause.reason):
        return [Button(label, command, target) for label, command in (answers | {"Cancel": "/cancel"}).items()]
    choices = enumerate(pause.choices[:MAX_CHOICES], 1)
    buttons = [Button(one_line(choice, LABEL_LENGTH), f"/choose {number}", target) for number, choice in choices]
    if accepts(loop, "approve"):
        label = "Accept as it is" if pause.reason == "review" else _approval(loop)[0]
        buttons.append(Button(label, "/approve", target))
    if accepts(loop, "reject"):
        buttons.append(Button("Do without it", "/reject", target))
    elif pause.reason in ("asked", "undone"):
        buttons.append(Button("Resume", "/resume", target))
    elif rule_of(loop).text_is == "guidance":
        buttons.append(Button("Retry", "/retry", target))
    for number, command in _numbered_failing(loop).items():
        buttons.append(Button(one_line(f"Drop check {number}: {command}", LABEL_LENGTH), f"/drop {number}", target))
    if loop.step and not loop.replan_is_due:
        buttons.append(Button("Skip step", "/skip", target))
    if loop.at_pause.step_to_undo or loop.step_to_undo:
        buttons.append(Button("Undo step", "/undo", target))
    return [*buttons, Button("Cancel", "/cancel", target)]


def to_approve(loop: Loop, approval: Approval) -> Part:
    checks = ["Checks: ", joined(", ", map(code, loop.proposed_checks))] if loop.proposed_checks else ""
    return _limits(loop) if approval == "start" else _plan(loop, checks)


def _limits(loop: Loop) -> Part:
    most = f"At most {count(loop.limits.iterations, 'iteration')}" if loop.limits.iterations else "No iteration limit"
    return lines(
        ["🛡 ", bold("Guarded run"), ": ", quoted(loop.title)],
        f"{most}, and I stop after {count(loop.mode.max_failures, 'failure')} in a row. "
        "Nothing destructive, no deploys. /cancel works at any time.",
        "" if loop.agent_asks_permission else "I cannot intercept this agent's commands: only the sandbox holds it.",
        plan_notes(loop),
    )


def _plan(loop: Loop, checks: Part) -> Part:
    # A step from the user's own file may run to pages.
    titled = (replace(step, title=step.title_at(number)) for number, step in enumerate(loop.steps, 1))
    steps = [
        quoted(f"{number}. {step.text if step.by_agent and loop.mode.supervised else step.title}")
        for number, step in enumerate(titled, 1)
        if step.status == "open"
    ]
    heading: Part = ["📋 ", bold("The new plan" if loop.goal_changes else "The plan"), " for ", quoted(loop.title)]
    return lines(heading, *steps, checks, "" if loop.source and not loop.goal_changes else plan_notes(loop))


def plan_notes(loop: Loop) -> Part:
    """What its task file left out, and a warning if the plan cannot fit into its iterations or run in parallel."""
    left_out = first_few([head(title, 50) for title in loop.left_out], 3)
    needed, left = iterations_needed(loop.steps), loop.left.iterations
    too_few = f"⚠️ The plan needs at least {count(needed, 'iteration')}, and the loop has {left:,.0f}. Start it with "
    is_narrow = loop.limits.parallel > 1 and loop.open_steps > 1 and is_in_sequence(loop)
    return lines(
        "The plan marks no steps as independent, so they run one after another." if is_narrow else "",
        left_out and ["Left out as cancelled, deferred or optional: ", quoted(left_out)],
        [too_few, code("--max-iterations"), " for more."] if needed > left else "",
    )


def actions_stand(loop: Loop) -> str:
    return "Actions that were carried out are not taken back. /log lists them." if loop.acted else ""
