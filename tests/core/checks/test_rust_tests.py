from core.checks.rust_tests import tests_in as part_of_tests
from core.checks.rust_tests import with_tests_of

SOURCE = b"""pub fn code() -> &'static str { "#[test] fn in_a_string() {}" }
#[cfg(not(test))]
fn more_code() {}
/// Documents the tests.
#[cfg(test)]
mod tests { #[test] fn top() { TOP } }
mod inner {
    #[tokio::test]
    #[ignore]
    async fn nested() { NESTED }
    fn after() { CODE }
}
"""


def test_the_tests_are_the_items_that_are_marked_as_such_at_any_depth():
    part = part_of_tests(SOURCE)
    assert all(word in part for word in (b"Documents", b"TOP", b"#[ignore]", b"NESTED"))
    assert b"code" not in part.lower()


def test_one_files_code_gets_anothers_tests_each_in_its_module():
    other = SOURCE.replace(b"TOP", b"NEW_TOP").replace(b"NESTED", b"NEW_NESTED").replace(b"CODE", b"NEW_CODE")
    mixed = b" ".join(with_tests_of(SOURCE, other).split())
    assert mixed.endswith(
        b"mod inner { fn after() { CODE } #[tokio::test] #[ignore] async fn nested() { NEW_NESTED } } "
        b"/// Documents the tests. #[cfg(test)] mod tests { #[test] fn top() { NEW_TOP } }"
    )
    assert mixed.count(b"fn top") == mixed.count(b"fn nested") == 1
