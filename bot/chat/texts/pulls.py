"""What the chat is told of a push and its pull request."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot.chat.texts.spans import Part, code, lines, message, quoted
from core.messages import Button, Message, Span
from core.projects.forges.api import ForgeRefused
from core.projects.forges.protocol import Forge, MergeMethod
from core.projects.outgoing import CommitSummary
from core.text import count, one_line, printable
from storage.sqlite.pulls import PullRecord

if TYPE_CHECKING:
    from bot.chat.pull_requests import Published

LISTED = 8
SUBJECT_LENGTH = 80
SHOWN_FOR = "commit:"
"""Begins the word by which a button's /merge names the commit that it was shown for."""


def merge_button(record: PullRecord) -> Button:
    """A button that merges the commit last pushed, and no later one."""
    return Button("Merge", f"/merge {SHOWN_FOR}{record.commit[:12]}", record.loop)


def link(record: PullRecord) -> Span:
    return Span(record.url, "link")


def published(done: "Published", forge: Forge | None) -> Message:
    record, pushed = done.record, done.pushed
    where: Part = [code(record.branch), " to ", quoted(record.repository or record.remote)]
    amount = f", with {count(len(pushed.sent), 'new commit')}:" if pushed.sent else ". It had no new commits."
    own = count(len(pushed.users_own), "unpushed commit")
    warning = lines(f"⚠️ It also carries {own} of your own, from before the loop:", _listed(pushed.users_own))
    text = lines(
        ["Pushed ", where, amount],
        _listed([commit for commit in pushed.sent if commit not in pushed.users_own]),
        warning if pushed.users_own else "",
        _outcome(done, forge),
    )
    buttons = [Button("Watch", "/watch", record.loop), merge_button(record)] if done.pull else []
    return message(text, buttons=buttons, loop=record.loop)


def _listed(commits: Sequence[CommitSummary]) -> Part:
    rows: list[Part] = [["• ", quoted(one_line(printable(each.subject), SUBJECT_LENGTH))] for each in commits[:LISTED]]
    return lines(*rows, f"and {len(commits) - LISTED:,} more" if commits[LISTED:] else "")


def _outcome(done: "Published", forge: Forge | None) -> Part:
    if done.failure:
        # The request that was refused may have been one that only reads.
        is_denied = isinstance(done.failure, ForgeRefused) and done.failure.status == 403
        again = "Send /pr again once the token has write access." if is_denied else "/pr tries again."
        return ["The pull request failed. ", quoted(str(done.failure)), f" The branch is safe. {again}"]
    if not forge:
        return "Open a pull request for it there, if it has none yet."
    if not done.pull:
        return f"Set {forge.token_variable}, and /pr will open a pull request too."
    if not done.is_new:
        kept = "\nSomeone has edited its description, so I left that as it is." if done.description_was_edited else ""
        return ["Its pull request is already open: ", link(done.record), kept]
    opened = "Opened a draft pull request" if done.pull.is_draft else "It allows no drafts, so I opened a pull request"
    return [opened, " into ", code(done.pull.base_branch), ": ", link(done.record)]


def merged(record: PullRecord, method: MergeMethod, checks: int | None) -> Part:
    if checks is None:
        return ["That pull request is already merged: ", link(record)]
    verb = "Squashed and merged " if method == "squash" else "Merged "
    what: Part = [verb, code(record.commit[:7]), " into ", code(record.base_branch), ": ", link(record)]
    return lines(what, f"{count(checks, 'check')} had passed." if checks else "It had no checks besides the gate's.")


def standing(record: PullRecord) -> Part:
    """The line of /status for a loop that is in a pull request."""
    return ["Merged: " if record.is_merged else "Pull request: ", link(record)]


def still_has_the_change(record: PullRecord) -> Part:
    """The warning that goes with an /undo of a step that has been pushed."""
    if record.is_merged:
        return ["⚠️ That change has been merged, and stays in ", code(record.base_branch), ": ", link(record)]
    branch = code(record.branch)
    return ["⚠️ The pushed branch ", branch, " still has that change. Once it is undone here, /pr takes it out there."]
