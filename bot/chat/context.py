"""One incoming message, and everything that acting on it may use."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from bot.access.chats import TERMINAL
from bot.chat.notice_router import concerns
from bot.chat.texts.spans import Part, message
from bot.services import Services
from core.errors import UserError
from core.loop.events import Request
from core.loop.state import Loop
from core.messages import File, Message
from storage.sqlite.chats import ChatRecord
from storage.sqlite.store import Store

STALE = "That no longer applies. /status shows where things stand."


@dataclass(frozen=True)
class Quote:
    """The message that was replied to. `role` and `loop` are set when it is one of the bot's own.

    Its `files` are fetched only for a trigger.
    """

    text: str
    role: str = ""
    loop: str = ""
    files: tuple[File, ...] = ()


@dataclass(frozen=True)
class Incoming:
    """A pressed button arrives as its command in `text`, with its `target`.

    `receipts` are the inbox rows that it came from; they are closed in the transaction that acts on it.
    `name` is what a stranger calls themselves.
    `delete` takes it out of the chat, and says whether that worked.
    `react` marks it as seen, or else sends the message that it is given.
    `forwarded` text is someone else's. `transcript` is what was heard in a voice note, its own or the quoted one.
    """

    chat: str
    user: str
    text: str = ""
    files: tuple[File, ...] = ()
    quote: Quote | None = None
    target: str = ""
    private: bool = True
    receipts: tuple[int, ...] = ()
    name: str = ""
    forwarded: bool = False
    transcript: str = ""
    react: Callable[[Message | None], None] | None = field(default=None, compare=False, repr=False)
    delete: Callable[[], Awaitable[bool]] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class MessageContext:
    services: Services
    incoming: Incoming
    record: ChatRecord
    scope: AsyncExitStack

    async def begin(self) -> None:
        """Open the message's one transaction. It holds up every chat, so slow work comes before the first write."""
        await self.scope.enter_async_context(self.store.database.transaction())

    @property
    def from_owner(self) -> bool:
        return self.incoming.user in (TERMINAL, self.services.members.owner)

    @property
    def store(self) -> Store:
        return self.services.store

    @property
    def pause(self) -> int | None:
        """The pause that the pressed button belongs to."""
        number = self.incoming.target.partition(".")[2]
        return int(number) if number.isdecimal() else None

    async def loop(self) -> Loop:
        """The one whose button was pressed or whose message was replied to, else the chat's current or last."""
        chat, loops = self.incoming.chat, self.store.loops
        if self.incoming.target:
            if (loop := await self._within_reach(self.incoming.target.partition(".")[0])) is None:
                raise UserError(STALE)
            return loop
        if quoted := await self._quoted():
            return quoted
        if still_open := await self.open_loops() or await loops.beside(chat) or await self.asking():
            return still_open[0]
        loop = await loops.current_in(chat) or next(iter(await loops.recent_beside(chat, 1)), None)
        if loop is None:
            raise UserError("No loop has run here yet. Write “Start Ralph Loop on” and your task.")
        return loop

    async def whole_loop(self) -> Loop:
        """As `loop`, for what needs its log or its history."""
        if (loop := await self.loop()).cleared:
            kept = f"on the branch {loop.branch}" if loop.project else f"in {loop.directory}"
            raise UserError(f"That loop ended long ago, and its log and history were cleared. Its work is {kept}.")
        return loop

    async def loop_to_answer(self) -> Loop:
        """As `loop`, except that one which waits for an answer comes first."""
        if self.incoming.target or await self.replied_to():
            return await self.loop()
        waiting = [loop for loop in await self.open_loops() if loop.pause] or await self.asking()
        if waiting[1:]:
            raise UserError(f"{len(waiting)} loops wait for you. Use the buttons, or reply to the message of one.")
        return waiting[0] if waiting else await self.loop()

    async def replied_to(self) -> Loop | None:
        """The open loop whose pause the message replies to."""
        quote = self.incoming.quote
        return await self._quoted() if quote and quote.role == "pause" else None

    async def _quoted(self) -> Loop | None:
        quote = self.incoming.quote
        loop = await self._within_reach(quote.loop) if quote else None
        return loop if loop and not loop.ended else None

    async def asking(self) -> list[Loop]:
        """The loops outside the chat's own queue that wait for its answer."""
        return [loop for loop in await self.store.loops.asking(self.incoming.chat) if self._reaches(loop)]

    async def _within_reach(self, loop_id: str) -> Loop | None:
        return loop if (loop := await self.store.loops.get(loop_id)) and self._reaches(loop) else None

    def _reaches(self, loop: Loop) -> bool:
        chat = self.incoming.chat
        return loop.chat == chat or (self.from_owner and chat == self.incoming.user and concerns(chat, loop))

    async def open_loops(self) -> list[Loop]:
        return await self.store.loops.open_in(self.incoming.chat)

    async def request(self, loop: Loop, request: Request, *, otherwise: str) -> None:
        await self.begin()
        if not await self.services.engine.submit(loop.id, request):
            raise UserError(STALE if self.incoming.target else otherwise)

    async def send(self, reply: Message) -> None:
        await self.begin()
        chat = self.incoming.chat
        await self.store.outbox.add(chat, self.store.keyring.secrets.masked(chat, reply))

    async def reply(self, *parts: Part) -> None:
        await self.send(message(*parts))

    async def acknowledge(self, words: str = "") -> None:
        """With a reaction where the transport has them, else in these words, if any."""
        if react := self.incoming.react:
            await self.begin()
            self.store.database.after_commit(partial(react, message(words) if words else None))
        elif words:
            await self.reply(words)


@asynccontextmanager
async def handling(services: Services, incoming: Incoming) -> AsyncIterator[MessageContext]:
    """A message's effects are committed with its receipt, so that a crash neither loses nor repeats it."""
    store = services.store
    before = await store.chats.get(incoming.chat)
    async with AsyncExitStack() as scope:
        context = MessageContext(services, incoming, deepcopy(before), scope)
        yield context
        await context.begin()
        if context.record != before:
            await store.chats.put(incoming.chat, context.record)
        await store.inbox.close(incoming.receipts)
