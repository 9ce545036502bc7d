"""What one run of one check found: the readers collect it in `RunResults`, and it ends as a `Report`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from core.checks.readers.excerpt import error_first
from core.text import both_ends, one_line, printable

Status = Literal["passed", "failed", "skipped"]
Kind = Literal["tests", "lint", "other"]
_DETAIL_LENGTH = 800
_MAX_DETAILS = 20_000


@dataclass(frozen=True)
class Report:
    """The result of one run of a check: its exit code, tests, findings and output."""

    exit_code: int
    trouble: str = ""
    """Why the run could not be judged; empty when it could."""
    tests: Mapping[str, Status] | None = None
    """By stable identity; None when the command gave no test report."""
    findings: Mapping[str, int] | None = None
    """How often each "file: rule: message", or each normalised line of an unknown failure, came up."""
    kind: Kind = "other"
    details: Mapping[str, str] = field(default_factory=dict)
    """Short failure text by test or finding, with the original line numbers."""
    output: str = ""
    """Both ends of what the command printed."""
    cannot_start: bool = False
    """Whether the trouble is that a program is missing."""


class UnreadableError(Exception):
    """A test report exists but cannot be relied on."""


@dataclass
class RunResults:
    """Collects the tests and lint findings of one run of a check.

    A test's identity is its parts joined by `::`. A file or group that fails as a whole goes by its own part.
    """

    roots: tuple[str, ...] = ()
    has_tests: bool = False
    tests: dict[str, Status] = field(default_factory=dict)
    findings: Counter[str] = field(default_factory=Counter)
    details: dict[str, str] = field(default_factory=dict)
    titles: Counter[str] = field(default_factory=Counter)
    """The TAP titles that hooks reported, which count once if the command prints them too."""
    _namesakes: Counter[str] = field(default_factory=Counter)

    def test(self, name: str, status: Status, detail: str = "") -> str:
        """Records a test and returns its identity, which is numbered if the name is taken."""
        self.has_tests = True
        identity = name = printable(self.relative(name)).replace("\n", " ")
        while identity in self.tests:
            self._namesakes[name] += 1
            identity = f"{name} #{self._namesakes[name] + 1}"
        self.tests[identity] = status
        if status == "failed":
            self.explain_failure(identity, detail)
        return identity

    def explain_failure(self, identity: str, output: str) -> None:
        """Adds all that a failed test printed, with the error and its place moved to the front."""
        self.explain(identity, error_first(printable(self.relative(output))))

    def finding(self, identity: str, detail: str) -> None:
        identity = one_line(identity, 500)
        self.findings[identity] += 1
        self.explain(identity, detail)

    def explain(self, identity: str, detail: str) -> None:
        known = self.details.get(identity, "")
        if detail.strip() and (known or len(self.details) < _MAX_DETAILS):
            text = f"{known}\n{printable(self.relative(detail))}".strip()
            self.details[identity] = both_ends(text, _DETAIL_LENGTH)

    def relative(self, text: str) -> str:
        for root in self.roots:
            text = text.replace(f"{root}/", "")
        return text
