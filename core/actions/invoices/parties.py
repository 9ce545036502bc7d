"""Fills in what an invoice's arguments leave out, from the settings and from earlier invoices."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from core.actions.invoices.summary import InvoiceSummary, name_in


@dataclass(frozen=True)
class Business:
    """The owner's business, as the settings give it. Any part may be empty."""

    name: str = ""
    address: str = ""
    tax_id: str = ""
    currency: str = ""
    iban: str = ""
    bic: str = ""


@dataclass(frozen=True)
class Parties:
    """The business and its customers. The earlier invoices, newest first, are all the memory that there is."""

    business: Business
    earlier: Sequence[InvoiceSummary]

    def seller(self, given: str = "") -> str:
        business, sellers = self.business, [one.seller for one in self.earlier]
        name = given or business.name or next(filter(None, sellers), "")
        if not name or (business.name and not _begins_with(name, business.name)):
            return _in_full(name, sellers)
        is_bare = _key(name) == _key(business.name or name_in(name))
        name = business.name if is_bare and business.name else name
        details = f"{name}, {business.address}" if is_bare and business.address else _in_full(name, sellers)
        if business.tax_id in details:
            return details
        return f"{details.partition(', Tax ID: ')[0]}, Tax ID: {business.tax_id}"

    def buyer(self, given: str) -> str:
        return _in_full(given, (one.buyer for one in self.earlier))

    def currency(self, buyer: str = "") -> str:
        """The currency of the customer's last invoice, or else the business's, or else that of the last invoice."""
        theirs = (one.currency for one in self.earlier if same_party(one.buyer, buyer))
        return next(filter(None, (*theirs, self.business.currency, *(one.currency for one in self.earlier))), "")

    def pay_to(self, seller: str) -> str:
        if iban := self.business.iban.replace(" ", ""):
            grouped = " ".join(re.findall(".{1,4}", iban))
            return f"IBAN {grouped}, BIC {self.business.bic}" if self.business.bic else f"IBAN {grouped}"
        return next((one.pay_to for one in self.earlier if same_party(one.seller, seller)), "")

    def customers(self) -> list[str]:
        names = {_key(one.customer): one.customer for one in self.earlier if one.customer}
        return [self.buyer(name) for name in names.values()]

    def namesakes(self, buyer: str) -> list[str]:
        """The other customers who may have been meant, such as Acme Ltd for Acme."""
        (name,) = _key(name_in(buyer))
        return [one for one in self.customers() if name in _key(one)[0] and not same_party(one, buyer)]


def same_party(one: str, other: str) -> bool:
    return _key(one)[0] == _key(other)[0]


def _in_full(given: str, known: Iterable[str]) -> str:
    """The newest details that begin with what was given and say more, or else what was given."""
    return next((one for one in known if _begins_with(one, given) and _key(one) != _key(given)), given)


def _begins_with(details: str, start: str) -> bool:
    return _key(details)[: len(_key(start))] == _key(start)


def _key(details: str) -> tuple[str, ...]:
    """The parts between the commas, without the differences of case, width and spacing."""
    plain = unicodedata.normalize("NFKC", details).casefold().replace("’", "'")
    return tuple("".join(part.split()).rstrip(".") for part in re.split("[,、]", plain))
