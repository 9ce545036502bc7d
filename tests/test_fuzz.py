"""The same few inputs on every run. `make fuzz` tries many new ones."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core.errors import UserError
from tests.support.parsers import PARSERS

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=EXAMPLES or 25, derandomize=not EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_input_is_read_or_refused_in_words(name, data):
    PARSERS[name].survives(data.draw(PARSERS[name].inputs()))


@pytest.mark.parametrize("value", ["{a = " * 5000, "9" * 5000], ids=["deep", "long"])
def test_what_tomllib_cannot_take_is_refused_in_words(value):
    with pytest.raises(UserError, match="Simplify it"):
        PARSERS["actions"].read(f"timeout = {value}")
