"""The baselines of a project's latest starting commits, which spare a later loop the same run."""

import re
import time
from contextlib import suppress
from pathlib import Path

from core.checks.baseline import Baseline
from core.checks.report import Report
from core.errors import UserError
from core.files import replace_whole
from core.projects.kept_installs import newest_first
from core.text import lazy_pattern

MAX_BASELINES = 10
# Tests also depend on what no key can hold, such as the date and other machines.
MAX_AGE_SECONDS = 24 * 60 * 60

_CIRCUMSTANCE = lazy_pattern(
    r"connection ?(?:refused|reset|error)|(?:could not|cannot|can't|unable to|failed to) (?:connect|resolve host)"
    r"|ECONN|ENOTFOUND|EAI_AGAIN|EADDRINUSE|name resolution|service not known|no such host|unreachable"
    r"|address already in use|timed out|timeout ?(?:error|expired)|no space left|disk quota|MemoryError|out of memory",
    re.IGNORECASE,
)


class KeptBaselines:
    """Baselines by commit, each under a key that stands for all else that decides its results."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has_any(self, commit: str) -> bool:
        return any(self._folder.glob(f"{commit}.*"))

    def find(self, commit: str, key: str) -> Baseline | None:
        path = self._folder / f"{commit}.{key}"
        with suppress(OSError, UserError):
            if 0 <= time.time() - path.stat().st_mtime < MAX_AGE_SECONDS:
                return Baseline.read(path)
        return None

    def keep(self, baseline: Baseline, key: str) -> None:
        """Keeps it, unless another run might well fare better: a later loop could break those tests unnoticed."""
        path = self._folder / f"{baseline.commit}.{key}"
        with suppress(OSError):
            path.unlink(missing_ok=True)
            if not any(map(_may_pass_next_time, baseline.reports.values())):
                self._folder.mkdir(parents=True, exist_ok=True)
                replace_whole(path, baseline.encoded(with_output=True))
            for old in newest_first(self._folder.glob("*"))[MAX_BASELINES:]:
                old.unlink(missing_ok=True)


def _may_pass_next_time(report: Report) -> bool:
    texts = [report.output, *report.details.values()] if report.exit_code else []
    return bool(report.trouble) or any(map(_CIRCUMSTANCE.search, texts))
