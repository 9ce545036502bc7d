"""What one run of one check found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "failed", "skipped"]
Kind = Literal["tests", "lint", "other"]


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
