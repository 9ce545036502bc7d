import pytest

from core.checks.readers import junit, lint, plain, tap
from core.checks.report import RunResults, UnreadableError


def read(reader, text):
    found = RunResults()
    reader.read(text if isinstance(text, bytes) else text.splitlines(), found)
    return found


def test_tap_subtests_directives_and_quoted_results():
    text = (
        "TAP version 13\n# Subtest: sum\n    not ok 1 - adds\n      ---\n      error: |\n        ok 9 - quoted\n"
        "      ...\n    ok 2 - later # SKIP\n    not ok 3 - soon # TODO\nnot ok 1 - sum\nok 2\n1..2"
    )
    assert read(tap, text).tests == {
        "sum::adds": "failed",
        "sum::later": "skipped",
        "sum::soon": "skipped",
        "sum": "failed",
        "test 2": "passed",
    }
    assert not read(tap, "ok then").has_tests


def test_a_numbered_namesake_hides_nothing():
    found = read(tap, "1..3\nnot ok 1 - a #2\nok 2 - a\nok 3 - a")
    assert found.tests == {"a #2": "failed", "a": "passed", "a #3": "passed"}


def test_a_failed_teardown_is_no_second_test():
    case = '<testcase classname="t" name="a">%s</testcase>'
    cases = case % "<failure/>" + case % '<error message="failed on teardown with x"/>'
    assert read(junit, f"<testsuite>{cases}</testsuite>".encode()).tests == {"t::a": "failed"}


@pytest.mark.parametrize("xml", [b"<testsuite><testcase", b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>'])
def test_broken_xml_is_no_report(xml):
    with pytest.raises(UnreadableError):
        read(junit, xml)


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("src/a.ts(3,7): error TS2304: Cannot find name 'x'.", "src/a.ts: TS2304: Cannot find name 'x'."),
        ("a.js\n  1:7  error  'x' is unused  no-unused\n  2:1  warning  Hm  no-hm", "a.js: no-unused: 'x' is unused"),
        ("# calc\n./a.go:5:2: unreachable code", "a.go: error: unreachable code"),
        ('a.py:9: error: "f" already defined on line 4  [no-redef]', 'a.py: no-redef: "f" already defined on'),
        (
            "error: unneeded `return`\n --> src/a.rs:1:2\nwarning: hm\n --> b.rs:1:2",
            "src/a.rs: error: unneeded `return`",
        ),
    ],
)
def test_findings_are_file_rule_and_message(text, finding):
    assert read(lint, text).findings == {finding: 1}


@pytest.mark.parametrize(
    ("before", "now", "same"),
    [
        ("a.sh:12: wrong at 0x7f3a2b1c (0.31s)", "a.sh:40: wrong at 0x7f99aa00 (12 ms)", True),
        ("2026-01-02 10:00:01 no /tmp/tmpab12/x", "2026-01-03 11:10:09 no /tmp/tmpzz/x", True),
        ("FAIL a\n2 failed, 3 passed in 1.2s", "PASS b\nFAIL a\n1 failed, 9 passed, 1 skipped in 3s", True),
        ("FAIL case 1", "FAIL case 2", False),
        ("case 1 failed", "case 2 failed", False),
        ("FAIL a", "FAIL a\nFAIL b: expected ok", False),
    ],
)
def test_unknown_output_changes_only_with_its_failures(before, now, same):
    old, new = read(plain, before).findings, read(plain, now).findings
    assert old and (not new - old) == same
