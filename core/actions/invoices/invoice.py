"""An invoice's sums and its text, which is Markdown."""

import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from core.actions.arguments import Arguments
from core.text import printable

DRAFT_HEADING = "# Draft invoice\n"
# The currencies of ISO 4217 that do not have two decimal places.
_PLACES = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}


def _as_text(words: str) -> str:
    """On one line and without markup, so that it cannot pass for a row or a total."""
    line = ", ".join(filter(None, (part.strip(" ,") for part in printable(words).splitlines())))
    return re.sub(r"[\\|<\[*`~%$]", r"\\\g<0>", line)


Words = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), AfterValidator(_as_text)
]


class Item(Arguments):
    description: Words
    quantity: Decimal = Field(default=Decimal(1), gt=0, max_digits=10, decimal_places=4)
    price: Decimal = Field(max_digits=15, decimal_places=4)


class Invoice(Arguments):
    seller: Words = Field(alias="from")
    buyer: Words = Field(alias="to")
    currency: Annotated[str, StringConstraints(pattern="^[A-Za-z]{3}$", to_upper=True)]
    items: list[Item] = Field(min_length=1, max_length=100)
    tax_percent: Decimal = Field(default=Decimal(0), ge=0, le=100, decimal_places=3)
    due: date | None = None
    notes: Annotated[str, Field(max_length=2000), AfterValidator(_as_text)] = ""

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

    def _row(self, item: Item) -> str:
        price = rounded if (rounded := self._rounded(item.price)) == item.price else item.price
        return f"| {item.description} | {item.quantity:,f} | {price:,f} | {self._amount(item):,f} |"

    def _amount(self, item: Item) -> Decimal:
        return self._rounded(item.quantity * item.price)

    def _rounded(self, amount: Decimal) -> Decimal:
        return amount.quantize(Decimal(10) ** -_PLACES.get(self.currency, 2), ROUND_HALF_UP)


def final_text(draft: str, number: str, day: str) -> str:
    return f"# Invoice {number}\n\nDate: {day}\n{draft.removeprefix(DRAFT_HEADING)}"
