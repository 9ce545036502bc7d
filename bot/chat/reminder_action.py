"""The action by which an agent sets a reminder."""

import asyncio
import secrets
import time
from dataclasses import dataclass

from pydantic import Field

from bot.access.chats import TERMINAL, is_terminal, is_vault
from bot.access.members import Members
from bot.chat.commands.reminders import MAX_LENGTH
from bot.chat.timetable import DatedEntry, Timetable
from bot.schedules.time_words import time_in
from bot.schedules.timing import timing_of
from core.actions.handler import ActionContext, ActionResult, Args, Arguments, Assessment
from core.actions.topics import REMINDERS
from core.errors import UserError
from core.text import one_line
from storage.sqlite.reminders import Reminder

MIN_INTERVAL = 60
EXAMPLES = '"in 2 hours", "tomorrow at 3pm", "2031-04-20 09:00" or "every monday at 9am"'


class ReminderArguments(Arguments):
    when: str
    text: str = Field(max_length=MAX_LENGTH, pattern=r"\S")


@dataclass(frozen=True)
class SetReminder:
    """Sets a reminder in the loop's chat. That of a vault task or a command line goes to the owner."""

    timetable: Timetable
    members: Members
    name = "set_reminder"
    topic = REMINDERS
    needs_approval = False
    description = f'Send the user a text at a later time. Args: {{"when": {EXAMPLES}, in their time zone, "text"}}'

    async def assess(self, args: Args, context: ActionContext) -> Assessment:
        await self._dated(args, context)
        return Assessment(safe=True)

    async def perform(self, args: Args, context: ActionContext) -> ActionResult:
        dated = await self._dated(args, context)
        store = self.timetable.store
        async with store.database.transaction():
            dated = await self.timetable.keep(dated)
            if dated.entry.due_at:
                return ActionResult(dated.reply.text)
            await store.outbox.add(dated.entry.chat, dated.reply)
        return ActionResult("The reminder is kept. It starts once the user gives their time zone, which I asked for.")

    async def _dated(self, args: Args, context: ActionContext) -> DatedEntry:
        asked = ReminderArguments.of(args)
        if not (phrase := await asyncio.to_thread(time_in, asked.when.strip())):
            raise UserError(f"I cannot tell when “{one_line(asked.when, 60)}” is. Write it like {EXAMPLES}.")
        timing = await asyncio.to_thread(timing_of, phrase, time.time())
        if 0 < timing.seconds < MIN_INTERVAL:
            raise UserError("An agent's reminder repeats at most once a minute.")
        chat, user = context.chat, context.user
        if is_vault(chat) or is_terminal(chat):
            chat = user = self._owners_chat()
        reminder = Reminder(secrets.token_hex(5), chat, user, timing, asked.text.strip(), loop=context.loop)
        return await self.timetable.dated(reminder, await self.timetable.zone_of(chat))

    def _owners_chat(self) -> str:
        settings = self.timetable.settings
        # `ralphbot vault` drops the token from its settings, while a `serve` beside it still uses Telegram.
        uses_telegram = settings.telegram_bot_token or "TELEGRAM_BOT_TOKEN" in settings.variables
        return (self.members.owner if uses_telegram else "") or TERMINAL
