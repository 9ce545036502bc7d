"""A wall clock that is wrong for a while."""

import time
from contextlib import contextmanager
from unittest.mock import patch

YEAR = 365 * 24 * 3600


@contextmanager
def clock_ahead(seconds=YEAR):
    true_time = time.time
    with patch("time.time", lambda: true_time() + seconds):
        yield
