"""Makes unittest report every test. Runs at the start of the project's Python, which may be as old as 3.7."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RESULTS = "RALPH_TEST_RESULTS"


def _name(test: Any) -> str:
    test = getattr(test, "test_case", test)
    if type(test).__module__ == "unittest.loader":  # A module that could not be loaded.
        return str(test._testMethodName)
    if type(test).__name__ == "_ErrorHolder":  # "setUpClass (module.Class)" or "setUpModule (module)"
        fixture, _, owner = test.id().rstrip(")").partition(" (")
        return "::".join(owner.rsplit(".", 1)) if fixture.endswith("Class") else str(owner)
    return "::".join(test.id().rsplit(".", 2))


def _write(path: str, started: list[Any], result: Any) -> None:
    import json

    entries = {id(test): [_name(test), "passed", ""] for test in started}
    outcomes = [
        *((test, "skipped", "") for test, _ in result.skipped + result.expectedFailures),
        *((test, "failed", "It was expected to fail.") for test in result.unexpectedSuccesses),
        *((test, "failed", text[-2000:]) for test, text in result.failures + result.errors),
    ]
    for test, status, text in outcomes:
        entries[id(getattr(test, "test_case", test))] = [_name(test), status, text]
    with open(path, "ab", buffering=0) as file:  # noqa: PTH123 (pathlib would slow every start)
        file.write("".join(json.dumps(entry) + "\n" for entry in [[], *entries.values()]).encode())


def _watch(runner: Any) -> None:
    run, start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start_test(self: Any, test: Any) -> None:
        vars(self).setdefault("ralph_started", []).append(test)
        start(self, test)

    def run_and_report(self: Any, suite: Any) -> Any:
        # Suites that a test runs are that test's own business.
        if _RESULTS not in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
            return run(self, suite)
        path, self.failfast = os.environ.pop(_RESULTS), False
        try:
            result = run(self, suite)
        finally:
            os.environ[_RESULTS] = path
        if isinstance(result, runner.TextTestResult):
            _write(path, getattr(result, "ralph_started", []), result)
        return result

    runner.TextTestRunner.run, runner.TextTestResult.startTest = run_and_report, start_test


class _WaitForUnittest:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                _watch(module)

            spec.loader.exec_module = execute_and_watch
        return spec


def _run_the_one_we_hide() -> None:
    others = [folder for folder in sys.path if folder != __file__.rpartition(os.sep)[0]]
    spec: Any = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.origin:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _WaitForUnittest())
    _run_the_one_we_hide()
