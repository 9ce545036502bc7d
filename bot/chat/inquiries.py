"""Users' questions. Each waits in the inbox until its answer turn has ended, so it holds up nothing and is not lost."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

import structlog

from bot.access.vault import vault_of_question
from bot.chat.briefing import briefed
from bot.chat.commands.secrets import refuse_if_stray
from bot.chat.context import Incoming, MessageContext, handling
from bot.chat.flags import Flags
from bot.chat.new_loop import with_defaults
from bot.chat.project_registry import chosen_project
from bot.chat.texts.markdown import markdown
from bot.chat.texts.spans import message, quoted, sentence
from bot.services import Services, may_run_loops
from core.agents.protocol import Activity, Usage
from core.agents.registry import with_model
from core.engine.answer_turns import NO_ANSWER_TURNS
from core.engine.mail_files import MailFiles
from core.engine.turns import agent_of
from core.engine.workspace import folder_name
from core.errors import UserError
from core.loop.inquiry import Exchange, Inquiry
from core.loop.results import AnswerResult
from core.loop.state import Loop
from core.loop.task import VaultView
from core.tasks import in_thread
from core.text import both_ends, dollars, one_line
from storage.sqlite.codec import decode, encode
from storage.sqlite.database import despite_full_disk
from storage.sqlite.store import Store

log = structlog.get_logger()

SOURCE = "inquiry:"
MAX_SECONDS = 5 * 60
MAX_WAITING = 5
KEPT_EXCHANGES = 6
KEPT_LENGTH = 1500
CAUSE_LENGTH = 600


@dataclass(frozen=True)
class StoredQuestion:
    """A question as the inbox stores it: the message, and the id of the loop that it is about."""

    incoming: Incoming
    loop: str = ""
    handle: str = ""
    is_explicit: bool = False


async def ask(context: MessageContext, question: str) -> None:
    """The command /ask."""
    if not question:
        raise UserError("Write it as: /ask and then your question.")
    with context.keeping_files_if_refused():
        loop = await _loop_meant(context)
        if not _can_answer(context, loop):
            raise UserError(f"I cannot answer questions. {NO_ANSWER_TURNS}")
        await _queue(context, loop, question, is_explicit=True)


async def asked(context: MessageContext) -> bool:
    """Whether the message, which is no command and no trigger, was taken for a question."""
    incoming = context.incoming
    if not incoming.private or incoming.forwarded or not incoming.text.rstrip().endswith(("?", "？", "؟")):
        return False
    if incoming.quote and incoming.quote.role == "pause":
        return False
    with context.keeping_files_if_refused():
        loop = await _loop_meant(context)
        # An open loop gets the files that are sent to it, and their caption with them.
        if not _can_answer(context, loop) or (incoming.files and loop and not loop.ended):
            return False
        await refuse_if_stray(context)
        await _queue(context, loop, incoming.text, is_explicit=False)
    return True


async def waiting(store: Store, chat: str) -> dict[int, StoredQuestion]:
    """The chat's unanswered questions, by their receipts."""
    return {row.id: decode(StoredQuestion, row.payload) for row in await store.inbox.unhandled(SOURCE + chat)}


async def dropped(context: MessageContext) -> bool:
    """Drop the sender's unanswered questions and end their turns. False if there are none."""
    await context.begin()
    questions = await waiting(context.store, context.incoming.chat)
    own = {receipt: one.incoming for receipt, one in questions.items() if one.incoming.user == context.incoming.user}
    for receipt in context.incoming.receipts:
        own.pop(receipt, None)  # The cancel may itself have been asked, as "stop?".
    await context.store.inbox.close(own)
    for receipt, incoming in own.items():
        replace(context, incoming=incoming).keep_files()
        context.store.database.after_commit(partial(context.services.engine.end_beside, receipt))
    return bool(own)


