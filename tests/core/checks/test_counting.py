import pytest

from core.checks.counting import total
from core.checks.report import Report
from core.loop.verdict import Tally


def passing(*names):
    return Report(0, tests=dict.fromkeys(names, "passed"))


@pytest.mark.parametrize(
    ("commands", "number"),
    [
        ({"pytest": ["a/test_x.py::t", "b/test_x.py::t"], "make test": ["a/test_x.py::t", "b/test_x.py::t"]}, 2),
        ({"pytest": ["tests/test_x.py::T::t"], "python -m unittest": ["tests.test_x::T::t"]}, 1),
        ({"cd api && pytest": ["test_x.py::t"], "cd jobs && pytest": ["test_x.py::t"]}, 2),
        ({"cd api && pytest": ["test_x.py::t", "test_x.py::u"], "pytest api -k u": ["api/test_x.py::u"]}, 2),
        ({"npm test": ["a.test.js::adds 1.5", "b.test.js::adds 1.5", "adds 2.5"]}, 3),
        ({"npm test": ["a::adds", "a::sums", "a::adds #2", "a::sums #2"]}, 2),
        ({"npm test": ["a::adds", "a::adds #2", "a::sums"]}, 3),
    ],
)
def test_each_test_counts_once(commands, number):
    assert total({command: passing(*names) for command, names in commands.items()}) == Tally(number)


def test_a_failure_under_any_command_counts_and_a_skip_under_one_does_not():
    one, other = Report(1, tests={"a": "failed", "b": "skipped"}), passing("a", "b")
    assert total({"one": one, "other": other}) == total({"other": other, "one": one}) == Tally(1, 1)


def test_without_names_there_is_no_count():
    assert total({"make": Report(0), "pytest": Report(5, tests={})}) is None
