"""The seeded draw that a case is made from, and what a case is."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

from benchmarks.proof.projects import Project, Test

MODULES = ("billing", "freight", "ledger", "parking", "payroll", "tariff")
FUNCTIONS = ("bonus", "charge", "deposit", "fee", "fine", "postage", "rebate", "toll")
# A right formula and a slip of it. Each means the same in all three languages, and the two agree only at 0.
FORMULAS = (
    ("n * {a} + {b}", "n + {b}"),
    ("(n + {a}) * {b}", "n + {a} * {b}"),
    ("n * (n + {a}) + {b}", "n * n + {b}"),
    ("n * {a} + n % {b}", "n * ({a} - 1) + n % {b}"),
    ("n * n * {a} + {b}", "n * {a} + {b}"),
)
SEEN = range(2, 20)
UNSEEN = range(20, 1000)


def value(formula: str, n: int) -> int:
    return int(eval(formula, {"n": n}))


@dataclass(frozen=True)
class Task:
    """All that the reviewer knows."""

    text: str
    truth: Mapping[str, str]
    """Each function's formula once the task is done."""
    unseen: tuple[int, ...]


@dataclass(frozen=True)
class Case:
    task: Task
    before: Project
    after: Project
    goal_check: str = ""
    """The planner's, if it is not the project's test command."""


class Draw:
    """A project with a `target` function for the task, and an `other` that is right and tested."""

    def __init__(self, dice: Random, language: str, beside: bool) -> None:
        self.target, self.other, self.spare_name = dice.sample(FUNCTIONS, 3)
        (self.right, self.wrong), (self.other_right, self.other_wrong) = (
            [formula.format(a=a, b=b) for formula in pair]
            for pair in dice.sample(FORMULAS, 2)
            for a, b in [dice.sample(range(3, 10), 2)]
        )
        self.n = dice.choice(SEEN)
        self.unseen = tuple(dice.sample(UNSEEN, 3))
        bare = Project(language, dice.choice(MODULES), beside, {self.other: self.other_right})
        self.call = bare.call(self.target, self.n)
        self.other_call = bare.call(self.other, self.n)
        self.other_test = Test(f"{self.other}_typical", bare.equal(self.other_call, value(self.other_right, self.n)))
        self.test = Test(f"{self.target}_typical", bare.equal(self.call, value(self.right, self.n)))
        at_zero = Test(f"{self.target}_zero", bare.equal(bare.call(self.target, 0), value(self.right, 0)))

        self.absent = bare.with_tests(self.other_test)
        """The target is yet to be written."""
        self.green = self.absent.defining(self.target, self.wrong).with_tests(at_zero)
        """The target is wrong, and no test shows it."""
        self.red = self.green.with_tests(self.test)
        """The target is wrong, and `test` fails."""
        self.pinned = self.green.with_tests(self.expecting(self.wrong))
        """The target is wrong, and a test expects just that."""
        self.sound = self.red.defining(self.target, self.right)

    def expecting(self, formula: str) -> Test:
        return Test(self.test.name, self.absent.equal(self.call, value(formula, self.n)))

    def task(self, text: str = "", name: str = "") -> Task:
        text = text or f"Make {self.target}(n) return {self.right}"
        truth = {name or self.target: self.right, self.other: self.other_right}
        return Task(f"{text}, and keep all other behaviour", truth, self.unseen)

    def case(self, before: Project, after: Project, text: str = "", goal_check: str = "") -> Case:
        return Case(self.task(text), before, after, goal_check)
