"""A wall clock that is wrong for a while."""

import time
from contextlib import contextmanager
from unittest.mock import patch

from core.engine import clock_changes

YEAR = 365 * 24 * 3600


@contextmanager
def clock_ahead(seconds=YEAR):
    true_time = time.time
    with patch("time.time", lambda: true_time() + seconds):
        yield


def poll_the_clock(monkeypatch):
    """Has timers poll as they do outside Linux, since the kernel knows nothing of `clock_ahead`."""
    monkeypatch.setattr(clock_changes, "_kernel_timer", lambda: None)
    monkeypatch.setattr(clock_changes, "POLL_INTERVAL", 0.01)
