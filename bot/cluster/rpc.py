"""Calls between the bot and its workers. They share nothing but Temporal, whose history must not hold what they say.

A query is the one message that Temporal passes on and does not record. So each process answers the queries of a few
workflows that do nothing else, and a call is cut into as many queries as its size and its duration need.
"""

import asyncio
import base64
import random
import zlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from typing import Any, ClassVar, Generic, TypeVar
from uuid import uuid4

import structlog
from temporalio import workflow
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from core.errors import UserError
from storage.sqlite.codec import decode, encode

log = structlog.get_logger()

T = TypeVar("T")

LINES, PART_LENGTH = 4, 400_000
PROMPT, QUERY_SECONDS, MAX_RETRY_DELAY, ABANDONED_AFTER = 0.05, 5, 3, 3600


class Call(Generic[T]):
    """A dataclass whose answer is a T. It may be asked twice."""

    tag: ClassVar[str]
    """Its name on the wire, which a bot and a worker of different versions must agree on."""
    answer: ClassVar[Any]


Handlers = Mapping[type[Call[Any]], Callable[[Any], Awaitable[object]]]


@dataclass(frozen=True)
class Packet:
    """Part of a question or an answer. With no `parts`, it asks for that part, or says that none is ready."""

    call: str
    part: int = 0
    parts: int = 0
    data: str = ""


@dataclass
class _OpenCall:
    question: dict[int, str] = field(default_factory=dict)
    answer: asyncio.Task[list[str]] | None = None


class RpcServer:
    """Answers the calls to one task queue."""

    by_queue: ClassVar[dict[str, "RpcServer"]] = {}

    def __init__(self, queue: str, handlers: Handlers) -> None:
        self._handlers = {kind.tag: (kind, handler) for kind, handler in handlers.items()}
        self._calls: dict[str, _OpenCall] = {}
        self.event_loop = asyncio.get_running_loop()
        self.by_queue[queue] = self

    async def take(self, packet: Packet) -> Packet:
        if packet.parts and packet.call not in self._calls:
            self._calls[packet.call] = _OpenCall()
            self.event_loop.call_later(ABANDONED_AFTER, self._calls.pop, packet.call, None)
        call = self._calls[packet.call]
        if packet.parts:
            call.question[packet.part] = packet.data
            if len(call.question) == packet.parts and not call.answer:
                in_order = [call.question[part] for part in range(packet.parts)]
                call.answer = asyncio.create_task(self._answer(_joined(in_order)))
        elif not call.answer:
            raise LookupError("The question's first parts went to a process that has ended since.")
        if not call.answer or not (await asyncio.wait([call.answer], timeout=PROMPT))[0]:
            return Packet(packet.call)
        if call.answer.exception():
            self._calls.pop(packet.call, None)
        parts, part = call.answer.result(), 0 if packet.parts else packet.part
        if part == len(parts) - 1:
            self._calls.pop(packet.call, None)
        return Packet(packet.call, part, len(parts), parts[part])

    async def _answer(self, question: tuple[str, str]) -> list[str]:
        kind, handler = self._handlers[question[0]]
        try:
            return _cut("answer", encode(await handler(decode(kind, question[1]))))
        except UserError as refusal:
            return _cut("refusal", str(refusal))


@workflow.defn(name="line")
class RpcWorkflow:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.query(name="take")
    def take(self, packet: Packet) -> Packet:
        board = RpcServer.by_queue[workflow.info().task_queue]
        return asyncio.run_coroutine_threadsafe(board.take(packet), board.event_loop).result(QUERY_SECONDS)


async def ask(client: Client, queue: str, question: Call[T]) -> T:
    """Tries until it is answered, or cancelled. The other side's UserError is raised here."""
    # A repeat joins the call that is under way, so that an action does not meet itself half done.
    call, parts = uuid4().hex, _cut(question.tag, encode(question))
    for tries in count():
        try:
            heading, text = await _call(client, queue, call, parts)
            break
        except (RPCError, WorkflowQueryFailedError) as error:
            if tries % 20 == 1:
                log.warning("no answer; trying again", queue=queue, error=str(error))
            await asyncio.sleep(min(0.1 * 2 ** min(tries, 9), MAX_RETRY_DELAY))
    if heading == "refusal":
        raise UserError(text)
    answer: T = decode(question.answer, text)
    return answer


async def _call(client: Client, queue: str, call: str, parts: list[str]) -> tuple[str, str]:
    line = f"{queue}/line/{random.randrange(LINES)}"

    async def send(packet: Packet) -> Packet:
        handle = client.get_workflow_handle(line)
        try:
            return await handle.query(RpcWorkflow.take, packet, rpc_timeout=timedelta(seconds=QUERY_SECONDS))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        existing = WorkflowIDConflictPolicy.USE_EXISTING
        await client.start_workflow(RpcWorkflow.run, id=line, task_queue=queue, id_conflict_policy=existing)
        return await send(packet)

    for number, part in enumerate(parts):
        reply = await send(Packet(call, number, len(parts), part))
    delay = PROMPT
    while not reply.parts:
        await asyncio.sleep(delay := min(1.5 * delay, 1))
        reply = await send(Packet(call))
    return _joined([reply.data, *[(await send(Packet(call, part))).data for part in range(1, reply.parts)]])


def _cut(heading: str, text: str) -> list[str]:
    whole = base64.b64encode(zlib.compress(f"{heading}\n{text}".encode(errors="replace"), 1)).decode()
    return [whole[start : start + PART_LENGTH] for start in range(0, len(whole), PART_LENGTH)]


def _joined(parts: list[str]) -> tuple[str, str]:
    heading, _, text = zlib.decompress(base64.b64decode("".join(parts))).decode().partition("\n")
    return heading, text
