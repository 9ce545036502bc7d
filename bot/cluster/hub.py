"""The bot's end of the cluster: it hosts the workflows, and answers the workers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bot.cluster.connection import BOT_QUEUE, STICKY, running
from bot.cluster.line import Line, Switchboard
from bot.cluster.moves import Moves
from bot.cluster.office import Office
from bot.cluster.workflow import LoopWorkflow


@asynccontextmanager
async def hosting(client: Client, office: Office) -> AsyncIterator[None]:
    Switchboard(BOT_QUEUE, office.handlers)
    moves = Moves(office.store, office.engine)
    worker = Worker(
        client,
        task_queue=BOT_QUEUE,
        workflows=[LoopWorkflow, Line],
        activities=[moves.decide, moves.woke, moves.stalled],
        no_remote_activities=True,
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=STICKY,
    )
    signals = asyncio.create_task(office.engine.send_signals(client))
    try:
        async with running(worker):
            yield
    finally:
        signals.cancel()
