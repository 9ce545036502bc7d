"""A loop that runs for long holds no more than a short one."""

import asyncio
import gc

from tests.support.scripted import answers


async def test_the_tasks_of_finished_jobs_are_freed(bot, agent):
    kept = []

    def work(_turn):
        gc.collect()
        tasks = [one for one in gc.get_objects() if type(one) is asyncio.Task]
        kept.append(sum(task.done() and "_run_job" in repr(task.get_coro()) for task in tasks))
        return answers(status="continue") + f"; echo {len(kept)} >work.txt"

    agent.work = work
    await bot.say("/ralph_loop dig --max-iterations 4")
    assert len(kept) == 4 and kept[-1] <= kept[0]
