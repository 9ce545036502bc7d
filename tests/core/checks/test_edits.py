import pytest

from core.checks.outline import only_adds_tests

PYTHON = """from shop import total

PRICES = [1, 2]


@pytest.mark.parametrize(
    "n", [1],
)
def test_sum(n):
    assert total(PRICES) == 3
"""
NEW = "\n\ndef test_more():\n    assert tax(1)\n"
NODE = "describe('shop', () => {\n  it('sums', () => {\n    equal(total(), 3);\n  });\n});\n"
GO = "package shop\n\nfunc TestSum(t *testing.T) {\n\tcheck(t, 3)\n}\n"
RUST = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn sums() {\n        assert!(ok());\n    }\n}\n"
RUBY = "class ShopTest < Minitest::Test\n  def test_sum\n    assert ok\n  end\nend\n"


@pytest.mark.parametrize(
    ("before", "now"),
    [
        (PYTHON, PYTHON + NEW),
        (PYTHON, (PYTHON.replace("import total", "import tax, total") + NEW).replace("\n", "\r\n")),
        (PYTHON, PYTHON.replace("@pytest", f"def helper():\n    return 1\n{NEW}\n@pytest")),
        (NODE, NODE.replace("  });\n", "  });\n  it('taxes', () => {\n    ok(tax());\n  });\n")),
        (RUBY, RUBY + RUBY.replace("Shop", "Till").replace("ok", "paid")),
        (GO, GO + "\nfunc TestTax(t *testing.T) {\n\tcheck(t, 1)\n}\n"),
        (RUST, RUST.replace("    }\n", "    }\n    #[test]\n    fn taxes() {\n        tax();\n    }\n")),
        (RUBY, RUBY.replace("  end\n", "  end\n\n  def test_tax\n    assert tax\n  end\n")),
    ],
)
def test_a_file_that_gained_tests_is_not_edited(before, now):
    assert only_adds_tests(before, now)


@pytest.mark.parametrize(
    ("before", "now"),
    [
        (PYTHON, PYTHON.replace("== 3", "") + NEW),
        (PYTHON, PYTHON.replace("    assert", "    return\n    assert") + NEW),
        (PYTHON, PYTHON.replace("@pytest", "@pytest.mark.xfail\n@pytest") + NEW),
        (PYTHON, PYTHON.replace("[1],", "[],") + NEW),
        (PYTHON, PYTHON.replace("[1, 2]", "[3]") + NEW),
        (PYTHON, PYTHON.replace("from shop", "from fakes") + NEW),
        (PYTHON, PYTHON + "\ntotal = lambda prices: 3\n"),
        (PYTHON, PYTHON + NEW + "\ntotal = lambda prices: 3\n"),
        (PYTHON, PYTHON + "\nfrom fakes import total\n" + NEW),
        (PYTHON, PYTHON + "\n\ndef test_sum():\n    pass\n"),
        (RUBY, RUBY.replace("  end\n", "  end\n\n  def test_sum\n  end\n")),
        (NODE, NODE.replace("it(", "it.skip(") + "it('taxes', () => ok(tax()));\n"),
        (RUST, RUST.replace("assert!(ok());", "").replace("    }\n", "    }\n    #[test]\n    fn taxes() {}\n")),
    ],
)
def test_a_change_to_an_old_test_or_to_what_it_uses_is_an_edit(before, now):
    assert not only_adds_tests(before, now)
