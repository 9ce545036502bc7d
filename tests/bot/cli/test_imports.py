import re
import subprocess
import sys
from dataclasses import FrozenInstanceError, dataclass, field, make_dataclass, replace
from types import FunctionType

import pytest

from bot.cli.lazy_dataclasses import lazy_dataclasses
from core.compat import OldNameWarning, renamed
from core.text import lazy_pattern

NOT_FOR_A_PLAIN_LOOP = {
    *("aiogram", "aiohttp", "dateparser", "httpx2", "markdown_it", "mcp", "pydantic_ai", "rich.console", "segno"),
    *("bot.vault.cycle", "core.actions.payments.action", "core.actions.posts.api", "core.documents.blocks"),
}


def test_a_loop_reaches_its_first_turn_without_the_libraries_that_it_has_no_use_for(cli):
    ran = cli("run", "/ralph_loop Dig.", "--max-iterations", "1", PYTHONPROFILEIMPORTTIME="1")
    before, turn, _ = ran.stderr.partition("work turn started")
    loaded = set(re.findall(r"^import time:.*\| +(\S+)$", before, re.MULTILINE))
    assert turn and "bot.app" in loaded
    assert not loaded & NOT_FOR_A_PLAIN_LOOP


def test_rich_and_the_collector_work_after_the_imports_even_if_one_fails():
    script = """
import contextlib, gc
from bot.cli.imports import quick_imports
with contextlib.suppress(ImportError), quick_imports():
    import no_such_module
import rich.console
assert gc.isenabled()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_lazy_pattern_keeps_its_flags():
    assert lazy_pattern("b(ean)s", re.IGNORECASE).sub(r"\1", "BEANS and beans") == "EAN and ean"


def test_every_lazy_pattern_compiles():
    script = """
import gc, bot.cli.serve, bot.vault.cycle, core.agents.prices, core.text
patterns = [one for one in gc.get_objects() if type(one) is core.text._LazyPattern]
assert len([one.match("") for one in patterns]) > 50
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_dataclass_with_lazy_methods_acts_like_any_other():
    with lazy_dataclasses():

        @renamed(across="x")
        @dataclass(frozen=True, order=True)
        class Point:
            """A base class."""

            x: int

        @dataclass(frozen=True, slots=True)
        class Size:
            """A class that `dataclass` makes twice."""

            sides: tuple[int, ...] = field(default_factory=tuple)

    class Pixel(Point):
        def __hash__(self):
            return super().__hash__() + 1

    assert hash(Pixel(1)) - 1 == hash(Point(1)) == hash((1,))
    assert Point(1) == replace(Point(2), x=1) < Point(2) != Pixel(2)
    assert repr(Size()).endswith("Size(sides=())")
    assert isinstance(vars(Size)["__init__"], FunctionType)
    with pytest.raises(TypeError, match=r"Size.__init__\(\) got an unexpected"):
        Size(corners=4)
    with pytest.raises(FrozenInstanceError):
        Size().sides = (1,)
    with pytest.warns(OldNameWarning):
        assert Point(across=3).x == 3
    assert isinstance(vars(make_dataclass("Later", ["x"]))["__eq__"], FunctionType)