async def _loop_meant(context: MessageContext) -> Loop | None:
    """The loop that the message names, else the chat's current one, unless the chat has left its project."""
    resolver, record = context.resolver, context.record
    if named := await (resolver.named() if context.handle else resolver.quoted()):
        return named
    loop = await context.store.loops.current_in(context.incoming.chat)
    if loop and loop.ended and record.project and not record.last_by_address:
        return loop if loop.project and loop.project.name.lower() == record.project.lower() else None
    return loop


def _can_answer(context: MessageContext, loop: Loop | None) -> bool:
    return context.services.agents.takes_all_turns(_agent_for(context, loop))


def _agent_for(context: MessageContext, loop: Loop | None) -> str:
    """An open loop's own agent. Otherwise the chat's, since the user may have chosen another since the last loop."""
    if loop and not loop.ended:
        return agent_of(loop)
    chosen = with_defaults(Flags(), context.record.defaults, context.services.agents)
    return with_model(chosen.agent or "", chosen.model or "") or (agent_of(loop) if loop else "")


async def _queue(context: MessageContext, loop: Loop | None, text: str, *, is_explicit: bool) -> None:
    chat = context.incoming.chat
    if loop:
        context.rights.require_for(loop)
    await context.begin()
    await context.refuse_if_marked("withdrawn")
    if len(await waiting(context.store, chat)) >= MAX_WAITING:
        raise UserError(f"{MAX_WAITING} questions wait for their answers here. Ask that again once they have come.")
    incoming = replace(context.incoming, text=text, receipts=(), overtakes=(), react=None, delete=None)
    question = StoredQuestion(
        replace(incoming, asked_at=time.time()), loop.id if loop else "", context.handle, is_explicit
    )
    await context.store.inbox.add(SOURCE + chat, [(uuid4().hex, encode(question))])
    await context.warn_if_halted()
    await context.acknowledge()


