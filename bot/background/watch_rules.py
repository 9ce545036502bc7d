"""The rules of a watch: from what is stored and what the forge shows, to what to do. No I/O and no clock."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from bot.chat.texts.watching import News
from core.errors import UserError
from core.loop.state import Loop
from core.projects.forges.protocol import CheckRun, Comment, ForgeUnavailable, Pull
from storage.sqlite.watches import THEIR_PUSH, Ask, Watch

MAX_COMMENTS = 40
"""How many one follow-up takes. The rest wait for the next."""
LAG_SECONDS = 120
"""How long after a push a forge may still show the commit before it."""
NO_CHECKS_SECONDS = 15 * 60
STALLED_SECONDS = 6 * 3600
MAX_DOUBLINGS = 4
LASTING_FAILURES = 4
LASTING_SECONDS = 300

_BOT = re.compile(r".*\[bot\]|(gitea|forgejo)-actions", re.IGNORECASE)
_PRAISE = re.compile(
    r"(?:(?:lgtm|looks (?:good|great|fine)(?: to me)?|approved?|ship it|thanks|thank you|nice|great|work|\+1)|\W)*+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PullView:
    """What one look found."""

    now: float
    pull: Pull
    pushed: str
    """The commit that the bot last pushed there."""
    own: Collection[str] = ()
    """The earlier commits that the pull request's loops ended on."""
    checks: Sequence[CheckRun] = ()
    """Those of the pull request's head."""
    comments: Sequence[Comment] = ()
    writers: Collection[str] = ()
    """Those authors of the `new_comments` who have write access."""
    follow_up: Loop | None = None


@dataclass(frozen=True)
class Start:
    """Start a follow-up for these causes."""

    checks: tuple[CheckRun, ...] = ()
    comments: tuple[Comment, ...] = ()
    merge_from: str = ""


@dataclass(frozen=True)
class Push:
    """Push a follow-up that passed the gate."""

    loop: Loop


@dataclass(frozen=True)
class Tell:
    """Tell the chat. `names` are those of the checks that it is about."""

    news: News
    names: tuple[str, ...] = ()


Decision = tuple[Watch, Start | Push | Tell | None]
"""The watch to store, and what to do. A start or a message goes into the transaction that stores it."""


def decide(watch: Watch, view: PullView) -> Decision:
    pull, follow_up = view.pull, view.follow_up
    if pull.state != "open":
        return replace(watch, is_on=False), Tell(pull.state)
    if pull.head != watch.head:
        watch = replace(watch, head=pull.head, head_since=view.now, said=())
    if pull.head == view.pushed and (watch.takes_their_push or watch.asking == "push"):
        # That push is gone, and a yes to it is not good for the next.
        watch = replace(watch, takes_their_push=False, asking="")
    if follow_up and not follow_up.ended:
        return watch, None
    if follow_up and _ending_of(follow_up) != watch.settled:
        return _settle(watch, view, follow_up)
    if follow_up and follow_up.id == watch.unpushed and pull.head in (watch.onto, follow_up.head):
        return watch, Push(follow_up)
    if pull.head != view.pushed and not watch.takes_their_push:
        return _on_another_head(watch, view)
    return _mend(watch, view)


def new_comments(watch: Watch, comments: Sequence[Comment]) -> list[Comment]:
    """The unseen comments that would start a follow-up if their authors had write access."""
    seen = set(watch.seen)
    return [comment for comment in comments if _key_of(comment) not in seen and _asks_for_something(comment)]


def _asks_for_something(comment: Comment) -> bool:
    if _BOT.fullmatch(comment.author):
        return False
    return comment.verdict == "changes requested" or not _PRAISE.fullmatch(comment.text)


def _key_of(comment: Comment) -> str:
    return f"comment:{comment.key}"


def _ending_of(loop: Loop) -> str:
    """A key for this ending. A loop that the user reopens ends again under another."""
    return f"{loop.id}.{loop.job_number}"


def _settle(watch: Watch, view: PullView, loop: Loop) -> Decision:
    watch = replace(watch, settled=_ending_of(loop), costs=watch.costs | {loop.id: loop.used.usd})
    if watch.unpushed == loop.id:
        watch = replace(watch, unpushed="")
    if watch.budget_usd:
        # The user may have allowed more at the follow-up's own pause.
        watch = replace(watch, budget_usd=round(watch.spent_usd + loop.left.usd, 6) or watch.budget_usd)
    if loop.state == "cancelled" or (loop.state == "stopped" and loop.was_taken_over):
        return watch, None  # Its own ending has told the chat.
    if loop.state == "stopped":
        return _ask(watch, "retry", Tell("stopped"))
    if loop.head == watch.onto and watch.onto in (view.pushed, *view.own):
        return _ask(watch, "retry", Tell("unchanged"))
    if loop.head == view.pushed:
        return replace(watch, onto=loop.head, asking=""), None  # The user's /pr came first.
    return replace(watch, unpushed=loop.id, asking=""), None


