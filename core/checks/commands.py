"""What a check's command is for, the folder that it runs in, and whether its tests could run."""

import shlex

from core.checks.compare import found_no_test, named
from core.checks.readers.excerpt import error_first
from core.checks.report import Report
from core.text import lazy_pattern, one_line

_IN_FOLDER = lazy_pattern(r"cd ('[^']*'|[\w./@+-]+) && ")
_LINTER = lazy_pattern(r"\b(?:\w*lint|ruff|flake8|mypy|pyright|tsc|type-?check|clippy|go vet)\b")
_TEST_RUNNER = lazy_pattern(r"\b(?:(?:py|unit|c|vi)?test|make check|rspec|mocha|jest|ava)\b")

_NOT_INSTALLED = lazy_pattern(
    r"ModuleNotFoundError|No module named|PackageNotFoundError|fixture '\w+' not found|Missing staticfiles manifest"
    r"|Cannot find (?:module|package)|ERR_MODULE_NOT_FOUND|Failed to resolve (?:import|entry)|cannot load such file"
)


def in_folder(folder: str, command: str) -> str:
    # Without the dot, `cd` would take a folder's leading dash for an option.
    return f"cd {shlex.quote(f'./{folder}' if folder[0] == '-' else folder)} && {command}" if folder else command


def folder_of(command: str) -> str:
    """The folder that a command runs in. Empty for the root."""
    found = _IN_FOLDER.match(command)
    return found[1].strip("'").removeprefix("./").rstrip("/") if found else ""


def without_folder(command: str) -> str:
    found = _IN_FOLDER.match(command)
    return command[found.end() :] if found else command


def is_linter(command: str) -> bool:
    return _LINTER.search(without_folder(command)) is not None


def runs_tests(command: str) -> bool:
    return _TEST_RUNNER.search(without_folder(command)) is not None


def is_build(command: str) -> bool:
    """Whether other checks may need what a feedback command makes."""
    return not (runs_tests(command) or is_linter(command))


def is_test_run(command: str, report: Report) -> bool:
    return report.kind == "tests" or runs_tests(command)


def unloaded(report: Report) -> list[str]:
    """The tests and test files that failed for want of a module."""
    return [name for name in named(report, "failed") if _NOT_INSTALLED.search(report.details.get(name, ""))]


def could_run(command: str, report: Report) -> bool:
    """Whether a command got to do its job. A test that fails on its merits has run, as has a suite that timed out."""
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
