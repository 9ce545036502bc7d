"""What the checks found before any work, kept where the agent cannot write."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core.checks.report import Report
from core.errors import UserError
from core.files import from_keys, replace_whole, to_keys
from core.loop.verdict import Check

VERSION = 1
FILE_NAME = "baseline.json"
# The file's keys, each with the field that it fills. A field may be renamed, and its key never.
_KEYS = {
    "detected": "detected",
    "files": "files",
    "named": "named",
    "commands": "commands",
    "added": "added",
    "commit": "commit",
    "left_out": "left_out",
    "unready": "unready",
    "subfolders": "subfolders",
    "accepted": "accepted",
}
_REPORT_KEYS = {
    "exit_code": "exit_code",
    "trouble": "trouble",
    "tests": "tests",
    "findings": "findings",
    "kind": "kind",
    "cannot_start": "cannot_start",
}
_OUTPUT_KEYS = {"details": "details", "output": "output"}
_CURE = "Start the loop again or, for `verify`, run it with --write-baseline."


@dataclass(frozen=True)
class Baseline:
    """The checks' reports on the starting commit, with the hashes of the test files."""

    reports: Mapping[str, Report]
    """Each command's report."""
    detected: bool
    """Whether the commands were found in the project, rather than given."""
    files: Mapping[str, str]
    """The hash of each test file and runner setting."""
    named: Mapping[str, str] = field(default_factory=dict)
    """The hash of each file that a check's command names, from when the gate first met that command."""
    commands: Sequence[str] = ()
    """The commands whose files are in `named`."""
    added: Sequence[str] = ()
    """The tests that came later, and passed in work that the gate accepted."""
    commit: str = ""
    """The commit that it was taken on. Empty where there is no history."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The detected commands that could not start, each with the reason."""
    unready: Sequence[str] = ()
    """The commands that could not start or load their tests, and whose baseline has not been taken again."""
    subfolders: bool = False
    """Whether it covers the packages in subfolders. Those that older versions wrote do not."""
    accepted: str = ""
    """The digest of the test files' changes in the last work that the gate accepted."""

    def report_of(self, check: Check) -> Report | None:
        return self.reports.get(check.replaces) or self.reports.get(check.command)

    def to_compare_with(self, check: Check, now: Report) -> Report:
        if (before := self.report_of(check)) is None:
            return self.stand_in(now)
        if self.subfolders or before.tests is not None or not (now.tests and before.findings):
            return before
        # An older version kept only the output of this runner, where a test that failed is named.
        output = "\n".join(before.findings)
        failed = [name for name in now.tests if all(word in output for word in name.rpartition("::")[2].split())]
        return Report(before.exit_code, tests=dict.fromkeys(failed, "failed"))

    def stand_in(self, now: Report) -> Report:
        """The baseline of a command that came later: what the other commands knew of the tests that it runs."""
        running = now.tests or {}
        results = (result for report in self.reports.values() for result in (report.tests or {}).items())
        known = {name: status for name, status in results if name in running}
        return Report(int("failed" in known.values()), tests=known)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        replace_whole(folder / FILE_NAME, self.encoded())

    def encoded(self, *, with_output: bool = False) -> bytes:
        keys = _REPORT_KEYS | _OUTPUT_KEYS if with_output else _REPORT_KEYS
        reports = {command: to_keys(report, keys) for command, report in self.reports.items()}
        return json.dumps({**to_keys(self, _KEYS), "version": VERSION, "reports": reports}, default=dict).encode()

    @classmethod
    def load(cls, folder: Path) -> "Baseline":
        return cls.read(folder / FILE_NAME)

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > VERSION:
                raise UserError(f"The baseline {path} was written by a newer ralphbot. Upgrade this one.")
            keys = _REPORT_KEYS | _OUTPUT_KEYS
            reports = {command: Report(**from_keys(fields, keys)) for command, fields in stored["reports"].items()}
            return cls(reports, **from_keys(stored, _KEYS))
        except FileNotFoundError:
            raise UserError(f"There is no baseline to judge against. {_CURE}") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The baseline {path} is damaged. {_CURE}") from error
