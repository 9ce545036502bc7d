"""Runs one check in the sandbox and reads what it found."""

import asyncio
import json
import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import resources
from pathlib import Path

from core.checks.commands import is_linter
from core.checks.readers import cargo, ctest, go, hooked, junit, lint, plain, tap
from core.checks.report import Kind, Report, RunResults, UnreadableError
from core.files import read_inside, remove_inside, write_inside
from core.projects.packages import text_of, walk
from core.sandbox.shell import Finished, Shell
from core.tasks import in_thread
from core.text import both_ends, duration, one_line, printable

MAX_REPORT_BYTES = 64_000_000

_HOOKS = {
    "sitecustomize.py": "python/sitecustomize.py",
    "ralph_results.rb": "ruby/ralph_results.rb",
    "no_fix.sh": "no_fix.sh",
    **{
        f"node_{name}.cjs": f"node_{name}.cjs"
        for name in ("preload", "results", "reporter", "ava", "jest", "mocha", "vitest")
    },
}
# By the word that the command or the Makefile must hold. What runs under one shim sees none of the others.
_SHIMS = {
    "": ("cargo", "ctest", "go", "ruff"),
    "PYTHONPATH": ("python", "python3", "pytest"),
    "ruff": ("uv", "uvx", "poetry", "pdm", "pipenv"),
}
_RUFF_BY_PATH = re.compile(r"((?:^|[;&|(])\s*)(?=[\w./-]*/ruff\s)")
# pytest expands this variable. It is set only for a pytest that a test starts, which thus writes elsewhere.
_JUNIT = "junit$PYTEST_CURRENT_TEST"
_FIXED = {
    "CI": "true",
    "NO_COLOR": "1",
    "CARGO_TERM_COLOR": "never",
    "CARGO_TERM_QUIET": "false",
    "CTEST_OUTPUT_ON_FAILURE": "1",
    "MAKEFLAGS": "k",
    # A task replayed from a cache runs no test.
    "NX_SKIP_NX_CACHE": "true",
    "NX_DAEMON": "false",
    "TURBO_FORCE": "true",
    "RUFF_OUTPUT_FORMAT": "concise",
    "RUFF_NO_CACHE": "true",
    # Like Python's bytecode, mypy's cache misses an edit of the same size in the same second.
    "MYPY_CACHE_DIR": os.devnull,
}

_MAX_OUTPUT_BYTES = 32_000_000
_SHOWN_OUTPUT = 6_000
_MAX_LINE_LENGTH = 2_000
_NOT_STARTED = (126, 127)

_CUT = re.compile(r"\n\[… cut from [\d,]+ bytes …\]\n")
_TWO_NODE_REPORTERS = "must match the number of specified '--test-reporter-destination'"
_OLD_NODE = re.compile(r"--test-reporter\S* is not allowed in NODE_OPTIONS")
_PYTEST_FAILURES = re.compile(r"=+ (?:FAILURES|ERRORS) =+$")
_PYTEST_END = re.compile(r"= short test summary info =|\d (?:failed|errors?)\b.* in [\d.]+s")


