"""Cancelling asyncio tasks, and finishing what a cancellation must not cut short."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

_RETRY_SECONDS = 0.02
# Asyncio's own pool is small, and a few long copies there would hold up every chat's DNS lookups.
_FILE_THREADS = ThreadPoolExecutor(max_workers=64, thread_name_prefix="files")


async def finish_despite_cancellation(work: Awaitable[T]) -> T:
    """Waits for the work. A cancellation that comes meanwhile is raised once the work has ended."""
    task = asyncio.ensure_future(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
    return task.result()


async def in_thread(work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Runs work on files off the event loop. A cancellation waits for it, so that it never overlaps the next job."""
    running = asyncio.get_running_loop().run_in_executor(_FILE_THREADS, partial(work, *arguments, **keywords))
    return await finish_despite_cancellation(running)


def cancel_once(task: asyncio.Task[Any]) -> None:
    """Cancels a task unless that has been done, since a second cancellation would break into its clean-up."""
    if not task.cancelling():
        task.cancel()
    elif not task.done():
        # That cancellation may be a timeout's, after which the task would go on.
        task.get_loop().call_later(_RETRY_SECONDS, cancel_once, task)


async def end_task(task: asyncio.Task[Any]) -> None:
    """Cancels a task and waits until it has ended, even if the caller is cancelled meanwhile."""
    cancel_once(task)
    await finish_despite_cancellation(asyncio.wait([task]))


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, Any]) -> AsyncIterator[asyncio.Task[Any]]:
    """Runs the work beside the block, and ends it with the block."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await end_task(task)


@asynccontextmanager
async def cleaning_up(clean_up: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Cleans up after the block, even if it fails or is cancelled. The block's own error is then the one raised."""
    try:
        yield
    except BaseException:
        with suppress(Exception):
            await finish_despite_cancellation(clean_up())
        raise
    await finish_despite_cancellation(clean_up())


async def together(*parts: Coroutine[Any, Any, None]) -> None:
    """Runs the parts at once. The first to fail ends the others, and its error is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(part)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
