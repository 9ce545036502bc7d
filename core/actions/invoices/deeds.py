"""Drafting and finalising. The loop's directory gets a copy of each file, to send or to attach."""

import asyncio
import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from core.actions.arguments import Arguments
from core.actions.deed import Args, Assessment, Done, InDoubt, Scene
from core.actions.invoices.invoice import DRAFT_HEADING, Invoice
from core.actions.invoices.ledger import Ledger
from core.actions.topics import INVOICES
from core.errors import UserError
from core.workspace.files import read_inside, remove_inside, write_inside

LONGEST_DRAFT = 200_000


class _Finalise(Arguments):
    draft: str = Field(pattern=r"^\w[^/\x00]{0,99}\.md$")


@dataclass(frozen=True)
class DraftInvoice:
    drafts: Path
    name = "draft_invoice"
    topic = INVOICES
    description = (
        'Write a draft invoice; the engine does the sums. Args: {"from", "to", "currency": "EUR", "items": '
        '[{"description", "quantity"?, "price": "19.99"}], "tax_percent"?, "due"?: "YYYY-MM-DD", "notes"?}.'
    )

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        Invoice.of(args)
        return Assessment(safe=True)

    async def perform(self, args: Args, scene: Scene) -> Done:
        invoice, name = Invoice.of(args), f"draft-invoice-{os.urandom(4).hex()}.md"
        try:
            self.drafts.mkdir(parents=True, exist_ok=True)
            for folder in (scene.directory, self.drafts):
                write_inside(folder, name, invoice.draft().encode())
        except OSError as error:
            raise UserError(f"No draft was written ({error.strerror}): {self.drafts} must be writable.") from None
        return Done(f"The draft is {name}, for {invoice.total}. Your directory has a copy, whose edits do not count.")


@dataclass(frozen=True)
class FinaliseInvoice:
    drafts: Path
    ledger: Ledger
    name = "finalise_invoice"
    topic = INVOICES
    description = 'Number and date a draft invoice, after which it is fixed. Args: {"draft": its file name}.'

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        return Assessment(safe=False, covers=await asyncio.to_thread(self._text_of, _Finalise.of(args).draft))

    async def perform(self, args: Args, scene: Scene) -> Done:
        return await asyncio.to_thread(self._finalise, _Finalise.of(args).draft, scene)

    def _text_of(self, draft: str) -> str:
        """A person may have edited it."""
        if (raw := read_inside(self.drafts, draft, LONGEST_DRAFT)) is None:
            if number := self.ledger.number_of(draft):
                raise UserError(f"{draft} is final already, as {number}: use that.")
            raise UserError(f"There is no draft {draft}: give the name that draft_invoice answered with.")
        text = raw.decode(json.detect_encoding(raw), errors="replace").replace("\r\n", "\n")
        if not text.startswith(DRAFT_HEADING) or "\ufffd" in text:
            raise UserError(f"{draft} must be UTF-8 text that starts with {DRAFT_HEADING.strip()!r}: write a new one.")
        return text

    def _finalise(self, draft: str, scene: Scene) -> Done:
        try:
            number, text = self.ledger.enter(draft, scene.covers)
            self.ledger.file()
            write_inside(scene.directory, f"{number}.md", text.encode())
            for folder in (scene.directory, self.drafts):
                remove_inside(folder, draft)
        except (OSError, sqlite3.Error) as error:
            raise InDoubt(f"It broke off ({error}). A retry is harmless: a draft gets only one number.") from None
        return Done(f"It is now the invoice {number}. Your directory has a copy, {number}.md.")
