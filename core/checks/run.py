"""Runs one check in the sandbox and reads what it found."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from core.checks.commands import is_linter
from core.checks.readers import cargo, ctest, go, hooked, junit, lint, plain, tap
from core.checks.readers.found import RunResults, UnreadableError
from core.checks.report import Kind, Report
from core.checks.reporting import Reporting
from core.files import remove_inside
from core.projects.packages import walk
from core.sandbox.shell import Finished, Shell
from core.text import both_ends, duration, one_line, printable

_MAX_OUTPUT_BYTES = 32_000_000
_SHOWN_OUTPUT = 6_000
_MAX_LINE_LENGTH = 2_000
_NOT_STARTED = (126, 127)

_CUT = re.compile(r"\n\[… cut from [\d,]+ bytes …\]\n")
_TWO_NODE_REPORTERS = "must match the number of specified '--test-reporter-destination'"
_OLD_NODE = re.compile(r"--test-reporter\S* is not allowed in NODE_OPTIONS")
_PYTEST_FAILURES = re.compile(r"=+ (?:FAILURES|ERRORS) =+$")
_PYTEST_END = re.compile(r"= short test summary info =|\d (?:failed|errors?)\b.* in [\d.]+s")


async def run_check(shell: Shell, command: str, *, timeout: float) -> Report:
    if shell.writable:
        await asyncio.to_thread(_forget_bytecode, shell.directory)
    reporting = Reporting(shell, command)
    with reporting.opened():
        ran = await _run(shell, command, reporting, timeout)
        found = RunResults(roots=(str(shell.directory), str(shell.directory.resolve())))
        text = ran.stdout + ran.stderr
        text = text.replace(str(reporting.folder), "$TMPDIR/check").replace(f"{shell.scratch}/tmp/", "$TMPDIR/")
        report = Report(ran.exit_code, output=printable(both_ends(found.relative(text), _SHOWN_OUTPUT)))
        if trouble := _trouble(ran, timeout):
            return replace(report, trouble=trouble, cannot_start=not ran.timed_out and ran.exit_code in _NOT_STARTED)
        try:
            linted = await asyncio.to_thread(_read, text, reporting.junit(), reporting.results(), ran.exit_code, found)
        except UnreadableError as error:
            return replace(report, trouble=str(error))
    if ran.exit_code and not found.has_tests and (line := plain.program(report.output)):
        return replace(report, trouble=f"a program is missing ({one_line(line, 200)})", cannot_start=True)
    kind = _kind(command, found, linted)
    return replace(
        report,
        tests=found.tests if found.has_tests else None,
        findings=dict(found.findings) if found.findings or kind == "lint" else None,
        kind=kind,
        details=found.details,
    )


def _kind(command: str, found: RunResults, linted: bool) -> Kind:
    """A compiler's errors are no lint, and neither is a linter's crash."""
    if found.has_tests:
        return "tests"
    return "lint" if is_linter(command) and (linted or not found.findings) else "other"


async def _run(shell: Shell, command: str, reporting: Reporting, timeout: float) -> Finished:
    async def attempt(variables: dict[str, str]) -> Finished:
        # One stream, because Cargo names a binary on stderr and its tests on stdout.
        argv = ["/bin/sh", "-c", 'exec /bin/sh -c "$1" 2>&1', "sh", reporting.without_fixing(command)]
        return await shell.run(argv, env=variables, timeout=timeout, limit=_MAX_OUTPUT_BYTES)

    variables = reporting.variables(node_has_reporter=False)
    ran = await attempt(variables)
    # Only Node's refusal tells that a script names a reporter of its own, or that this Node knows none.
    if ran.exit_code and _TWO_NODE_REPORTERS in ran.stdout:
        reporting.forget()
        return await attempt(reporting.variables(node_has_reporter=True))
    if ran.exit_code and _OLD_NODE.search(ran.stdout):
        reporting.forget()
        return await attempt(variables | {"NODE_OPTIONS": shell.env.get("NODE_OPTIONS", "")})
    return ran


def _forget_bytecode(directory: Path) -> None:
    """Python trusts it for a source of the same size, changed in the same second."""
    for folder, _, subfolders in walk(directory):
        if "__pycache__" in subfolders:
            with suppress(OSError):
                remove_inside(directory, f"{folder}__pycache__")


def _trouble(ran: Finished, timeout: float) -> str:
    if ran.timed_out:
        return f"it timed out after {duration(timeout)}"
    if ran.exit_code in _NOT_STARTED:
        return f"it could not be started ({one_line((ran.stdout + ran.stderr)[-200:], 200) or ran.exit_code})"
    if 128 < ran.exit_code < 160:
        return f"it was killed by signal {ran.exit_code - 128}"
    return ""


def _read(text: str, xml: bytes, results: bytes, exit_code: int, found: RunResults) -> bool:
    """True if a linter or a compiler found something."""
    junit.read(xml, found)
    hooked.read(results, found)
    reported = len(found.tests)
    lines = _lines(found.relative(text), after_pytest=bool(xml))
    ctest.read(lines, found)
    lines = ctest.without_test_output(lines)
    for reader in (cargo.read, go.read, *([] if hooked.replaces_tap(results) else [tap.read])):
        reader(lines, found)
    if (len(found.tests) > reported or (exit_code and not reported)) and _CUT.search(text):
        raise UnreadableError(f"it printed more than {_MAX_OUTPUT_BYTES // 1_000_000} MB")
    if not exit_code:
        return False
    lint.read(lines, found)
    if found.findings or "failed" in found.tests.values():
        return bool(found.findings)
    plain.read(lines, found)
    if not found.findings:
        found.finding(f"exit code {exit_code}", "")
    return False


def _lines(text: str, *, after_pytest: bool) -> list[str]:
    """Without what pytest quotes of its failing tests, which may look like any other tool's output."""
    lines: list[str] = []
    quoted_from = None
    for line in printable(text).split("\n"):
        if after_pytest and quoted_from is None and _PYTEST_FAILURES.match(line):
            quoted_from = len(lines)
        lines.append(line[:_MAX_LINE_LENGTH].rstrip())
        if quoted_from is not None and _PYTEST_END.search(line[-200:]):
            del lines[quoted_from:]
            quoted_from = None
    return lines
