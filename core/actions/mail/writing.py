"""The actions that save a draft and send a mail."""

import asyncio
from dataclasses import dataclass

from core.actions.deed import Args, Assessment, Done, Scene
from core.actions.mail.account import Account
from core.actions.mail.contacts import Contacts
from core.actions.mail.imap import Mailbox, in_mailbox
from core.actions.mail.letter import Letter
from core.actions.mail.smtp import submit
from core.actions.topics import MAIL
from core.errors import UserError

# It does not name the strangers: approving another mail to one of them would then void this approval.
_BECOME_KNOWN = "Once this is approved, its recipients are known contacts."
_ARGUMENTS = (
    "to (a list of addresses), subject, body (plain text); optional: cc, bcc, attachments (a list of paths in the "
    'current directory), in_reply_to (an id from read_email; give its subject after "Re: ").'
)


@dataclass(frozen=True)
class DraftEmail:
    account: Account
    name = "draft_email"
    topic = MAIL
    description = f"Save a mail among the user's drafts, unsent. {_ARGUMENTS}"

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        letter = await Letter.gather(args, scene, self.account)
        return Assessment(safe=True, covers="\n".join(letter.digests))

    async def perform(self, args: Args, scene: Scene) -> Done:
        letter = await _as_assessed(args, scene, self.account)

        def save(box: Mailbox) -> Done:
            folder = box.provide("Drafts", r"\Drafts")
            box.add_draft(letter.as_bytes(self.account.sender, with_bcc=True), folder)
            return Done(f"Saved in {folder}, and not sent.")

        return await in_mailbox(self.account, save)


@dataclass(frozen=True)
class SendEmail:
    account: Account
    contacts: Contacts
    name = "send_email"
    topic = MAIL
    description = f"Send a mail as the user. {_ARGUMENTS}"

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        letter = await Letter.gather(args, scene, self.account)
        strangers = self.contacts.strangers_among(letter.recipients)
        return Assessment(safe=not strangers, covers="\n".join([*letter.digests, _BECOME_KNOWN]))

    async def perform(self, args: Args, scene: Scene) -> Done:
        letter = await _as_assessed(args, scene, self.account)
        if scene.approved:
            self.contacts.add(letter.recipients)
        message = await asyncio.to_thread(letter.as_bytes, self.account.sender, with_bcc=False)
        await submit(self.account, letter.recipients, message)
        return Done(f"Sent to {', '.join(letter.recipients)}.")


async def _as_assessed(args: Args, scene: Scene, account: Account) -> Letter:
    letter = await Letter.gather(args, scene, account)
    if not set(letter.digests) <= set(scene.covers.splitlines()):
        raise UserError("Nothing was done, since an attachment has just changed: ask again.")
    return letter
