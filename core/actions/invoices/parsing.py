"""Reads an invoice back from a draft that a person may have edited. The sums in the text are never used."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import ValidationError

from core.actions.invoices.invoice import (
    DRAFT_HEADING,
    Invoice,
    InvoiceItem,
    number_text,
    price_text,
    rounded,
    unescaped,
)
from core.errors import UserError
from core.text import lazy_pattern, one_line

_SYMBOLS = {"EUR": "€", "GBP": "£", "USD": "$", "JPY": "¥"}
_COLUMNS = {"item", "quantity", "price", "amount"}

_PROPERTIES = lazy_pattern(r"\A---\n(?:.*\n)*?---\n")
_LABELLED = lazy_pattern(
    r"[*_]{0,2}(from|to|date|due|total|pay to|notes)[*_]{0,2} ?:(?:\*\*(?= |$))?(.*)", re.IGNORECASE
)
_CELL = lazy_pattern(r"((?:\\.|[^|])*+)\|")
_RULE = lazy_pattern(r"[-:| ]*")
_TAX_ROW = lazy_pattern(r"(?:tax|vat)[ ,:(]*([\d.,]+) ?\\?%\)?(?: of .*)?", re.IGNORECASE)
_MONEY = lazy_pattern(r"(?<![\d.,])\d[\d.,]*[.,]\d\d(?![.,]?\d)|[%€£$¥]|\d ?(?:EUR|GBP|USD|JPY|CHF)\b")
_DOTTED_DATE = lazy_pattern(r"\b(\d\d?)\.(\d\d?)\.(\d{4}|\d\d)\b")
_NUMBER_FORMS = {
    ".": lazy_pattern(r"-?(?:\d{1,15}|[1-9]\d{0,2}(?:[, '’]\d{3}){1,4})(?:\.\d{1,9})?", re.ASCII),
    ",": lazy_pattern(r"-?(?:\d{1,15}|[1-9]\d{0,2}(?:[. '’]\d{3}){1,4})(?:,\d{1,9})?", re.ASCII),
}
"""How a number is written, by its decimal mark."""


@dataclass(frozen=True)
class _Line:
    """A line of a draft, with its number in the file."""

    number: int
    text: str

    def refusal(self, reason: str) -> UserError:
        return UserError(f"Line {self.number}, “{one_line(self.text, 80)}”: {reason}.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Names this line in the refusal of a value."""
        try:
            yield
        except ValidationError as error:
            raise self.refusal(_fault_in(error)) from None
        except ValueError as error:
            raise self.refusal(str(error)) from None

    @property
    def cells(self) -> list[str]:
        """The line's cells, if it is a row of a table. The bars at its ends may be left out."""
        cells = [cell.strip() for cell in _CELL.findall(f"{self.text} |")]
        return cells[not cells[0] : -1 if not cells[-1] else None] if cells[1:] else []


@dataclass
class _Parts:
    """A draft's lines, sorted by what they are."""

    labelled: dict[str, _Line] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    rows: list[_Line] = field(default_factory=list)
    opening: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)
    continued: str = ""
    """The label whose text the next line would continue, as the lines of an address do."""

    def add(self, line: _Line) -> None:
        continued, self.continued = self.continued, ""
        if labelled := _LABELLED.fullmatch(line.text):
            self._add_labelled(labelled[1].lower(), labelled[2], line)
        elif line.cells:
            self.rows.append(line)
        elif continued and line.text:
            self.values[continued] += f"\n{unescaped(line.text)}"
            self.continued = continued
        elif not _RULE.fullmatch(line.text):
            self._add_paragraph(line)

    def _add_labelled(self, label: str, value: str, line: _Line) -> None:
        if label == "date":
            raise line.refusal("an invoice gets its date when it is finalised, so remove or reword this line")
        if label in self.labelled:
            raise line.refusal(f"line {self.labelled[label].number} gives that already")
        self.labelled[label], self.values[label] = line, unescaped(value).strip()
        self.continued = "" if label in ("due", "total") else label

    def _add_paragraph(self, line: _Line) -> None:
        may_be_a_charge = _MONEY.search(_DOTTED_DATE.sub("", line.text)) and not self.values.get("notes")
        if may_be_a_charge or (self.rows and "total" not in self.labelled):
            raise line.refusal("it would not count in the total. Make it a row of the table, or put it after “Notes:”")
        (self.closing if self.rows else self.opening).append(unescaped(line.text))


def parse_draft(text: str) -> Invoice:
    """The invoice that a draft describes. What is unclear is a UserError that names the line."""
    parts = _sorted_lines(text)
    for label in ("from", "to", "total"):
        if not parts.values.get(label):
            raise UserError(f"It needs a line that starts with “{label.capitalize()}:”.")
    currency = _currency(parts.labelled["total"])
    items, tax_percent = _items(parts.rows, currency)
    fields: dict[str, Any] = {
        "from": parts.values["from"],
        "to": parts.values["to"],
        "currency": currency,
        "due": _day(parts.labelled["due"], parts.values["due"]) if parts.values.get("due") else None,
        "items": items,
        "tax_percent": tax_percent,
        "pay_to": parts.values.get("pay to", ""),
        "notes": parts.values.get("notes", ""),
    }
    try:
        return Invoice(**fields, opening=tuple(parts.opening), closing=tuple(parts.closing))
    except ValidationError as error:
        line = parts.labelled.get(str(error.errors()[0]["loc"][0]).replace("_", " "))
        raise line.refusal(_fault_in(error)) if line else UserError(f"{_fault_in(error)}.") from None


