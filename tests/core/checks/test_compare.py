import random

import pytest

from core.checks.baseline import Baseline
from core.checks.compare import Comparison, Refusal, Rules, compare, describe, reach, second_opinion
from core.checks.report import Report
from core.loop.verdict import Check


def suite(exit_code=None, **tests):
    return Report(int("failed" in tests.values()) if exit_code is None else exit_code, tests=tests, kind="tests")


def lint(**findings):
    return Report(int(bool(findings)), findings=findings, kind="lint")


@pytest.mark.parametrize(
    ("before", "now", "between_steps", "at_the_end"),
    [
        ("passed", "passed", True, True),
        ("passed", "failed", False, False),
        ("passed", "skipped", False, False),
        ("passed", None, False, False),
        ("failed", "passed", True, True),
        ("failed", "failed", True, True),
        ("failed", "skipped", False, False),
        ("failed", None, False, False),
        ("skipped", "failed", True, False),
        ("skipped", None, True, True),
        (None, "failed", True, False),
        (None, "skipped", True, True),
    ],
)
def test_each_change_of_one_test(before, now, between_steps, at_the_end):
    reports = [suite(other="passed", **({"it": status} if status else {})) for status in (before, now)]
    assert compare(*reports, Rules(strict=False)).passed == between_steps
    assert compare(*reports, Rules(strict=True)).passed == at_the_end


@pytest.mark.parametrize(
    ("before", "now", "passes"),
    [
        (suite(a="passed"), suite(1, a="passed"), False),
        (suite(a="failed"), suite(1, a="passed"), False),
        (suite(0, a="failed"), suite(1, a="failed"), False),
        (suite(1, a="passed"), suite(1, a="passed"), True),
        (Report(1), Report(139), False),
        (Report(0), suite(5), True),
        (suite(a="passed"), Report(0), False),
        (Report(124, trouble="It timed out"), suite(), False),
        (lint(a=1), lint(a=2), False),
        (lint(a=2), lint(a=1), True),
        (lint(a=1), lint(b=1), False),
    ],
)
def test_exit_codes_and_findings(before, now, passes):
    assert compare(before, now, Rules()).passed == passes


def test_approval_excuses_absence_and_not_failure():
    rules = Rules(excused={"a"})
    assert compare(suite(a="passed"), suite(b="passed"), rules).passed
    assert compare(suite(a="passed"), suite(a="failed"), rules).failures == ("a",)


def test_a_library_may_not_add_a_skipped_test():
    before, rules = suite(old="skipped"), Rules("library")
    assert compare(before, before, rules).passed
    assert "new" in compare(before, suite(old="skipped", new="skipped"), rules).objection


def test_a_prototype_is_lenient_with_lint_alone():
    rules = Rules("prototype")
    assert compare(lint(), lint(a=1), rules).passed
    assert not compare(Report(0), Report(1, findings={"build broke": 1}), rules).passed


def test_a_second_run_clears_only_what_passed_in_it():
    report, flaky = second_opinion(suite(a="failed", b="failed", c="passed"), suite(a="passed", c="failed"))
    assert flaky == {"a", "c"}
    assert compare(suite(a="passed", c="passed"), report, Rules(flaky=flaky)).failures == ("b",)


def test_a_goal_that_asks_for_no_test_run_needs_none():
    assert not reach("cargo test", suite(), Rules()).passed
    assert reach("cargo test --no-run", suite(), Rules()).passed


def test_one_new_failure_is_found_and_named_behind_thousands_of_old_ones():
    old = {f"old{number}": "failed" for number in range(5000)}
    now = Report(1, tests={**old, "last": "failed"}, details={"last": "assert 1 == 2"})
    comparison = compare(suite(**old, last="passed"), now, Rules())
    assert comparison.warnings == ("5,000 old failures",)
    assert describe([Refusal("pytest", now, comparison)]) == "`pytest` failed.\n1 failure:\n- last\n  assert 1 == 2"


def test_problems_stay_short_and_name_the_first_failure():
    chance = random.Random(3)

    def text():
        return "x\n" * chance.choice([0, 1, 40, 3000])

    def refusal():
        failures = tuple(f"broken{number}{text()}" for number in range(chance.choice([1, 3, 50])))
        vanished = tuple(f"gone{number}{text()}" for number in range(chance.choice([0, 1, 50])))
        report = Report(1, details={name: text() for name in failures}, output=text())
        return Refusal(f"check {text()}", report, Comparison(failures, vanished, text()))

    for _ in range(60):
        problems = describe([refusal() for _ in range(chance.choice([1, 2, 6, 40]))])
        assert len(problems) < 3000 and "`check" in problems and "broken0" in problems


def test_a_baseline_that_holds_only_a_runners_output_still_knows_its_old_failures():
    stored = Baseline({"npm test": Report(1, findings={"shop": 1, "halves odd numbers:": 1})}, True, {})
    now = Report(2, tests={"shop halves odd numbers": "failed", "shop adds": "failed"}, kind="tests")
    assert compare(stored.to_compare_with(Check("npm test"), now), now, Rules()).failures == ("shop adds",)