class Answerer:
    """Runs the answer turn of each waiting question, and tells the chat what came of it."""

    def __init__(self, services: Services, hand_on: Callable[[Incoming, str], Awaitable[None]]) -> None:
        """`hand_on` acts on a message, with its handle, that turned out to ask for work."""
        self._services, self._store, self._hand_on = services, services.store, hand_on

    async def recover(self, owns: Callable[[str], bool]) -> None:
        for source in await self._store.inbox.sources_waiting():
            if source.startswith(SOURCE) and owns(chat := source.removeprefix(SOURCE)):
                await self.start(chat)

    async def start(self, chat: str) -> None:
        """Starts the turns that are not under way."""
        for receipt in await waiting(self._store, chat):
            self._services.engine.run_beside(receipt, partial(self._answer, chat, receipt))

    async def _answer(self, chat: str, receipt: int) -> None:
        if not (question := (await waiting(self._store, chat)).get(receipt)):
            return
        question = replace(question, incoming=replace(question.incoming, receipts=(receipt,)))
        try:
            result = await self._take_turn(question)
            self._require_admitted(question)
            if result.request:
                await despite_full_disk(partial(self._hand_on, question.incoming, question.handle))
            else:
                await despite_full_disk(partial(self._tell, question, answer=result.answer))
        except UserError as error:
            await despite_full_disk(partial(self._tell, question, cause=str(error)))
        except Exception:
            log.exception("cannot answer a question", chat=chat)
            await despite_full_disk(partial(self._tell, question, cause="Something went wrong, and my log says what."))

    def _require_admitted(self, question: StoredQuestion) -> None:
        if not may_run_loops(self._services.members, question.incoming.user):
            raise UserError("Whoever asked it may no longer use this bot.")

    async def _take_turn(self, question: StoredQuestion) -> AnswerResult:
        services, incoming = self._services, question.incoming
        self._require_admitted(question)
        context = MessageContext(services, incoming, await self._store.chats.get(incoming.chat), AsyncExitStack())
        if loop := await self._store.loops.get(question.loop):
            context.rights.require_for(loop)
            loop = await briefed(self._store, services.members, services.settings, loop, reader=incoming.user)
        admitted = (memory for memory in context.record.remembered if may_run_loops(services.members, memory.user))
        project = loop.project if loop else await chosen_project(context)
        inquiry = Inquiry(
            incoming.chat,
            incoming.text,
            seconds=min(services.settings.turn_timeout or MAX_SECONDS, MAX_SECONDS),
            budget_usd=await self._budget_of(incoming.user),
            agent=_agent_for(context, loop),
            is_explicit=question.is_explicit,
            quotation=incoming.quotation,
            files=incoming.files,
            talk=await _talk_open_to(context),
            loop=loop,
            project=project,
            timezone=context.timezone,
            remembered=loop.remembered if loop else tuple(memory.text for memory in admitted),
            vault=None if project else await _vault_open_to(context, loop),
            standing_hosts=await self._store.hosts.of(incoming.chat, project),
        )
        usages: list[Usage] = []
        result = await services.answer_turns.take(inquiry, partial(self._charge, incoming.user, usages))
        if not usages:
            await self._charge(incoming.user, usages, Usage())
        return result

    async def _budget_of(self, user: str) -> float | None:
        """A loop's default budget, or what is left of the user's day if that is less."""
        settings = self._services.settings
        if not settings.daily_budget:
            return settings.budget or None
        if (left := settings.daily_budget - await self._services.engine.spent_today(user)) <= 0:
            raise UserError(f"Your daily budget of {dollars(settings.daily_budget)} is spent.")
        return min(left, settings.budget or left)

    async def _charge(self, user: str, usages: list[Usage], seen: Activity | Usage) -> None:
        if isinstance(seen, Usage):
            usages.append(seen)
            await despite_full_disk(partial(self._store.ledger.charge, user, seen.spent, time.time()))

    async def _tell(self, question: StoredQuestion, *, answer: str = "", cause: str = "") -> None:
        """Sends the answer, or the cause for which there is none, and closes the question."""
        incoming = question.incoming
        # The transaction comes first, so that two answers do not overwrite each other in the chat's record.
        async with self._store.database.transaction(), handling(self._services, incoming) as context:
            if question.loop and not await self._store.loops.get(question.loop):
                answer, cause = "", "The loop that it is about is no longer on record."
            if answer:
                asked, said = both_ends(incoming.text, KEPT_LENGTH), both_ends(answer, KEPT_LENGTH)
                exchange = Exchange(asked, said, question.loop, await self._store.outbox.latest_question(incoming.chat))
                context.record.talk = [*context.record.talk, exchange][-KEPT_EXCHANGES:]
                await context.send(message("💬 ", markdown(answer), loop=question.loop))
            else:
                await context.reply(
                    ["I could not answer “", quoted(one_line(incoming.text, 60)), "”. "],
                    sentence(both_ends(cause.strip(), CAUSE_LENGTH)),
                    "\nAsk again or, if it asks for work, send it with no question mark.",
                )
            context.keep_files()


async def _vault_open_to(context: MessageContext, loop: Loop | None) -> VaultView | None:
    """The vault, if the sender may read it and so may the loop, whose words and files the turn is shown."""
    services = context.services
    if loop and not (loop.vault and loop.vault.readable):
        return loop.vault if context.from_owner else None
    if not loop and MailFiles(services.settings.home, folder_name(context.incoming.chat)).names():
        return None
    remote = loop.remote if loop else services.remote_answer_turns is not None
    return await in_thread(vault_of_question, services.settings, context.rights, context.incoming.chat, remote=remote)


async def _talk_open_to(context: MessageContext) -> tuple[Exchange, ...]:
    """The recent talk, less what was said of loops that the sender has no right to read."""
    talk = context.record.talk
    loops = [await context.store.loops.get(loop_id) for loop_id in {exchange.loop for exchange in talk}]
    readable = {"", *(loop.id for loop in loops if loop and not context.rights.lacking_for(loop))}
    return tuple(exchange for exchange in talk if exchange.loop in readable)