def _on_another_head(watch: Watch, view: PullView) -> Decision:
    head = view.pull.head
    may_lag = head in view.own and view.now - max(watch.head_since, watch.pushed_at) < LAG_SECONDS
    has_asked = watch.asking == "push" or (watch.asking == "retry" and head == watch.onto)
    return (watch, None) if may_lag or has_asked else _ask(watch, "push", Tell("their push"))


def _mend(watch: Watch, view: PullView) -> Decision:
    """Starts one follow-up for all that is new, if anything is."""
    pull = view.pull
    unseen = new_comments(watch, view.comments)
    watch = replace(watch, seen=(*watch.seen, *(_key_of(one) for one in unseen if one.author not in view.writers)))
    comments = {_key_of(one): one for one in [one for one in unseen if one.author in view.writers][:MAX_COMMENTS]}
    failed = {f"check:{pull.head}:{check.key}": check for check in view.checks if check.state == "failed"}
    failed = {key: check for key, check in failed.items() if key not in watch.seen}
    merges = _merge_due(watch, view)
    if not (failed or comments or merges) or (failed and _named(view, "running")):
        return _report(watch, view)
    if len(watch.costs) >= watch.allowed:
        return (watch, None) if watch.asking == "count" else _ask(watch, "count", Tell("count"))
    if watch.is_out_of_money:
        return (watch, None) if watch.asking == "budget" else _ask(watch, "budget", Tell("budget"))
    causes = (*failed, *comments, *merges)
    # Once a check has failed, it is news that they are all green, even on the same head.
    said = () if failed else watch.said
    watch = replace(watch, causes=causes, seen=(*watch.seen, *causes), said=said, onto=pull.head)
    start = Start(tuple(failed.values()), tuple(comments.values()), next(iter(merges.values()), ""))
    return replace(watch, asking="", takes_their_push=False), start


def _merge_due(watch: Watch, view: PullView) -> dict[str, str]:
    """The branch that the next follow-up must merge, if there is one, under the key of that cause."""
    pull = view.pull
    if pull.head != view.pushed:
        return {THEIR_PUSH: pull.branch}
    if watch.unpushed:
        key, branch = f"overtaken:{pull.head}", pull.branch
    elif pull.conflicts:
        key, branch = f"conflict:{pull.head}", pull.base_branch
    else:
        return {}
    return {} if key in watch.seen else {key: branch}


def _report(watch: Watch, view: PullView) -> Decision:
    """Says how the head stands, where that is news."""
    waited = view.now - watch.head_since
    if running := _named(view, "running"):
        return _once(watch, Tell("stalled", running)) if waited > STALLED_SECONDS else (watch, None)
    if _named(view, "failed") or view.pull.conflicts or watch.unpushed:
        return watch, None
    if not view.checks:
        return _once(watch, Tell("no checks")) if waited > NO_CHECKS_SECONDS else (watch, None)
    if cancelled := _named(view, "cancelled"):
        return _once(watch, Tell("cancelled checks", cancelled))
    return _once(watch if watch.asking == "retry" else replace(watch, asking=""), Tell("green"))


def _named(view: PullView, state: str) -> tuple[str, ...]:
    return tuple(check.name for check in view.checks if check.state == state)


def _once(watch: Watch, tell: Tell) -> Decision:
    return (watch, None) if tell.news in watch.said else (replace(watch, said=(*watch.said, tell.news)), tell)


def _ask(watch: Watch, ask: Ask, tell: Tell) -> Decision:
    return replace(watch, asking=ask, ask_number=watch.ask_number + 1), tell


def after_failure(watch: Watch, error: UserError, now: float, every: float) -> tuple[Watch, bool]:
    """The watch with a longer wait, and whether to tell the chat. That is once for each kind of trouble that lasts."""
    failures = watch.failures + 1
    retry_at = now + every * 2 ** min(failures - 1, MAX_DOUBLINGS)
    if isinstance(error, ForgeUnavailable):
        named = error.retry_at or 0
        kind, lasts = "outage", failures >= LASTING_FAILURES or named - now > LASTING_SECONDS
        retry_at = max(retry_at, named)
    else:
        # A push that someone else's has just overtaken is refused once, and the next look asks about that.
        kind, lasts = "refusal", failures > 1
    is_news = lasts and kind not in watch.troubles
    troubles = (*watch.troubles, kind) if is_news else watch.troubles
    return replace(watch, failures=failures, retry_at=retry_at, troubles=troubles), is_news
