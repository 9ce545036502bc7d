"""Where a loop's review stands, with the checks that the reviewer wrote and the worker has not seen."""

from dataclasses import dataclass, field
from typing import Literal

from core.loop.verdict import Proof

Fault = Literal["work", "check", "either"]


@dataclass(frozen=True)
class HiddenFile:
    """A file of the reviewer's. It is in the directory only during a review, and while its checks run."""

    path: str
    text: str
    executable: bool = False


@dataclass(frozen=True)
class Opinion:
    """The reviewer's word, which counts once its checks have run. With an approval, the findings are remarks."""

    approved: bool
    findings: tuple[str, ...] = ()


@dataclass(frozen=True)
class FailedCheck:
    """A reviewer's check that did not pass. `fault` says whether the work or the check is to blame."""

    command: str
    problem: str
    fault: Fault = "work"


@dataclass(frozen=True)
class Review:
    """Where the review stands. `findings` await a work turn, and `overruled` means that the user accepted the work."""

    outcome: Literal["due", "approved", "overruled"] = "due"
    findings: tuple[str, ...] = ()
    refusals: int = 0
    earlier_findings: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    files: tuple[HiddenFile, ...] = ()
    opinion: Opinion | None = None
    """It waits for the checks to run."""
    proof: Proof = field(default_factory=Proof)
    returned: tuple[str, ...] = ()
    """What the reviewer must put right in its own checks."""
    returns: int = 0
    """How often checks have gone back to the reviewer since the last work turn."""
    confirmed: tuple[str, ...] = ()
    """The checks that went back for a failure which might be their own. If they fail again, that is a finding."""
    dropped: tuple[str, ...] = ()
    """The checks that the last review was concluded without, since the reviewer did not mend them."""
