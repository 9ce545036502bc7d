"""Finds the loop that a message is for, and the pause that it answers.

A message is for the loop whose handle it names, else for that of its button or of the message that it replies to. A yes
or a no that names no loop answers the bot's latest question. Anything else is for the chat's own open loop, or its
last. Where that could be the wrong loop or the wrong request, a UserError asks the sender to say which.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from bot.access.chats import TERMINAL, is_vault
from bot.access.rights import asks_owner
from bot.chat.answers import is_plain_text, is_yes_or_no
from core.errors import UserError
from core.loop.pauses import accepts, must_be_read, question_of, rule_of
from core.loop.state import Loop
from core.text import one_line
from storage.sqlite.store import Store

if TYPE_CHECKING:
    from bot.chat.context import Quote

STALE = "That no longer applies. /status shows where things stand."
NO_SUCH_HANDLE = "No loop here has that handle. /history and /status list them."
NO_LOOP_YET = "No loop has run here yet. Write “Start Ralph Loop on” and your task."
HANDLE_LENGTH = 6
SEARCHED = 100
LISTED = 8

HANDLE = re.compile(rf"[0-9a-f]{{{HANDLE_LENGTH},}}", re.IGNORECASE)
ASKS_FOR_TASK = "task"
ASKS_FOR_DETAIL = "detail"
"""The keys of the questions that belong to no loop and no offer."""

Purpose = Literal["command", "answer", "approval", "text", "setup", "forget", "command line"]
"""What the message is. `approval` is /approve or /reject, `answer` is any other command that answers a pause, and
`text` is no command at all."""


def handle_of(loop: Loop) -> str:
    return loop.id[:HANDLE_LENGTH]


@dataclass(frozen=True)
class Recipient:
    """The loop that a message is for, and the number of the one pause that it is good for, if it is tied to one."""

    loop: Loop
    pause: int | None = None


@dataclass(frozen=True)
class LoopResolver:
    """Picks the loop for one message."""

    store: Store
    chat: str
    text: str = ""
    """The sender's own words, if the message holds nothing else."""
    handle: str = ""
    target: str = ""
    """The pressed button's LOOP or LOOP.PAUSE."""
    quote: "Quote | None" = None
    message_id: int | None = None
    is_owners_chat: bool = False

    async def resolve(self, purpose: Purpose) -> Recipient | None:
        """Finds the message's loop.

        None if no loop fits. A stale answer, a wrong handle and an unclear message are a UserError.
        """
        if purpose == "text":
            return await self._for_text()
        loop = await self.named() or await self._unnamed(purpose)
        if loop and loop.pause and purpose in ("answer", "approval"):
            return await self._answering(loop)
        return Recipient(loop, self.pressed_pause) if loop else None

    @property
    def pressed_pause(self) -> int | None:
        number = self.target.partition(".")[2]
        return int(number) if number.isdecimal() else None

    @property
    def names_a_loop(self) -> bool:
        return bool(self.handle or self.target or (self.quote and self.quote.loop))

    async def named(self) -> Loop | None:
        """The loop of the message's handle, button or reply. One that is out of this chat's reach is refused."""
        if self.handle:
            if loop := await self.with_handle(self.handle):
                return loop
            raise UserError(NO_SUCH_HANDLE)
        if not self.names_a_loop:
            return None
        if loop := await self._within_reach(self.target.partition(".")[0]) or await self.quoted():
            return loop
        raise UserError(STALE)

    async def quoted(self) -> Loop | None:
        """The loop whose message was replied to."""
        return await self._within_reach(self.quote.loop) if self.quote else None

    async def with_handle(self, handle: str) -> Loop | None:
        if not HANDLE.fullmatch(handle):
            return None
        ids = await self.store.forgetting.ids_beginning(self.chat, handle.lower())
        if self.is_owners_chat:
            ids += [loop.id for loop in await self.store.loops.all_open(lambda one: one.id.startswith(handle.lower()))]
        found = [loop for loop_id in dict.fromkeys(ids) if (loop := await self._within_reach(loop_id))]
        if len(found) > 1:
            in_full = ", ".join(loop.id for loop in found)
            raise UserError(f"Several loops here have that handle. Name one in full: {in_full}.")
        return next(iter(found), None)

    async def question(self) -> str:
        """The question that a yes or a no would answer: the one that it replies to, else the chat's latest."""
        if self.handle:
            return ""
        return self.quote.question if self.quote else await self.store.outbox.latest_question(self.chat)

    async def asking(self) -> list[Loop]:
        """The loops outside the chat's own queue that wait for its answer."""
        loops = await self.store.loops.asking(self.chat)
        return [loop for loop in loops if self._asks_here(loop) or self._may_ask_its_user(loop)]

    async def waiting(self) -> list[Loop]:
        """Every loop that waits for this chat's answer, its own first."""
        return [*(loop for loop in await self.store.loops.open_in(self.chat) if loop.pause), *await self.asking()]

    async def others(self) -> list[Loop]:
        """The open loops that a message reaches only by naming them: scheduled runs, and those that ask here."""
        loops = [*await self.store.loops.beside(self.chat), *await self.asking()]
        return list({loop.id: loop for loop in loops}.values())

    async def paused_for(self, reason: str) -> list[Loop]:
        """The loops that wait for this chat with a pause of that reason."""
        return [loop for loop in await self.waiting() if loop.pause and loop.pause.reason == reason]

    async def awaits_free_answer(self) -> bool:
        """Whether the message's loop asks a question, which any text or file may answer."""
        named = await self.with_handle(self.handle) or await self.quoted()
        loops = [named] if self.names_a_loop else await self.store.loops.open_in(self.chat)
        return any(loop and rule_of(loop).text_is == "answer" for loop in loops)

    async def _unnamed(self, purpose: Purpose) -> Loop | None:
        """The loop of a command that names none."""
        loops = self.store.loops
        match purpose:
            case "setup":
                return next(iter(await self.paused_for("setup")), None)
            case "forget":
                recent = await loops.recent_in(self.chat, SEARCHED)
                return next(iter([loop for loop in recent if loop.ended] or recent), None)
            case "command line":
                own = await loops.open_in(self.chat)
                return own[0] if own else await loops.current_in(await loops.latest_chat(TERMINAL))
            case "approval" if waiting := await self.waiting():
                return await self._to_approve(waiting)
        current = await loops.current_in(self.chat)
        return current and await with_follow_ups(self.store, current)

    async def _to_approve(self, waiting: list[Loop]) -> Loop:
        """The loop that alone asks, or the chat's own if no other request could be meant."""
        first, *rest = waiting
        questions = await self._questions_meant()
        if questions & (await self.store.chats.get(self.chat)).offers.keys():
            raise UserError(which_of(waiting))
        if not rest:
            return first
        has_rivals = any(accepts(loop, "approve") or accepts(loop, "reject") for loop in rest)
        if first.queue == self.chat and (questions == {question_of(first)} or not has_rivals):
            return first
        raise UserError(which_of(waiting))

    async def _for_text(self) -> Recipient | None:
        if self.handle or (self.quote and self.quote.loop):
            return await self._for_named_text()
        if is_yes_or_no(self.text) and (waiting := await self.waiting()):
            return await self._for_yes_or_no(waiting)
        own = await self.store.loops.open_in(self.chat)
        # A reply to a question that no loop asked, such as an offer, is for no loop.
        return await self._telling(own[0]) if own and not (self.quote and self.quote.question) else None

    async def _for_yes_or_no(self, waiting: list[Loop]) -> Recipient:
        question = await self.question()
        if loop := next((loop for loop in waiting if question_of(loop) == question), None):
            recipient = await self._answering(loop)
            if not must_be_read(loop):
                return recipient
            if await self._questions_meant() == {question} and not await self._has_moved_on_from(loop):
                return recipient
        raise UserError(which_of(waiting))

    async def _has_moved_on_from(self, loop: Loop) -> bool:
        """Whether the chat began a loop of its own after this outside one asked. A bare "ok" may be for that."""
        latest = await self.store.loops.recent_in(self.chat, 1)
        return loop.queue != self.chat and not self.quote and any(own.created_at > loop.paused_at for own in latest)

    async def _questions_meant(self) -> set[str]:
        """What a yes could be for. There are two if the latest question, such as a reminder, crossed with it."""
        if self.quote:
            return {self.quote.question}
        return {await self.question(), await self.store.outbox.last_asked(self.chat, before=self.message_id)}

    async def _for_named_text(self) -> Recipient | None:
        """The loop that a text names or replies to. None for a reply to one that is over: that may be a new task."""
        loop = await self.named() if self.handle else await self.quoted()
        if self.handle and loop and loop.ended:
            raise UserError("That loop has ended. /history lists it.")
        if loop is None or loop.ended:
            return None
        if is_yes_or_no(self.text) and self.quote and not self.handle:
            if self.quote.question and not loop.pause:
                raise UserError(STALE)
            if loop.pause and not (self.quote.question or self.quote.role == "pause"):
                raise UserError(which_of([loop]))
        return await self._telling(loop)

    async def _telling(self, loop: Loop) -> Recipient:
        if not loop.pause:
            return Recipient(loop)
        # Guidance may cross with a pause, and do no harm. An approval or a secret may not.
        is_guidance = rule_of(loop).text_is != "secret" and is_plain_text(loop, self.text)
        return Recipient(loop) if is_guidance and not self._question_named else await self._answering(loop)

    async def _answering(self, loop: Loop) -> Recipient:
        """The loop at its pause, if that is the pause meant and this chat was sent it before the message."""
        question = question_of(loop)
        if self._question_named not in ("", question):
            raise UserError(STALE)
        if must_be_read(loop) and not await self._was_sent(question):
            raise UserError(
                f"You wrote that before I had sent you the latest request of “{_title(loop)}”, so I did nothing. "
                f"Read it, then answer again. /status {handle_of(loop)} shows it."
            )
        return Recipient(loop, loop.pause_number)

    async def _was_sent(self, question: str) -> bool:
        """Whether the sender had all of the question. A press, or a reply to its last part, shows that they had."""
        if self._question_named and (self.target or (self.quote and self.quote.has_buttons)):
            return True
        return await self.store.outbox.was_asked(self.chat, question, before=self.message_id)

    @property
    def _question_named(self) -> str:
        """The question of the pressed button, or of the message that was replied to."""
        if self.pressed_pause is not None:
            return self.target
        quote = self.quote
        return quote.question if quote and quote.loop and quote.loop.startswith(self.handle.lower()) else ""

    async def _within_reach(self, loop_id: str) -> Loop | None:
        loop = await self.store.loops.get(loop_id) if loop_id else None
        is_owners_task = self.is_owners_chat and loop and is_vault(loop.chat) and not loop.ended
        if loop and (is_owners_task or self._asks_here(loop)):
            return loop
        return next((other for other in await self.asking() if other.id == loop_id), None)

    def _asks_here(self, loop: Loop) -> bool:
        return loop.chat == self.chat or (self.is_owners_chat and asks_owner(self.chat, loop))

    def _may_ask_its_user(self, loop: Loop) -> bool:
        """Whether this is the private chat that gets the loop's questions when its group refuses them."""
        return loop.user == self.chat and rule_of(loop).text_is != "secret"


async def with_follow_ups(store: Store, loop: Loop) -> Loop:
    """The latest follow-up that a watch has pushed on top of an ended loop, else that loop."""
    for record in await store.pulls.holding([loop.id]) if loop.ended else ():
        last = await store.loops.get(record.loop)
        if last and last.watched_pull and loop.id in last.follows:
            return last
    return loop


def which_of(loops: list[Loop]) -> str:
    """Asks the sender to name one of these loops."""
    listed = [f"{handle_of(loop)} {_title(loop)}" for loop in loops[:LISTED]]
    how = "Reply to that loop's latest message, or write it again with the handle at the end."
    return "\n".join([f"Which loop is that for? I have done nothing. {how}", *listed])


def _title(loop: Loop) -> str:
    return one_line(loop.title, 40)
