"""Merges a pull request, if its head is the commit that the gate passed and its checks are green."""

from dataclasses import dataclass, replace

from bot.chat.addressing import HANDLE_LENGTH, LISTED, SEARCHED, handle_of
from bot.chat.pull_requests import ForgeRepository, pull_of, repository_at
from bot.services import Services
from core.errors import UserError
from core.loop.state import Loop
from core.projects.forges.protocol import Forge, MergeMethod, Pull
from core.text import first_few, one_line, printable
from storage.sqlite.pulls import PullRecord
from storage.sqlite.store import Store

CHECKS_NAMED = 5
_NOT_GREEN = {
    "failed": "these checks have failed: {names}. Mend that with /continue and /pr, or let /watch do it.",
    "running": "these checks are still running: {names}. Try again when they have ended.",
    "cancelled": "these checks were cancelled: {names}. Run them again, then try again.",
}


class NotMerged(UserError):
    """A refusal to merge, with its cause and its cure."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Nothing was merged: {reason}")


@dataclass(frozen=True)
class MergeRequest:
    """What a /merge asks for."""

    method: MergeMethod = "merge"
    shown_for: str = ""
    """The start of the commit that its button was shown for."""
    accepts_no_checks: bool = False


@dataclass(frozen=True)
class MergeResult:
    """A pull request that is merged now. `checks` is how many had passed, or None if it was merged before."""

    record: PullRecord
    checks: int | None


async def merge(services: Services, loop: Loop, request: MergeRequest) -> MergeResult:
    """Merges the loop's pull request. Every refusal of its own comes before the draft is touched."""
    store = services.store
    async with services.pull_locks[loop.chat]:
        record = await pull_of(store, loop)
        if not (record and record.number):
            raise NotMerged(_why_no_pull(record))
        if not (repository := repository_at(services, record.remote)):
            raise NotMerged(f"I no longer have a token for {record.remote}. Set it again, or merge {record.url} there.")
        pull = await repository.forge.pull(repository.name, record.number)
        checks = None
        if pull.state != "merged":
            _require_unchanged(record, pull, request)
            await _require_no_other_work(store, record, loop)
            await _require_gate_passed(store, record)
            checks = await _require_green(repository, record, request)
            await repository.forge.merge(repository.name, pull, record.commit, request.method)
        await store.pulls.put(record := replace(record, is_merged=True, base_branch=pull.base_branch))
        if checks is None and loop.id not in record.loops and loop.head != loop.base:
            raise NotMerged(f"{record.url} was merged without this loop's work. /pr new opens another for it.")
        return MergeResult(record, checks)


async def require_no_rival(store: Store, loop: Loop) -> None:
    """Refuses a /merge that names no loop, if it could be meant for another pull request than the latest loop's."""
    own = await pull_of(store, loop)
    rivals = [record for record in await store.pulls.unmerged_in(loop.chat) if not own or record.key != own.key]
    if own and own.number:
        offered = {watch.pull for watch in await store.watches.in_chat(loop.chat) if watch.has_offered_merge}
        rivals = [record for record in rivals if record.key in offered]
        reason, listed = "that could be for more than one pull request.", [own, *rivals]
    else:
        reason, listed = "the latest loop has no pull request, and /pr opens one.", rivals
    if rivals:
        rows = [f"/merge {record.loop[:HANDLE_LENGTH]} for {record.url}" for record in listed[:LISTED]]
        raise NotMerged("\n".join([f"{reason} Name the one that you mean:", *rows]))


async def has_ci(forge: Forge, record: PullRecord) -> bool:
    """Whether checks are to be expected: the commit has CI files, or the base branch or an earlier push had checks."""
    if record.has_ci_files:
        return True
    for commit in record.earlier_commits:
        if await forge.checks(record.repository, commit):
            return True
    return False


def _why_no_pull(record: PullRecord | None) -> str:
    if record and not record.repository:
        return f"{record.remote} is on no forge that I know. Merge the branch {record.branch} there."
    return "that loop has no pull request on record. /pr opens one, or finds it."


