import asyncio
from contextlib import suppress

from core.tasks import cancel_once
from tests.support.waiting import eventually


async def test_a_cancellation_that_meets_an_expiring_timeout_is_not_lost_and_spares_the_clean_up():
    may_end, cleaned = asyncio.Event(), []

    async def work():
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                try:
                    await asyncio.Event().wait()
                finally:
                    cleaned.append(await may_end.wait())
        await asyncio.Event().wait()

    task = asyncio.create_task(work())
    await eventually(task.cancelling)
    cancel_once(task)
    may_end.set()
    await eventually(task.cancelled)
    assert cleaned
