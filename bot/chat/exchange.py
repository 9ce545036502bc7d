"""One incoming message, and everything that acting on it may use."""

from dataclasses import dataclass

from bot.chat.incoming import Incoming
from bot.chat.texts.spans import Part, message
from bot.settings import Settings
from core.engine.engine import Engine
from core.engine.site import Sites
from core.errors import UserError
from core.loop.events import Request
from core.loop.state import Loop
from core.messages import Message
from storage.sqlite.chats import ChatRecord
from storage.sqlite.store import Store

STALE = "That no longer applies. /status shows where things stand."


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    engine: Engine
    sites: Sites


@dataclass(frozen=True)
class Exchange:
    services: Services
    incoming: Incoming
    record: ChatRecord

    @property
    def store(self) -> Store:
        return self.services.store

    @property
    def pause(self) -> int | None:
        """The pause that the pressed button belongs to."""
        number = self.incoming.target.partition(".")[2]
        return int(number) if number.isdecimal() else None

    async def loop(self) -> Loop:
        """The one that the pressed button belongs to, else the chat's current or last."""
        if self.incoming.target:
            loop = await self.store.loops.get(self.incoming.target.partition(".")[0])
            if loop is None or loop.chat != self.incoming.chat:
                raise UserError(STALE)
        elif (loop := await self.store.loops.current_in(self.incoming.chat)) is None:
            raise UserError("No loop has run here yet. Write “Start Ralph Loop on” and your task.")
        return loop

    async def open_loops(self) -> list[Loop]:
        return await self.store.loops.open_in(self.incoming.chat)

    async def request(self, loop: Loop, request: Request, *, otherwise: str) -> None:
        if not await self.services.engine.submit(loop.id, request):
            raise UserError(STALE if self.incoming.target else otherwise)

    async def send(self, reply: Message) -> None:
        await self.store.outbox.add(self.incoming.chat, reply)

    async def reply(self, *parts: Part) -> None:
        await self.send(message(*parts))
