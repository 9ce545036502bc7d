"""Invoices: their sums and text, their numbering, and the actions that draft and finalise them."""

import asyncio
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from core.actions.handler import ActionContext, ActionResult, Args, Arguments, Assessment, InDoubt
from core.actions.topics import INVOICES
from core.decoding import decode
from core.errors import UserError
from core.files import read_inside, remove_inside, sync, write_inside
from core.text import printable

DRAFT_HEADING = "# Draft invoice\n"
# The currencies of ISO 4217 that do not have two decimal places.
_PLACES = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}

_TABLE = """
    CREATE TABLE IF NOT EXISTS invoices (
        number INTEGER PRIMARY KEY, day TEXT, draft TEXT, text TEXT, filed INTEGER DEFAULT 0, UNIQUE (draft, text)
    )
"""
_FILE_NAME = re.compile(r"INV-(\d{1,12})\.md", re.IGNORECASE)

MAX_DRAFT_LENGTH = 200_000


def _plain_line(words: str) -> str:
    """Puts text on one line and escapes its markup, so that it cannot pass for a row or a total."""
    line = ", ".join(filter(None, (part.strip(" ,") for part in printable(words).splitlines())))
    return re.sub(r"[\\|<\[*`~%$]", r"\\\g<0>", line)


Words = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), AfterValidator(_plain_line)
]


class InvoiceItem(Arguments):
    """One row of an invoice."""

    description: Words
    quantity: Decimal = Field(default=Decimal(1), gt=0, max_digits=10, decimal_places=4)
    price: Decimal = Field(max_digits=15, decimal_places=4)


class Invoice(Arguments):
    """An invoice's contents, with its sums and its Markdown text."""

    seller: Words = Field(alias="from")
    buyer: Words = Field(alias="to")
    currency: Annotated[str, StringConstraints(pattern="^[A-Za-z]{3}$", to_upper=True)]
    items: list[InvoiceItem] = Field(min_length=1, max_length=100)
    tax_percent: Decimal = Field(default=Decimal(0), ge=0, le=100, decimal_places=3)
    due: date | None = None
    notes: Annotated[str, Field(max_length=2000), AfterValidator(_plain_line)] = ""

    @property
    def subtotal(self) -> Decimal:
        return sum(map(self._amount, self.items), Decimal())

    @property
    def tax(self) -> Decimal:
        return self._rounded(self.subtotal * self.tax_percent / 100)

    @property
    def total(self) -> str:
        return f"{self.subtotal + self.tax:,f} {self.currency}"

    def draft(self) -> str:
        rows = ["| Item | Quantity | Price | Amount |", "|---|--:|--:|--:|", *map(self._row, self.items)]
        if self.tax_percent:
            rows += [f"| Subtotal | | | {self.subtotal:,f} |", f"| Tax, {self.tax_percent:f}% | | | {self.tax:,f} |"]
        parts = [
            f"From: {self.seller}",
            f"To: {self.buyer}",
            f"Due: {self.due}" if self.due else "",
            "\n".join(rows),
            f"**Total: {self.total}**",
            self.notes and f"Notes: {self.notes}",
        ]
        return DRAFT_HEADING + "".join(f"\n{part}\n" for part in parts if part)

    def _row(self, item: InvoiceItem) -> str:
        price = rounded if (rounded := self._rounded(item.price)) == item.price else item.price
        return f"| {item.description} | {item.quantity:,f} | {price:,f} | {self._amount(item):,f} |"

    def _amount(self, item: InvoiceItem) -> Decimal:
        return self._rounded(item.quantity * item.price)

    def _rounded(self, amount: Decimal) -> Decimal:
        return amount.quantize(Decimal(10) ** -_PLACES.get(self.currency, 2), ROUND_HALF_UP)


def final_text(draft: str, number: str, day: str) -> str:
    return f"# Invoice {number}\n\nDate: {day}\n{draft.removeprefix(DRAFT_HEADING)}"


