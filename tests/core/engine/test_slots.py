import asyncio
from contextlib import asynccontextmanager

from core.engine.slots import FairSlots


@asynccontextmanager
async def slot(slots, user):
    with slots.request(user) as granted:
        await granted.wait()
        yield


async def order_of(slots, users):
    served = []

    async def work(user):
        async with slot(slots, user):
            served.append(user)
            await asyncio.sleep(0)

    await asyncio.gather(*map(work, users))
    return "".join(served)


async def test_users_take_turns_however_many_jobs_each_has_waiting():
    assert await order_of(FairSlots(1), "aaaabbc") == "abcabaa"


async def test_one_user_alone_gets_every_slot():
    slots = FairSlots(2)
    async with asyncio.timeout(5), slot(slots, "a"), slot(slots, "a"):
        pass


async def test_a_cancelled_job_loses_no_slot_whether_or_not_it_had_been_given_one():
    slots = FairSlots(1)

    async def work():
        async with slot(slots, "b"):
            pass

    async with slot(slots, "a"):
        waiting, granted = asyncio.create_task(work()), asyncio.create_task(work())
        await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
    granted.cancel()
    await asyncio.wait([granted])
    assert await asyncio.wait_for(order_of(slots, "cc"), 5) == "cc"
