"""Reaching Temporal, and the names that the bot and its workers meet under."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache

from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError
from temporalio.worker import Worker

from bot.settings import Settings
from core.errors import UserError
from core.text import one_line

BOT_QUEUE = "ralphbot"
FREE_WORKERS = "ralphbot/free"
GOODBYE_SECONDS = 1.5
# How long a task waits for a process that was killed with the workflow in its memory.
STICKY = timedelta(seconds=1)


def queue_of(worker: str) -> str:
    return f"ralphbot/worker/{worker}"


async def connect(settings: Settings, identity: str) -> Client:
    if not settings.temporal_url:
        raise UserError("A worker needs RALPH_TEMPORAL_URL: set it to Temporal's host:port.")
    key = settings.temporal_api_key.get_secret_value() if settings.temporal_api_key else None
    tls = bool(key) if settings.temporal_tls is None else settings.temporal_tls
    namespace = settings.temporal_namespace
    try:
        client = await Client.connect(
            settings.temporal_url, namespace=namespace, api_key=key, tls=tls, identity=identity, runtime=_runtime()
        )
        await client.count_workflows()
    except (RuntimeError, ValueError, RPCError) as error:
        *_, cause = str(error), *re.findall(r'message: "([^"]+)"', str(error))
        raise UserError(
            f"Cannot use Temporal at {settings.temporal_url} ({one_line(cause, 200)}): "
            "start it, or mend RALPH_TEMPORAL_URL and the settings beside it."
        ) from None
    return client


@asynccontextmanager
async def running(worker: Worker) -> AsyncIterator[None]:
    """Left to itself, it does not stop before Temporal has answered."""
    limit = asyncio.timeout(None)
    try:
        async with limit, worker:
            try:
                yield
            finally:
                limit.reschedule(asyncio.get_running_loop().time() + GOODBYE_SECONDS)
    except TimeoutError:
        if not limit.expired():
            raise


@cache
def _runtime() -> Runtime:
    """Its warnings are of ordinary things, such as a job that ends after its workflow."""
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="ERROR")))