def _require_unchanged(record: PullRecord, pull: Pull, request: MergeRequest) -> None:
    if pull.state == "closed":
        raise NotMerged(f"{record.url} is closed. Reopen it, or /pr new opens another.")
    if not record.commit.startswith(request.shown_for):
        raise NotMerged("the head has moved since that button was shown. /merge merges the latest work.")
    if pull.head != record.commit:
        raise NotMerged(
            f"the head of {record.url} has moved: someone else has pushed to it, and the gate has not seen that. "
            "Merge it there, or /pr new opens another with only the loop's work."
        )
    if pull.conflicts:
        raise NotMerged(f"{record.url} conflicts with {pull.base_branch}. /watch brings it up to date.")


async def _require_no_other_work(store: Store, record: PullRecord, meant: Loop) -> None:
    """Refuses while a follow-up is under way or unpushed. One that broke off counts only if /merge is for it."""
    chat = record.chat
    nearby = [*await store.loops.recent_in(chat, SEARCHED), *await store.loops.recent_beside(chat, SEARCHED)]
    for loop in (meant, *nearby):
        if loop.id in record.loops or record.loop not in loop.follows:
            continue
        if (own := await pull_of(store, loop)) and own.key != record.key:
            continue
        name = f"the follow-up {handle_of(loop)}"
        if not loop.ended:
            raise NotMerged(f"{name} is under way. Let it end and send /pr, or /cancel it.")
        if loop.head != loop.base and loop.state == "done":
            raise NotMerged(f"{name} has work that is not pushed. /pr {handle_of(loop)} pushes it.")
        if loop.head != loop.base and loop is meant:
            last = await store.loops.get(record.loop)
            without = f" /merge {handle_of(last)} merges the pull request without it." if last else ""
            raise NotMerged(f"{name} is {loop.state}, and its work is not pushed.{without}")
    if meant.id not in record.loops and record.loop not in meant.follows:
        raise NotMerged(f"{record.url} holds another follow-up's work, not this loop's. /pr new opens one for it.")


async def _require_gate_passed(store: Store, record: PullRecord) -> None:
    """Refuses unless a loop ended done at the pushed commit. Only the final gate lets a loop end so."""
    loops = [loop for each in record.loops if (loop := await store.loops.get(each))]
    if reopened := next((loop for loop in loops if not loop.ended), None):
        was_undone = reopened.revert_to or (reopened.pause and reopened.pause.reason == "undone")
        state = "was undone" if was_undone else f"is {reopened.state}, not done"
        raise NotMerged(f"loop {handle_of(reopened)} {state}. Let it end, then send /pr and /merge.")
    if passed := next((loop for loop in reversed(loops) if loop.state == "done" and loop.head == record.commit), None):
        if passed.verdict and passed.verdict.off_branch:
            raise NotMerged(
                f"the gate ran with files that are not on the branch. If that is right, merge {record.url} there."
            )
        if loops[-1].head == record.commit:
            return
    if not loops or loops[-1].id != record.loop:
        raise NotMerged(f"its last loop has been forgotten, and its evidence with it. Merge {record.url} there.")
    if loops[-1].state != "done":
        raise NotMerged(
            f"the loop is {loops[-1].state}, not done, so the gate has not passed its work. /continue can finish it."
        )
    raise NotMerged(
        "the pushed commit is not the one that the gate passed. If the loop has gone on since, /pr pushes that. "
        "If you changed its branch, /continue takes your change through the gate."
    )


async def _require_green(repository: ForgeRepository, record: PullRecord, request: MergeRequest) -> int:
    checks = await repository.forge.checks(repository.name, record.commit)
    for state, reason in _NOT_GREEN.items():
        if names := [one_line(printable(check.name), 100) for check in checks if check.state == state]:
            raise NotMerged(reason.format(names=first_few(names, CHECKS_NAMED)))
    if not (checks or request.accepts_no_checks) and await has_ci(repository.forge, record):
        raise NotMerged(
            "this repository has CI, but no checks have begun on that commit yet. Try again in a moment. "
            "If none will run, send /merge unchecked."
        )
    return len(checks)
