"""The demo's stand-in for a model. Its choices are fixed; the files it writes and the commands it runs are real.

It runs inside the sandbox, so it uses the standard library only.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

Result = dict[str, object]

CURRENCIES = "AUD|BRL|CAD|CHF|CNY|EUR|GBP|INR|JPY|MXN|PLN|SEK|USD"
QUESTION = "The amounts name no currency. Which is it: EUR, USD, GBP or JPY?"

REPORT_PROGRAM = """\
import csv
from collections import Counter
from decimal import Decimal
from pathlib import Path


def totals(rows):
    sums = Counter()
    for category, amount in rows:
        sums[category] += Decimal(amount)
    return sums


if __name__ == "__main__":
    currency = Path("currency.txt").read_text().strip()
    sums = totals(csv.reader(Path("costs.csv").read_text().splitlines()))
    lines = [f"- {name}: {amount} {currency}" for name, amount in [*sums.most_common(), ("total", sums.total())]]
    Path("report.md").write_text("\\n".join(["# Trip costs", "", *lines, ""]))
"""

REPORT_TEST = """\
import unittest
from decimal import Decimal

from report import totals


class Totals(unittest.TestCase):
    def test_cents_add_up_exactly(self):
        self.assertEqual(totals([("tea", "0.10"), ("tea", "0.20")]), {"tea": Decimal("0.30")})
"""


def list_costs(prompt: str) -> Result:
    costs = dict.fromkeys(re.findall(r"\b(train|hotel|food) (\d+\.\d\d)\b", prompt))
    Path("costs.csv").write_text("".join(f"{category},{amount}\n" for category, amount in costs))
    return {"status": "done", "summary": f"Listed {len(costs)} costs.", "files": ["costs.csv"]}


def settle_currency(prompt: str) -> Result:
    answers = " ".join(re.findall("the user answered: (.*)", prompt))
    named = re.findall(rf"\b(?:{CURRENCIES})\b", answers.upper())
    if not named:
        return {"status": "ask", "summary": QUESTION}
    Path("currency.txt").write_text(f"{named[-1]}\n")
    return {"status": "done", "summary": f"The amounts are in {named[-1]}."}


def write_report(prompt: str) -> Result:
    Path("report.py").write_text(REPORT_PROGRAM)
    done: Result = {"status": "done", "summary": "Totalled the costs by category.", "files": ["report.md", "report.py"]}
    return _failure_of("report.py") or done


def check_sums(prompt: str) -> Result:
    Path("test_report.py").write_text(REPORT_TEST)
    done: Result = {"status": "done", "summary": "The test of the sums passes.", "files": ["test_report.py"]}
    return _failure_of("-m", "unittest") or done


def _failure_of(*arguments: str) -> Result | None:
    ran = subprocess.run([sys.executable, "-B", *arguments], capture_output=True, text=True, check=False)
    return {"status": "failed", "summary": ran.stderr} if ran.returncode else None


STEPS = (
    ("Data", "List the costs in a table", list_costs),
    ("Data", "Settle the currency", settle_currency),
    ("Report", "Write and run the report program", write_report),
    ("Report", "Test the sums", check_sums),
)


def take_turn(prompt: str) -> Result:
    if os.environ["RALPH_TURN"] == "plan":
        steps = [{"title": title, "phase": phase} for phase, title, _ in STEPS]
        return {"title": "Trip cost report", "steps": steps, "checks": ["grep -q 'total: 373.00' report.md"]}
    _, _, work = STEPS[int(os.environ["RALPH_STEP"]) - 1]
    return work(prompt)


if __name__ == "__main__":
    print(f"<result>{json.dumps(take_turn(sys.stdin.buffer.read().decode(errors='replace')))}</result>")
