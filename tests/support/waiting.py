"""The one way in which tests wait: for a condition, and never for a length of time."""

import asyncio
import inspect
import time

TIMEOUT = 90
INTERVAL = 0.01


def wait_for(condition, complaint=lambda: "It never happened.", seconds=TIMEOUT):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, complaint()
        time.sleep(INTERVAL)
    return found


async def eventually(condition):
    """As `wait_for`, while the event loop runs on. The condition may be a coroutine function."""
    async with asyncio.timeout(TIMEOUT):
        while not (found := await value if inspect.isawaitable(value := condition()) else value):
            await asyncio.sleep(INTERVAL)
    return found
