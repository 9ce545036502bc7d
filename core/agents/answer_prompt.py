"""The prompt of an answer turn: a user's question, with what is known of the loop that it is about."""

from collections.abc import Iterable
from pathlib import Path

from core.agents.prompt_sections import (
    EARLIER_QUOTATION_BUDGET,
    GUIDANCE_BUDGET,
    PROBLEM_BUDGET,
    QUOTATION_BUDGET,
    REPORT_BUDGET,
    assembled,
    baseline_sections,
    bullets,
    chat_sections,
    check_commands,
    current_step,
    earlier_loops,
    failed_attempts,
    file_names,
    goal_changes,
    hints,
    in_reply_to,
    newest,
    newest_guidance,
    plan_outline,
    prompt_text,
    quoted_feedback,
    quoted_issues,
    users_folders,
)
from core.loop.inquiry import Inquiry
from core.loop.state import Loop
from core.loop.verdict import Verdict
from core.text import both_ends, dollars


def build_answer_prompt(inquiry: Inquiry, diff: str, elsewhere: Iterable[Path], *, answers_in_text: bool) -> str:
    """The prompt of an answer turn. `elsewhere` is what it may read outside the current directory."""
    project = inquiry.project
    sections = {
        "Project": prompt_text("answer-project").format(name=project.name) if project else "",
        **chat_sections(inquiry.timezone, inquiry.remembered),
        **(_loop_so_far(inquiry.loop, diff) if inquiry.loop else {}),
        "Other files and folders that you may read": bullets(map(str, elsewhere)),
        **users_folders(inquiry.vault),
        "The recent talk": "\n\n".join(f"User: {one.question}\nYou: {one.answer}" for one in inquiry.talk),
        "The user's message": inquiry.text + in_reply_to(inquiry.quotation, QUOTATION_BUDGET),
        "Your answer": prompt_text("answer-result") if answers_in_text else "",
    }
    return assembled(["answer"], sections)


def _loop_so_far(loop: Loop, diff: str) -> dict[str, str]:
    verdict = loop.verdict or Verdict()
    standing = {
        "State": f"{loop.state}, after {loop.iterations} work turns in {loop.mode.name} mode",
        "Why it stopped": loop.stop_reason,
        "Grade of its proof": loop.grade if loop.state == "done" else "",
        "Branch": loop.branch,
        "Cost": dollars(loop.cost_usd) if loop.cost_usd else "",
    }
    return {
        **earlier_loops(loop),
        "The loop's goal": loop.goal + in_reply_to(loop.quotation, EARLIER_QUOTATION_BUDGET),
        **goal_changes(loop),
        **quoted_issues(loop),
        **quoted_feedback(loop),
        "Where it stands": bullets(f"{name}: {value}" for name, value in standing.items() if value),
        "What it waits for": _waiting_for(loop),
        "Plan": plan_outline(loop),
        "Current step": current_step(loop),
        "What the reviewer found": bullets((*loop.review.findings, *loop.review.remarks)),
        "What the worker said last": loop.last_summary,
        "Its report to the user": both_ends(loop.report, REPORT_BUDGET),
        "Notes from its turns": bullets(newest(loop.notes, GUIDANCE_BUDGET)),
        "What the user told it": newest_guidance(hints(loop.guidance)),
        "Files from the user": bullets(file_names(loop)),
        "Its latest actions": bullets(loop.acted[-8:]),
        "Commands that the engine runs to judge the work": check_commands(loop, "answer"),
        **baseline_sections(loop),
        "What the checks last found": both_ends(verdict.problems, PROBLEM_BUDGET),
        "Failed attempts": failed_attempts(loop),
        "Its changes so far": diff,
    }


def _waiting_for(loop: Loop) -> str:
    if not (pause := loop.pause):
        return ""
    shown = [f"It is paused for the user. Reason: {pause.reason}", pause.subject, pause.detail, bullets(pause.choices)]
    shown.append(bullets(pause.hosts))
    if pause.reason == "checks":
        shown.append(bullets(f"The worker wants to replace `{one.old}` with `{one.new}`" for one in loop.replacements))
    return both_ends("\n".join(filter(None, shown)), PROBLEM_BUDGET)