class ReportFolder:
    """A temporary folder for one run's hooks and test reports, and the variables that point runners to it."""

    def __init__(self, shell: Shell, command: str) -> None:
        self._shell = shell
        self._name = f"check-{os.urandom(8).hex()}"
        self.folder = shell.scratch / self._name
        self._junit = bytearray()
        self._pipe = -1
        text = command + text_of(shell.directory, "Makefile")
        programs = [name for word, names in _SHIMS.items() if word in text for name in names]
        self._shims = [f"bin/{name}" for name in programs if shutil.which(name, path=shell.env.get("PATH"))]

    @contextmanager
    def opened(self) -> Iterator[None]:
        scratch = self._shell.scratch
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.callback(remove_inside, scratch, self._name)
            for source, target in (*_HOOKS.items(), *(("stand_in.sh", name) for name in self._shims)):
                hook = resources.files("core.checks.hooks").joinpath(source).read_bytes()
                write_inside(scratch, f"{self._name}/{target}", hook)
            for name in self._shims:
                (self.folder / name).chmod(0o755)
            # A pipe, because each pytest of the command would write over the last one's file.
            os.mkfifo(self.folder / _JUNIT)
            self._pipe = os.open(self.folder / _JUNIT, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
            stack.callback(os.close, self._pipe)
            loop = asyncio.get_running_loop()
            loop.add_reader(self._pipe, self._receive)
            stack.callback(loop.remove_reader, self._pipe)
            yield

    def variables(self, *, node_has_reporter: bool) -> dict[str, str]:
        folder = self.folder
        given = self._shell.env
        junit = shlex.quote(f"--junitxml={folder / _JUNIT}")
        # RUBYOPT cannot hold a space, and a command may replace RUBYLIB.
        ruby_hook = "ralph_results" if " " in str(folder) else folder / "ruby/ralph_results"
        options = {
            "PYTEST_ADDOPTS": f"{junit} -o junit_family=xunit1 --maxfail=0 --continue-on-collection-errors",
            "NODE_OPTIONS": self._node_options(node_has_reporter),
            "RUBYOPT": f"-r{ruby_hook}",
            # Not -json, which would also change `go list` and make `go vet` exit 0.
            "GOFLAGS": "-test.v=true",
        }
        paths = {"PYTHONPATH": folder / "python", "RUBYLIB": folder / "ruby", "PATH": folder / "bin"}
        return {
            **_FIXED,
            **{name: f"{given.get(name, '')} {value}".strip() for name, value in options.items()},
            **{name: f"{path}:{given.get(name, '')}".rstrip(":") for name, path in paths.items()},
            **({} if self._shell.writable else {"PYTHONPYCACHEPREFIX": str(folder / "bytecode")}),
            "RALPH_TEST_RESULTS": str(folder / "results"),
        }

    def without_fixing(self, command: str) -> str:
        """The command, with a wrapper before a ruff that it names by path, which no shim on PATH can reach."""
        return _RUFF_BY_PATH.sub(r'\1/bin/sh "${RALPH_TEST_RESULTS%/*}/no_fix.sh" ', command)

    def without_scratch_paths(self, ran: Finished) -> str:
        """The command's output, with a fixed name for each folder that differs from run to run."""
        text = (ran.stdout + ran.stderr).replace(str(self.folder), "$TMPDIR/check")
        return text.replace(f"{self._shell.scratch}/tmp/", "$TMPDIR/")

    def junit(self) -> bytes:
        while self._receive():
            pass
        return _within_limit(bytes(self._junit))

    def results(self) -> bytes:
        return _within_limit(read_inside(self._shell.scratch, f"{self._name}/results", MAX_REPORT_BYTES + 1) or b"")

    def forget(self) -> None:
        while self._receive():
            pass
        self._junit.clear()
        remove_inside(self._shell.scratch, f"{self._name}/results")

    def _node_options(self, has_reporter: bool) -> str:
        preload = json.dumps(str(self.folder / "node_preload.cjs"), ensure_ascii=False)
        reporter = json.dumps(str(self.folder / "node_reporter.cjs"), ensure_ascii=False)
        destination = "--test-reporter-destination=stdout"
        readable = "" if has_reporter else "--test-reporter=spec"
        return f"--require={preload} --test-reporter={reporter} {destination} {readable} {destination}"

    def _receive(self) -> bool:
        with suppress(BlockingIOError):
            chunk = os.read(self._pipe, 1024 * 1024)
            if len(self._junit) <= MAX_REPORT_BYTES:
                self._junit += chunk
            return bool(chunk)
        return False


def _within_limit(report: bytes) -> bytes:
    if len(report) > MAX_REPORT_BYTES:
        raise UnreadableError("its test report is too large")
    return report


async def run_check(shell: Shell, command: str, *, timeout: float) -> Report:
    if shell.writable:
        # Python trusts bytecode if the source kept its size and changed in the same second.
        await in_thread(remove_caches, shell.directory, ["__pycache__"])
    reports = ReportFolder(shell, command)
    with reports.opened():
        ran = await _run(shell, command, reports, timeout)
        found = RunResults(roots=(str(shell.directory), str(shell.directory.resolve())))
        text = await in_thread(reports.without_scratch_paths, ran)
        relative = await in_thread(found.relative, text)
        report = Report(ran.exit_code, output=printable(both_ends(relative, _SHOWN_OUTPUT)))
        if trouble := _trouble(ran, timeout):
            return replace(report, trouble=trouble, cannot_start=not ran.timed_out and ran.exit_code in _NOT_STARTED)
        try:
            results = await in_thread(reports.results)
            linted = await in_thread(_read, text, reports.junit(), results, ran.exit_code, found)
        except UnreadableError as error:
            return replace(report, trouble=str(error))
    if ran.exit_code and not found.has_tests and (line := plain.missing_program(report.output)):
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
    """The kind of check that this was. A compiler's errors are no lint, and neither is a linter's crash."""
    if found.has_tests:
        return "tests"
    return "lint" if is_linter(command) and (linted or not found.findings) else "other"


async def _run(shell: Shell, command: str, reports: ReportFolder, timeout: float) -> Finished:
    async def attempt(variables: dict[str, str]) -> Finished:
        # One stream, because Cargo names a binary on stderr and its tests on stdout.
        argv = ["/bin/sh", "-c", 'exec /bin/sh -c "$1" 2>&1', "sh", reports.without_fixing(command)]
        return await shell.run(argv, env=variables, timeout=timeout, limit=_MAX_OUTPUT_BYTES)

    variables = reports.variables(node_has_reporter=False)
    ran = await attempt(variables)
    # Only Node's refusal tells that a script names a reporter of its own, or that this Node knows none.
    if ran.exit_code and _TWO_NODE_REPORTERS in ran.stdout:
        reports.forget()
        return await attempt(reports.variables(node_has_reporter=True))
    if ran.exit_code and _OLD_NODE.search(ran.stdout):
        reports.forget()
        return await attempt(variables | {"NODE_OPTIONS": shell.env.get("NODE_OPTIONS", "")})
    return ran


def remove_caches(directory: Path, names: Collection[str]) -> None:
    for folder, _, subfolders in walk(directory):
        for name in set(names).intersection(subfolders):
            with suppress(OSError):
                remove_inside(directory, folder + name)


def _trouble(ran: Finished, timeout: float) -> str:
    if ran.timed_out:
        return f"it timed out after {duration(timeout)}"
    if ran.exit_code in _NOT_STARTED:
        return f"it could not be started ({one_line((ran.stdout + ran.stderr)[-200:], 200) or ran.exit_code})"
    if 128 < ran.exit_code < 160:
        return f"it was killed by signal {ran.exit_code - 128}"
    return ""


def _read(text: str, xml: bytes, results: bytes, exit_code: int, found: RunResults) -> bool:
    """Runs every reader, and returns whether a linter or a compiler found something."""
    junit.read(xml, found)
    hooked.read(results, found)
    reported = len(found.tests)
    lines = _lines(found.relative(text), after_pytest=bool(xml))
    ctest.read(lines, found)
    lines = ctest.without_test_output(lines)
    cargo.read(lines, found)
    go.read(lines, found)
    if not hooked.replaces_tap(results):
        tap.read(lines, found)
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
    """Splits the output, without what pytest quotes of failing tests: that may look like any tool's output."""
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
