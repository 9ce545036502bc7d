"""Finds the loop that a message is for, and the pause that it answers."""

from dataclasses import dataclass
from typing import Literal

from bot.access.chats import TERMINAL
from bot.access.rights import asks_owner
from bot.chat.answers import is_yes_or_no, parse_answer
from core.errors import UserError
from core.loop.events import Cancelled, Skipped
from core.loop.state import Loop
from storage.sqlite.store import Store

STALE = "That no longer applies. /status shows where things stand."
HANDLE_LENGTH = 6
SEARCHED = 100

Purpose = Literal["command", "answer", "text", "secret", "setup", "forget", "command line"]
"""What the message is. `answer` is a command that answers a pause, and `text` is no command at all."""


@dataclass(frozen=True)
class Recipient:
    """The loop that a message is for, and the number of the one pause that it is good for, if it is tied to one."""

    loop: Loop
    pause: int | None = None


@dataclass(frozen=True)
class LoopResolver:
    """Picks the loop for one message: by its handle, its button or the message it replies to, else by its purpose."""

    store: Store
    chat: str
    text: str = ""
    target: str = ""
    """The pressed button's LOOP or LOOP.PAUSE."""
    quoted_loop: str = ""
    is_owners_chat: bool = False

    async def resolve(self, purpose: Purpose, handle: str = "") -> Recipient | None:
        """None if no loop fits. A stale button, a wrong handle and an unclear answer are a UserError."""
        if handle:
            return Recipient(await self._by_handle(handle))
        if self.target:
            if (pressed := await self._within_reach(self.target.partition(".")[0])) is None:
                raise UserError(STALE)
            return Recipient(pressed, self.pressed_pause)
        loop = await self.quoted(or_ended=purpose == "setup") if purpose != "forget" else None
        loop = loop or next(iter(await self._candidates(purpose)), None)
        if loop is None:
            return None
        return Recipient(loop, loop.pause_number if purpose == "answer" and loop.pause else None)

    @property
    def pressed_pause(self) -> int | None:
        number = self.target.partition(".")[2]
        return int(number) if number.isdecimal() else None

    async def quoted(self, *, or_ended: bool = False) -> Loop | None:
        """The open loop whose message was replied to."""
        loop = await self._within_reach(self.quoted_loop) if self.quoted_loop else None
        return loop if loop and (or_ended or not loop.ended) else None

    async def asking(self) -> list[Loop]:
        """The loops outside the chat's own queue that wait for its answer."""
        return [loop for loop in await self.store.loops.asking(self.chat) if self._reaches(loop)]

    async def paused_for(self, reason: str) -> list[Loop]:
        """The loops that wait for this chat with a pause of that reason."""
        loops = (*await self.store.loops.open_in(self.chat), *await self.asking())
        return [loop for loop in loops if loop.pause and loop.pause.reason == reason]

    async def _candidates(self, purpose: Purpose) -> list[Loop]:
        """The loops that a message which names none may be for, likeliest first."""
        loops = self.store.loops
        own = await loops.open_in(self.chat)
        match purpose:
            case "text":
                return own or self._sole_asker(await self.asking())
            case "secret" | "setup":
                return await self.paused_for(purpose)
            case "forget":
                recent = await loops.recent_in(self.chat, SEARCHED) or await loops.recent_beside(self.chat, SEARCHED)
                return [loop for loop in recent if loop.ended] or recent
            case "command line":
                return own or await self._current_in(await loops.latest_chat(TERMINAL))
            case "answer" if waiting := [loop for loop in own if loop.pause] or await self.asking():
                if len(waiting) > 1:
                    raise UserError(
                        f"{len(waiting)} loops wait for you. Use the buttons, or reply to the message of one."
                    )
                return waiting
        still_open = own or await loops.beside(self.chat) or await self.asking()
        return still_open or await self._current_in(self.chat) or await loops.recent_beside(self.chat, 1)

    def _sole_asker(self, asking: list[Loop]) -> list[Loop]:
        """The only outside loop that asks, unless the text is a command word or would drop that loop's action."""
        if len(asking) != 1 or isinstance(parse_answer(asking[0], f"/{self.text}"), Cancelled | Skipped):
            return []
        return asking if not asking[0].actions or is_yes_or_no(self.text) else []

    async def _current_in(self, queue: str) -> list[Loop]:
        return [loop] if (loop := await self.store.loops.current_in(queue)) else []

    async def _by_handle(self, handle: str) -> Loop:
        found = await self.store.forgetting.ids_beginning(self.chat, handle) if len(handle) >= HANDLE_LENGTH else []
        if len(found) > 1:
            raise UserError(f"Several loops here have that handle. Name one in full: {', '.join(found)}.")
        if not (found and (loop := await self.store.loops.get(found[0]))):
            raise UserError("No loop here has that handle. /history lists them.")
        return loop

    async def _within_reach(self, loop_id: str) -> Loop | None:
        return loop if (loop := await self.store.loops.get(loop_id)) and self._reaches(loop) else None

    def _reaches(self, loop: Loop) -> bool:
        return loop.chat == self.chat or (self.is_owners_chat and asks_owner(self.chat, loop))
