import asyncio
import ctypes
import sys
import time
from pathlib import Path

import pytest

from core.engine import clock_changes
from core.engine.timers import Timers
from core.tasks import in_background
from tests.support.clock import YEAR, clock_ahead
from tests.support.waiting import TIMEOUT, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reports that the clock was set.")


def kernel_timers():
    links = [link for link in Path("/proc/self/fd").iterdir() if link.is_symlink()]
    return [int(link.name) for link in links if "timerfd" in str(link.readlink())]


def report_a_change():
    """A test must not set the machine's clock. A timer that expires becomes readable in the same way."""
    (timer,) = kernel_timers()
    assert ctypes.CDLL(None).timerfd_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 0, 1), None) == 0


async def test_all_sleeps_share_one_timer_that_a_set_clock_cancels_and_none_polls(monkeypatch):
    monkeypatch.setattr(clock_changes, "POLL_INTERVAL", 0)
    timers, at = Timers(), time.time() + 3600
    async with in_background(timers.sleep_until(at)) as first, in_background(timers.sleep_until(at)):
        (timer,) = await eventually(kernel_timers)
        facts = Path(f"/proc/self/fdinfo/{timer}").read_text()
        assert "clockid: 0\nticks: 0\nsettime flags: 03" in facts
        with clock_ahead():
            await asyncio.sleep(0.05)
        assert not first.done()
    assert not kernel_timers()


@pytest.mark.parametrize("step", [2 * YEAR, -120], ids=["forward", "back"])
async def test_a_sleep_ends_when_the_kernel_reports_a_large_step_and_outlasts_a_small_one(step):
    async with in_background(Timers().sleep_until(time.time() + YEAR)) as sleeping:
        await eventually(kernel_timers)
        with clock_ahead(-5):
            report_a_change()
            await asyncio.sleep(0.05)
        assert not sleeping.done()
        with clock_ahead(step):
            report_a_change()
            await asyncio.wait_for(sleeping, TIMEOUT)
