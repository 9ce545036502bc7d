"""The terminal as a transport: lines typed here or sent by another command go in, and the outbox is printed."""

import asyncio
import os
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from bot.access.chats import TERMINAL
from bot.chat.context import Incoming
from bot.chat.conversation import Conversation
from bot.services import Services
from bot.terminal.display import LiveLine, show
from bot.terminal.keyboard import Echo, messages
from core.loop.state import Loop
from storage.locks import ProcessLock
from storage.sqlite.codec import decode


class Session:
    """For the process that holds the chat's claim."""

    def __init__(self, services: Services, chat: str, claim: ProcessLock) -> None:
        self._services, self._chat, self._claim = services, chat, claim
        self._conversation = Conversation(services)
        self._stirred = asyncio.Event()
        self._typed: list[str] = []
        self._reading = self._secret_is_due = False
        self._line = LiveLine(chat)
        self._echo = Echo()
        services.engine.subscribe(self)
        services.engine.subscribe(self._line)
        services.store.outbox.listen(lambda _chat: self._stirred.set())

    def changed(self, loop: Loop) -> None:
        if loop.pause or not loop.job or self._secret_is_due:
            self._stirred.set()

    def busy_with(self, loop: Loop, activity: str) -> None:
        pass

    def read_input(self) -> None:
        """A thread, because standard input may be a file, which the event loop cannot watch."""
        event_loop, self._reading = asyncio.get_running_loop(), True

        def read() -> None:
            # Not sys.stdin itself: the interpreter cannot exit while a thread holds that one's lock.
            with suppress(RuntimeError), os.fdopen(os.dup(sys.stdin.fileno()), errors="replace") as lines:
                for text in messages(lines, lambda: self._secret_is_due):
                    event_loop.call_soon_threadsafe(self._heard, text)
                event_loop.call_soon_threadsafe(self._heard, None)

        threading.Thread(target=read, daemon=True).start()

    def _heard(self, text: str | None) -> None:
        if text is None:
            self._reading = False
        elif text.strip():
            self._typed.append(text.strip())
        self._stirred.set()

    async def run(self, *, stay: bool = False, only: str = "") -> None:
        """Until nothing is left to do and nobody can answer. With `stay`, an idle chat waits for input too.

        With `only`, it returns as soon as that loop has ended, whatever is queued behind it.
        """
        with self._claim.doorbell(self._stirred):
            try:
                while await self._step(stay, only):
                    await self._stirred.wait()
            finally:
                self._line.close()
                self._echo.hide(False)

    async def _step(self, stay: bool, only: str) -> bool:
        self._stirred.clear()
        store = self._services.store
        for received in await store.inbox.unhandled(self._chat):
            await self._conversation.handle(replace(decode(Incoming, received.payload), receipts=(received.id,)))
        while self._typed:
            await self._conversation.handle(Incoming(self._chat, TERMINAL, self._typed.pop(0)))
        loops = [loop for loop in await store.loops.open_in(self._chat) if only in ("", loop.id)]
        self._secret_is_due = any(loop.pause and loop.pause.reason == "secret" for loop in loops)
        self._echo.hide(self._reading and self._secret_is_due)
        await self._print_outbox()
        return any(loop.job for loop in loops) or bool(self._typed) or (self._reading and (stay or bool(loops)))

    async def _print_outbox(self) -> None:
        outbox = self._services.store.outbox
        while unsent := await outbox.next_for(self._chat):
            show(unsent.message)
            await outbox.close(unsent.id)
