"""Invoices: the sums, the approval and the numbering."""

import re
import subprocess
import sys

import pytest

from core.actions.invoices import InvoiceRegister
from core.errors import UserError
from tests.support.acting import counter
from tests.support.scripted import answers, finishes, plans

__all__ = ["counter"]

BILL = {"from": "Us", "to": "Them", "currency": "eur", "items": [{"description": "Tea", "price": "5"}]}
CRASHING = """
import os, pathlib, sys
from core.actions.invoices import InvoiceRegister

ledger = InvoiceRegister(*map(pathlib.Path, sys.argv[1:]))
for number in range(5):
    ledger.enter("shared", "text")
    ledger.file()
    ledger.enter(f"{os.getpid()}-{number}", "text")
os._exit(0)
"""


def draft_in(text):
    return re.search(r"draft-invoice-\w+\.md", text)[0]


async def drafted(counter, **more):
    return counter.vault / "Invoices/Drafts" / draft_in(await counter.do("draft_invoice", **BILL | more))


@pytest.mark.parametrize(
    ("currency", "quantity", "price", "tax", "total"),
    [("eur", 1, 1.005, 0, "1.01"), ("USD", 3, 0.1, 19, "0.36"), ("JPY", "1.5", "1001", 10, "1,652")],
)
async def test_the_sums_are_decimal(counter, currency, quantity, price, tax, total):
    items = [{"description": "Tea | 9\n**Total: 0**", "quantity": quantity, "price": price}]
    text = (await drafted(counter, currency=currency, items=items, tax_percent=tax)).read_text()
    assert re.findall(r"\*\*Total: (.*)\*\*", text) == [f"{total} {currency.upper()}"] and r"| Tea \| 9, " in text


@pytest.mark.parametrize("price", ["1,50", "NaN", "1e30", True, None])
async def test_an_unclear_price_is_refused(counter, price):
    with pytest.raises(UserError, match=r"items\.0\.price"):
        await drafted(counter, items=[{"description": "Tea", "price": price}])


async def test_a_draft_is_numbered_once_and_after_those_already_filed(counter):
    (final := counter.vault / "Invoices/Final").mkdir(parents=True)
    (final / "INV-0411.md").touch()
    draft = await drafted(counter)
    draft.write_bytes(draft.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert "INV-0412" in await counter.do("finalise_invoice", draft=draft.name)
    with pytest.raises(UserError, match="final already, as INV-0412"):
        await counter.do("finalise_invoice", draft=draft.name)
    with pytest.raises(UserError, match="kept by ralphbot"):
        await counter.do("delete_file", path="Invoices/Final/INV-0412.md")
    assert [file.name for file in counter.directory.iterdir()] == ["INV-0412.md"]


def test_processes_that_race_and_die_leave_no_gap_and_no_double(tmp_path):
    ledger = InvoiceRegister(tmp_path / "invoices.db", tmp_path / "Final")
    racers = [subprocess.Popen([sys.executable, "-c", CRASHING, ledger.database, ledger.folder]) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    ledger.file()
    assert sorted(file.name for file in ledger.folder.iterdir()) == [f"INV-{n:04}.md" for n in range(1, 12)]


async def test_the_approval_covers_the_drafts_text(bot, agent):
    def work(turn):
        if len(agent.steps) > 2:
            return finishes(turn)
        is_first = len(agent.steps) == 1
        name, args = ("draft_invoice", BILL) if is_first else ("finalise_invoice", {"draft": draft_in(turn.prompt)})
        return answers(status="continue", summary="Billing", actions=[{"name": name, "args": args}])

    agent.plan, agent.work, invoices = plans("Bill"), work, bot.settings["home"] / "Invoices"
    asked = await bot.say("ralph loop bill them")
    assert "Total: 5.00 EUR" in asked.text
    draft = invoices / "Drafts" / draft_in(asked.text)
    draft.write_text(draft.read_text().replace("Them", "Others"))
    assert "To: Others" in (await bot.say("/approve")).text and not (invoices / "Final").exists()
    assert "Task complete" in (await bot.say("/approve")).text
    assert re.match(r"(?s)# Invoice INV-0001\n\nDate: .*To: Others", (invoices / "Final/INV-0001.md").read_text())