@dataclass(frozen=True)
class InvoiceRegister:
    """Numbers final invoices in a SQLite database, and writes each to a read-only file."""

    database: Path
    folder: Path

    def enter(self, draft: str, text: str) -> tuple[str, str]:
        """Registers a draft, and returns its number and final text. The same draft gets the same again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._transaction() as db:
            (last,) = db.execute("SELECT coalesce(max(number), 0) FROM invoices").fetchone()
            entry = (max(last, self._last_filed()) + 1, date.today().isoformat(), draft, text)
            db.execute("INSERT OR IGNORE INTO invoices (number, day, draft, text) VALUES (?, ?, ?, ?)", entry)
            number, day = db.execute("SELECT number, day FROM invoices WHERE draft=? AND text=?", entry[2:]).fetchone()
        return _invoice_name(number), final_text(text, _invoice_name(number), day)

    def file(self) -> None:
        """Writes each invoice that has no file yet, including those from before a crash."""
        with self._transaction() as db:
            for number, day, text in db.execute("SELECT number, day, text FROM invoices WHERE NOT filed").fetchall():
                file = self.folder / f"{_invoice_name(number)}.md"
                write_inside(self.folder, file.name, final_text(text, file.stem, day).encode())
                file.chmod(0o444)
                sync(file, self.folder)
            db.execute("UPDATE invoices SET filed = 1 WHERE NOT filed")

    def number_of(self, draft: str) -> str | None:
        if not self.database.exists():
            return None
        with self._transaction() as db:
            (number,) = db.execute("SELECT max(number) FROM invoices WHERE draft=?", (draft,)).fetchone()
        return _invoice_name(number) if number else None

    def _last_filed(self) -> int:
        """The highest number among the files, since the folder may be older than the database."""
        names = (_FILE_NAME.fullmatch(file.name) for file in self.folder.iterdir())
        return max((int(name[1]) for name in names if name), default=0)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.database, timeout=60, isolation_level=None)) as db, db:
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE")
            db.execute(_TABLE)
            yield db


def _invoice_name(number: int) -> str:
    return f"INV-{number:04}"


class _FinaliseArguments(Arguments):
    """The arguments of `finalise_invoice`."""

    draft: str = Field(pattern=r"^\w[^/\x00]{0,99}\.md$")


@dataclass(frozen=True)
class DraftInvoice:
    """The action that writes a draft invoice."""

    drafts: Path
    name = "draft_invoice"
    topic = INVOICES
    description = (
        'Write a draft invoice; the engine does the sums. Args: {"from", "to", "currency": "EUR", "items": '
        '[{"description", "quantity"?, "price": "19.99"}], "tax_percent"?, "due"?: "YYYY-MM-DD", "notes"?}.'
    )

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        Invoice.of(args)
        return Assessment(safe=True)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        invoice = Invoice.of(args)
        name = f"draft-invoice-{os.urandom(4).hex()}.md"
        try:
            self.drafts.mkdir(parents=True, exist_ok=True)
            for folder in (context.directory, self.drafts):
                write_inside(folder, name, invoice.draft().encode())
        except OSError as error:
            raise UserError(f"No draft was written ({error.strerror}): {self.drafts} must be writable.") from None
        return ActionResult(
            f"The draft is {name}, for {invoice.total}. Your directory has a copy, whose edits do not count."
        )


@dataclass(frozen=True)
class FinaliseInvoice:
    """The action that gives a draft invoice its number and date."""

    drafts: Path
    ledger: InvoiceRegister
    name = "finalise_invoice"
    topic = INVOICES
    description = 'Number and date a draft invoice, after which it is fixed. Args: {"draft": its file name}.'

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        return Assessment(safe=False, covers=await asyncio.to_thread(self._text_of, _FinaliseArguments.of(args).draft))

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        return await asyncio.to_thread(self._finalise, _FinaliseArguments.of(args).draft, context)

    def _text_of(self, draft: str) -> str:
        """Reads a draft as it is now, since a person may have edited it."""
        if (raw := read_inside(self.drafts, draft, MAX_DRAFT_LENGTH)) is None:
            if number := self.ledger.number_of(draft):
                raise UserError(f"{draft} is final already, as {number}: use that.")
            raise UserError(f"There is no draft {draft}: give the name that draft_invoice answered with.")
        text = decode(raw) or ""
        if not text.startswith(DRAFT_HEADING):
            raise UserError(f"{draft} must be text that starts with {DRAFT_HEADING.strip()!r}: write a new one.")
        return text

    def _finalise(self, draft: str, context: ActionContext) -> ActionResult:
        try:
            number, text = self.ledger.enter(draft, context.covers)
            self.ledger.file()
            write_inside(context.directory, f"{number}.md", text.encode())
            for folder in (context.directory, self.drafts):
                remove_inside(folder, draft)
        except (OSError, sqlite3.Error) as error:
            raise InDoubt(f"It broke off ({error}). A retry is harmless: a draft gets only one number.") from None
        return ActionResult(f"It is now the invoice {number}. Your directory has a copy, {number}.md.")
