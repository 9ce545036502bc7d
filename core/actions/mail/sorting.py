"""The action that marks, labels and archives mail. It can delete none."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from core.actions.handler import ActionContext, ActionResult, Args, Arguments, Assessment
from core.actions.mail.account import Account
from core.actions.mail.imap import Id, Line, Mailbox, OneOrMore, in_mailbox
from core.actions.topics import MAIL
from core.compat import renamed
from core.errors import UserError
from core.text import count

_BINS = ("trash", "bin", "junk", "spam", "deleted items", "deleted messages")


class Sorting(Arguments):
    ids: Annotated[tuple[Id, ...], OneOrMore, Field(min_length=1, max_length=200)]
    mark: Literal["read", "unread", "flagged", "unflagged"] | None = None
    label: Line = ""
    archive: bool = False

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.mark or self.label or self.archive):
            raise ValueError("give mark, label or archive")
        return self

    def carry_out(self, box: Mailbox) -> str:
        uids, done = box.find(self.ids, writable=True), []
        label = self.label and self._folder_for_label(box)
        if self.mark:
            box.flag(uids, r"\Seen" if "read" in self.mark else r"\Flagged", on=not self.mark.startswith("un"))
            done.append(f"marked {self.mark}")
        if label:
            box.copy(uids, label)
            done.append(f"labelled {label}")
        if self.archive:
            box.move(uids, archive := box.provide("Archive", r"\Archive", r"\All"))
            done.append(f"moved to {archive}, under new ids")
        return f"{count(len(set(self.ids)), 'message')} {', '.join(done)}."

    def _folder_for_label(self, box: Mailbox) -> str:
        """On Gmail, a copy into the bin takes the message out of every other folder."""
        is_bin = self.label.lower() in _BINS
        if is_bin or (folder := box.provide(self.label)) in box.folders_for(r"\Trash", r"\Junk"):
            raise UserError(
                f"Nothing was done: mail in {self.label} gets deleted. Choose another label, or archive it."
            )
        return folder


@renamed(scene="context")
@dataclass(frozen=True)
class SortEmail:
    account: Account
    name = "sort_email"
    topic = MAIL
    description = (
        "Mark, label or archive mail. ids (a list, from read_email), and any of: mark (read, unread, flagged or "
        "unflagged), label (a folder that gets a copy), archive: true (this changes the ids, so reply first)."
    )

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        Sorting.of(args)
        return Assessment(safe=True)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        return ActionResult(await in_mailbox(self.account, Sorting.of(args).carry_out))
