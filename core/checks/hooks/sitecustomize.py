"""Makes Python's test runners report every test, and its linters fix nothing.

Runs at the start of the project's Python, which may be as old as 3.7.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RESULTS = "RALPH_TEST_RESULTS"
_FOLDER = __file__.rsplit(os.sep, 2)[0]
_JUNIT = "junit$PYTEST_CURRENT_TEST"
_MAX_DETAIL = 20_000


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
        *((test, "failed", text[:_MAX_DETAIL]) for test, text in result.failures + result.errors),
    ]
    for test, status, text in outcomes:
        entries[id(getattr(test, "test_case", test))] = [_name(test), status, text]
    with open(path, "ab", buffering=0) as file:  # noqa: PTH123 (pathlib would slow every start)
        file.write("".join(json.dumps(entry) + "\n" for entry in [[], *entries.values()]).encode())


def _patch_unittest(runner: Any) -> None:
    run, start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start_test(self: Any, test: Any) -> None:
        vars(self).setdefault("ralph_started", []).append(test)
        start(self, test)

    def run_and_report(self: Any, suite: Any) -> Any:
        # Suites that a test runs are that test's own business.
        if _inside_a_test():
            return run(self, suite)
        path = os.environ.pop(_RESULTS)
        self.failfast = False
        try:
            result = run(self, suite)
        finally:
            os.environ[_RESULTS] = path
        if isinstance(result, runner.TextTestResult):
            _write(path, getattr(result, "ralph_started", []), result)
        return result

    runner.TextTestRunner.run, runner.TextTestResult.startTest = run_and_report, start_test


def _patch_django(runner: Any) -> None:
    create = runner.DiscoverRunner.__init__

    def create_for_a_full_run(self: Any, *arguments: Any, **options: Any) -> None:
        create(self, *arguments, **options)
        self.failfast = False
        # Without tblib, the first failure in a worker ends the whole run.
        if getattr(runner, "tblib", None) is None:
            self.parallel = min(self.parallel, 1)

    runner.DiscoverRunner.__init__ = create_for_a_full_run


def _patch_pytest(junitxml: Any) -> None:
    """Adds our report and lifts -x, since a command's own options win over PYTEST_ADDOPTS."""
    configure = junitxml.pytest_configure

    def pytest_configure(config: Any) -> None:
        configure(config)
        if _inside_a_test():
            return
        config.option.maxfail = 0
        is_ours = str(config.option.xmlpath).endswith(_JUNIT)
        if not is_ours and not hasattr(config, "workerinput"):
            config.pluginmanager.register(junitxml.LogXML(f"{_FOLDER}/{_JUNIT}", None, family="xunit1"))

    junitxml.pytest_configure = pytest_configure


def _keep_junit_plugin(config: Any) -> None:
    consider = config.PytestPluginManager.consider_pluginarg

    def consider_pluginarg(self: Any, argument: str) -> None:
        if argument != "no:junitxml":
            consider(self, argument)

    config.PytestPluginManager.consider_pluginarg = consider_pluginarg


def _inside_a_test() -> bool:
    return "PYTEST_CURRENT_TEST" in os.environ or _RESULTS not in os.environ


def _is_the_program(name: str) -> bool:
    """Whether the module being imported is what was started, as a script or with -m."""
    frame: Any = sys._getframe()
    while frame and (frame.f_globals is globals() or "importlib" in frame.f_code.co_filename):
        frame = frame.f_back
    by_runpy = frame and frame.f_globals.get("__name__") == "runpy"
    return bool(by_runpy) or sys.argv[0].rpartition(os.sep)[2] == name


def _turn_fixing_off(name: str) -> None:
    if name == "ruff":  # The module only becomes the real program.
        os.execvp = lambda _, arguments: os.execv("/bin/sh", ["sh", f"{_FOLDER}/no_fix.sh", *arguments])  # type: ignore[assignment]
    elif "-" not in sys.argv:
        sys.argv.insert(1, "--check")


_PATCHES = {
    "unittest.runner": _patch_unittest,
    "django.test.runner": _patch_django,
    "_pytest.junitxml": _patch_pytest,
    "_pytest.config": _keep_junit_plugin,
}


class _ImportWatcher:
    """An import hook that patches each test runner and linter as it loads."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in ("ruff", "black", "isort") and not _inside_a_test() and _is_the_program(name):
            _turn_fixing_off(name)
        spec: Any = PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _run_shadowed_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != __file__.rpartition(os.sep)[0]]
    spec: Any = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.origin:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _ImportWatcher())
    _run_shadowed_sitecustomize()
