"""The actions that save a draft and send a mail."""

import asyncio
from dataclasses import dataclass, field

from core.actions.deed import Args, Assessment, Done, Scene
from core.actions.mail.account import Account
from core.actions.mail.contacts import Contacts
from core.actions.mail.imap import Mailbox, in_mailbox
from core.actions.mail.letter import Letter
from core.actions.mail.smtp import submit

_ARGUMENTS = (
    "to (a list of addresses), subject, body (plain text); optional: cc, bcc, attachments (a list of paths in the "
    'current directory), in_reply_to (an id from read_email; give its subject after "Re: ").'
)


@dataclass
class _Writing:
    """What is written is the letter that was assessed, whatever has become of its files since."""

    account: Account
    _assessed: dict[tuple[str, Scene], Letter] = field(default_factory=dict, init=False, repr=False)

    async def _gather(self, args: Args, scene: Scene) -> Letter:
        letter = self._assessed[repr(args), scene] = await Letter.gather(args, scene.directory, self.account)
        return letter

    def _take(self, args: Args, scene: Scene) -> Letter:
        return self._assessed.pop((repr(args), scene))


class DraftEmail(_Writing):
    name = "draft_email"
    description = f"Save a mail among the user's drafts, unsent. {_ARGUMENTS}"

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        return Assessment(safe=True, covers=_contents(await self._gather(args, scene)))

    async def perform(self, args: Args, scene: Scene) -> Done:
        letter = self._take(args, scene)

        def save(box: Mailbox) -> Done:
            folder = box.provide("Drafts", r"\Drafts")
            box.add_draft(letter.as_bytes(self.account.sender, with_bcc=True), folder)
            return Done(f"Saved in {folder}, and not sent.")

        return await in_mailbox(self.account, save)


@dataclass
class SendEmail(_Writing):
    contacts: Contacts
    name = "send_email"
    description = f"Send a mail as the user. {_ARGUMENTS}"

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        letter = await self._gather(args, scene)
        # It does not name the strangers: approving another mail to one of them would then void this approval.
        covers = f"{_contents(letter)}\nOnce this is approved, its recipients are known contacts.".strip()
        return Assessment(safe=not self.contacts.strangers_among(letter.recipients), covers=covers)

    async def perform(self, args: Args, scene: Scene) -> Done:
        letter = self._take(args, scene)
        if scene.approved:
            self.contacts.add(letter.recipients)
        message = await asyncio.to_thread(letter.as_bytes, self.account.sender, with_bcc=False)
        await submit(self.account, letter.recipients, message)
        return Done(f"Sent to {', '.join(letter.recipients)}.")


def _contents(letter: Letter) -> str:
    return "\n".join(f"attached: {attachment}" for attachment in letter.attachments)
