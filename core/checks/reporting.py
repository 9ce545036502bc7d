"""A fresh folder for the reports of one run, and the variables that make runners write to it."""

import asyncio
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import resources

from core.checks.readers.found import UnreadableError
from core.files import read_inside, remove_inside, write_inside
from core.projects.packages import text_of
from core.sandbox.shell import Shell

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
# By the word that the command or the Makefile must hold. What runs under one stand-in sees none of the others.
_STAND_INS = {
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


class Reporting:
    def __init__(self, shell: Shell, command: str) -> None:
        self._shell, self._name = shell, f"check-{os.urandom(8).hex()}"
        self.folder = shell.scratch / self._name
        self._junit, self._pipe = bytearray(), -1
        text = command + text_of(shell.directory, "Makefile")
        programs = [name for word, names in _STAND_INS.items() if word in text for name in names]
        self._stand_ins = [f"bin/{name}" for name in programs if shutil.which(name, path=shell.env.get("PATH"))]

    @contextmanager
    def opened(self) -> Iterator[None]:
        scratch = self._shell.scratch
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.callback(remove_inside, scratch, self._name)
            for source, target in (*_HOOKS.items(), *(("stand_in.sh", name) for name in self._stand_ins)):
                hook = resources.files("core.checks.hooks").joinpath(source).read_bytes()
                write_inside(scratch, f"{self._name}/{target}", hook)
            for name in self._stand_ins:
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
        folder, given = self.folder, self._shell.env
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
        """The command, with a wrapper before a ruff that it names by path, which no stand-in on PATH can reach."""
        return _RUFF_BY_PATH.sub(r'\1/bin/sh "${RALPH_TEST_RESULTS%/*}/no_fix.sh" ', command)

    def junit(self) -> bytes:
        while self._receive():
            pass
        return _whole(bytes(self._junit))

    def results(self) -> bytes:
        return _whole(read_inside(self._shell.scratch, f"{self._name}/results", MAX_REPORT_BYTES + 1) or b"")

    def forget(self) -> None:
        while self._receive():
            pass
        self._junit.clear()
        remove_inside(self._shell.scratch, f"{self._name}/results")

    def _node_options(self, has_reporter: bool) -> str:
        preload, reporter = (
            json.dumps(str(self.folder / name), ensure_ascii=False)
            for name in ("node_preload.cjs", "node_reporter.cjs")
        )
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


def _whole(report: bytes) -> bytes:
    if len(report) > MAX_REPORT_BYTES:
        raise UnreadableError("its test report is too large")
    return report