def _sorted_lines(text: str) -> _Parts:
    # Obsidian puts a note's properties first. They become blank lines, so that the others keep their numbers.
    text = _PROPERTIES.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = (_Line(number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    heading = next((line for line in lines if line.text), _Line(1, ""))
    if heading.text.lower() != DRAFT_HEADING.strip().lower():
        raise heading.refusal(f"a draft starts with “{DRAFT_HEADING.strip()}”")
    parts = _Parts()
    for line in lines:
        parts.add(line)
    return parts


def _fault_in(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{fault['loc'][0]}: {fault['msg']}"


def _currency(total: _Line) -> str:
    named: set[str] = {*re.findall(r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])", total.text)}
    named |= {code for code in ("EUR", "GBP") if _SYMBOLS[code] in total.text}
    if len(named) != 1:
        raise total.refusal("it must name one currency, such as EUR")
    return named.pop()


def _day(line: _Line, written: str) -> date:
    try:
        if dotted := _DOTTED_DATE.fullmatch(written):
            return date(int(f"20{dotted[3]}"[-4:]), int(dotted[2]), int(dotted[1]))
        return date.fromisoformat(written)
    except ValueError:
        raise line.refusal("write the day as YYYY-MM-DD") from None


def _columns(rows: list[_Line]) -> list[str]:
    if not rows:
        raise UserError("It needs its table of items.")
    columns = [cell.strip("*").lower() for cell in rows[0].cells]
    if sorted(columns) not in (sorted(_COLUMNS), sorted({*_COLUMNS, "tax"})):
        raise rows[0].refusal("the columns must be Item, Quantity, Price and Amount, and Tax if the rates differ")
    return columns


def _items(rows: list[_Line], currency: str) -> tuple[list[InvoiceItem], Decimal]:
    """The items, and the tax rate of those that have none of their own."""
    columns = _columns(rows)
    items: list[InvoiceItem] = []
    rates: list[Decimal] = []
    for row in (row for row in rows[1:] if not _RULE.fullmatch(row.text)):
        if any(row.cells[len(columns) :]):
            raise row.refusal("it has more cells than the table has columns")
        cells = dict.fromkeys(columns, "") | dict(zip(columns, row.cells, strict=False))
        with row.blamed():
            if cells["quantity"] or cells["price"]:
                items.append(_item(cells, currency))
            elif tax := _TAX_ROW.fullmatch(cells["item"].strip("*")):
                rates.append(_rate(tax[1]))
                if rates[1:] and "tax" not in columns:
                    raise ValueError("a second tax rate needs a column “Tax”, with each item's rate")
            elif cells["item"].strip("*:").lower() != "subtotal":
                raise ValueError("it needs a quantity and a price")
    if not items:
        raise rows[0].refusal("the table has no item")
    return items, rates[0] if rates else Decimal()


def _item(cells: dict[str, str], currency: str) -> InvoiceItem:
    quantities = _readings(cells["quantity"] or "1", "quantity", number_text)
    bare_price = unescaped(cells["price"]).replace(currency, "").replace(_SYMBOLS.get(currency, currency), "")
    prices = _readings(bare_price, "price", partial(price_text, currency=currency))
    pairs = [(quantity, price) for quantity in quantities for price in prices]
    if pairs[1:]:
        pairs = [pair for pair in pairs if f"{rounded(pair[0] * pair[1], currency):,f}" == cells["amount"]]
    if len(pairs) != 1:
        unclear = quantities if quantities[1:] else prices
        raise ValueError(f"write {' or '.join(map(number_text, unclear))}, whichever is meant")
    rate = _rate(cells["tax"]) if "tax" in cells else None
    return InvoiceItem(description=unescaped(cells["item"]), quantity=pairs[0][0], price=pairs[0][1], tax_percent=rate)


def _rate(written: str) -> Decimal:
    rate = _readings(unescaped(written).rstrip("%％"), "tax rate", number_text)[0]
    if not 0 <= rate <= 100:
        raise ValueError("a tax rate is between 0 and 100")
    return rate


def _readings(written: str, what: str, as_in_a_draft: Callable[[Decimal], str]) -> list[Decimal]:
    """What a number can mean, lowest first. 1,250 has two meanings, unless a draft writes one of them that way."""
    text = unicodedata.normalize("NFKC", written).replace("−", "-").strip()
    readings = {
        Decimal(re.sub(rf"[^-\d{mark}]", "", text).replace(mark, "."))
        for mark, form in _NUMBER_FORMS.items()
        if form.fullmatch(text)
    }
    if not readings:
        raise ValueError(f"the {what} must be a number" if text else f"it has no {what}")
    return [number for number in readings if as_in_a_draft(number) == text] or sorted(readings)
