"""Whether a command's tests load and run, which is what a recipe has to achieve."""

import re

from core.checks.commands import runs_tests
from core.checks.compare import found_no_test, named
from core.checks.readers.excerpt import error_first
from core.checks.report import Report
from core.text import one_line

_NOT_INSTALLED = re.compile(
    r"ModuleNotFoundError|No module named|PackageNotFoundError|fixture '\w+' not found|Missing staticfiles manifest"
    r"|Cannot find (?:module|package)|ERR_MODULE_NOT_FOUND|Failed to resolve (?:import|entry)|cannot load such file"
)


def is_test_run(command: str, report: Report) -> bool:
    return report.kind == "tests" or runs_tests(command)


def unloaded(report: Report) -> list[str]:
    """The tests and test files that failed for want of a module."""
    return [name for name in named(report, "failed") if _NOT_INSTALLED.search(report.details.get(name, ""))]


def could_run(command: str, report: Report) -> bool:
    """A test that fails on its merits has run, and so has a suite that took too long."""
    if report.cannot_start or unloaded(report):
        return False
    if not is_test_run(command, report) or report.trouble or not report.exit_code or found_no_test(report):
        return True
    return any(status == "passed" or "::" in name for name, status in (report.tests or {}).items())


def why_nothing_passed(report: Report) -> str:
    if found_no_test(report) or not report.exit_code:
        return "it runs no test"
    details = [report.details.get(name, "") for name in named(report, "failed")]
    error = (details[0] if details else error_first(report.output)).partition("\n")[0]
    return f"it fails ({one_line(error, 120) or f'exit code {report.exit_code}'})"


def proves_nothing(report: Report) -> bool:
    """Whether a run that shows nothing new has not shown anything else either."""
    if report.tests is not None:
        return not named(report, "passed")
    return bool(report.exit_code) and report.kind != "lint"
