"""Cancelling asyncio tasks, and finishing what a cancellation must not cut short."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")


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


def cancel_once(task: asyncio.Task[Any]) -> None:
    """Cancels a task unless that has been done, since a second cancellation would break into its clean-up."""
    if not task.cancelling():
        task.cancel()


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


async def together(*parts: Coroutine[Any, Any, None]) -> None:
    """Runs the parts at once. The first to fail ends the others, and its error is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(part)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
