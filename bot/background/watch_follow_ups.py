"""Makes the follow-up that a watch starts."""

from collections.abc import Sequence
from dataclasses import replace

from bot.background.watch_rules import Start
from bot.chat.context import Incoming
from bot.chat.flags import Flags
from bot.chat.new_loop import new_loop
from bot.chat.project_registry import origin_after
from bot.chat.pull_requests import ForgeRepository
from bot.chat.triggers import Trigger
from bot.chat.watches import WatchedPull
from bot.services import Services
from core.loop.merge_events import only_merging
from core.loop.state import Feedback, Loop, Used
from core.projects.forges.protocol import CheckRun, Comment
from core.secrets import mask_credentials_in
from core.text import both_ends, one_line, printable, tail
from storage.sqlite.watches import Watch

MAX_CHECKS, MAX_LOGS = 40, 8
CHECKS_BUDGET, COMMENTS_BUDGET = 24_000, 24_000
"""Characters, which a follow-up's checks or comments share."""
HEADING_LENGTH = 200


async def feedback_for(repository: ForgeRepository, start: Start) -> list[Feedback]:
    """The failed checks, each with the end of its log or else its description, and the comments. None is cut yet."""
    found = []
    for place, check in enumerate(start.checks[:MAX_CHECKS]):
        log = await repository.forge.log_of(repository.name, check) if place < MAX_LOGS else ""
        found.append(_of_check(check, log))
    return [*found, *map(_of_comment, start.comments)]


def _of_check(check: CheckRun, log: str) -> Feedback:
    return Feedback("check", check.name, log or check.summary)


def _of_comment(comment: Comment) -> Feedback:
    return Feedback("comment", ", ".join(filter(None, [comment.author, comment.verdict, comment.place])), comment.text)


async def new_follow_up(
    services: Services, watch: Watch, subject: WatchedPull, start: Start, feedback: Sequence[Feedback]
) -> Loop:
    """A sprint with the agent, the reviewer and the user's checks of the loop before it, and with no actions."""
    store = services.store
    last = await store.loops.get(watch.unpushed) or subject.loop
    flags = Flags(
        agent=last.agent or None,
        model=last.model or None,
        critic=None if last.mode.critic_is_default or last.mode.critic == "none" else last.mode.critic,
        checks=tuple(check.command for check in last.checks if check.goal and check not in last.agents_checks),
    )
    trigger = Trigger("sprint", _goal(watch.number, start), flags)
    origin = replace(origin_after(last, subject.project), merge_from=start.merge_from)
    defaults = (await store.chats.get(watch.chat)).defaults
    loop = new_loop(services, Incoming(watch.chat, watch.user), trigger, None, (), origin, defaults)
    # Masked before it is cut, which would hide a secret from the search.
    masked = store.keyring.secrets.masked(watch.chat, tuple(feedback))
    loop = replace(
        loop,
        title=_title(start),
        branch=f"{subject.record.branch}-follow-up",
        lane=watch.lane,
        may_act=False,
        limits=replace(loop.limits, budget_usd=watch.grant_usd, budget_is_explicit=last.limits.budget_is_explicit),
        # What it may spend is what the follow-ups before it have left.
        allowance_from=Used(usd=watch.budget_usd - watch.spent_usd - watch.grant_usd if watch.grant_usd else 0),
        watched_pull=watch.number,
        feedback=_bounded(mask_credentials_in(masked, services.settings.credentials)),
        has_outside_text=bool(feedback) or loop.has_outside_text,
    )
    return loop if feedback else only_merging(loop, start.merge_from)


def _title(start: Start) -> str:
    causes = {"the failed checks": start.checks, "the comments": start.comments}
    named = " and ".join(name for name, found in causes.items() if found)
    return f"Address {named}"


def _goal(number: int, start: Start) -> str:
    """The goal is the user's own word to the agent, so it holds nothing that anyone else wrote."""
    parts = [f"Follow up on pull request #{number}, whose work is in this directory."]
    if start.checks:
        parts.append("Its CI failed. Find the cause of each failed check that is quoted below, and mend it.")
    if start.comments:
        parts.append("People with write access have commented. Make the changes to the code that they ask for.")
    parts.append("Change nothing else. Where no change is called for, make none, and say why in your report.")
    return " ".join(parts)


def _bounded(feedback: Sequence[Feedback]) -> tuple[Feedback, ...]:
    def cut(one: Feedback) -> Feedback:
        shorten, budget = (tail, CHECKS_BUDGET) if one.kind == "check" else (both_ends, COMMENTS_BUDGET)
        share = budget // sum(other.kind == one.kind for other in feedback)
        return Feedback(one.kind, one_line(printable(one.source), HEADING_LENGTH), shorten(printable(one.text), share))

    return tuple(map(cut, feedback))
