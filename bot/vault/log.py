"""Logs/ralph_loop.log. It is the transport of the vault's chat, so no crash loses the record of an action."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from logging.handlers import RotatingFileHandler

from bot.chat.texts.spans import bold, lines, message, quoted
from bot.services import Services
from bot.vault.folders import Folders
from bot.vault.texts import log_line, when
from core.files import discard
from core.text import head, one_line, printable
from storage.sqlite.vault_tasks import VaultTask

MAX_BYTES = 1_000_000
OLDER_FILES = 5
LINE_LENGTH = 4000


class VaultLog:
    """Writes the vault's log file, and tells the owner of failures."""

    def __init__(self, services: Services, folders: Folders, echo: Callable[[str], None]) -> None:
        self._services, self._store = services, services.store
        self._echo = echo
        self._chat = folders.chat
        self._path = folders.root / "Logs" / "ralph_loop.log"
        self._halted = False

    def write(self, text: str) -> None:
        line = f"{when(time.time())} {one_line(printable(text), LINE_LENGTH)}"
        self._echo(line)
        self._path.parent.mkdir(exist_ok=True)
        # Opened for each line, since sync tools replace files.
        with closing(RotatingFileHandler(self._path, "a", MAX_BYTES, OLDER_FILES, "utf-8")) as file:
            file.emit(logging.makeLogRecord({"msg": log_line(line)}))

    def follow_kill_switch(self) -> None:
        if (halted := self._services.kill_switch.is_on) != self._halted:
            self.write("Nothing runs while STOP exists." if halted else "STOP is lifted.")
            self._halted = halted

    async def record(self, task: VaultTask, decision: str) -> None:
        """Queue a line for the log, in the transaction that makes the decision."""
        await self._store.outbox.add(self._chat, message(quoted(f"{task.name}: {decision}")))

    async def tell_owner(self, subject: str, trouble: str) -> None:
        if self._services.settings.telegram_bot_token and (owner := self._services.members.owner):
            words = lines(["⚠️ Vault: ", bold(subject)], quoted(head(trouble, 1500)))
            await self._store.outbox.add(owner, message(words, role="ending"))

    async def flush(self) -> None:
        while unsent := await self._store.outbox.next_for(self._chat):
            loop = await self._store.loops.get(unsent.message.loop)
            task = await self._store.vault_tasks.get(loop.lane) if loop else None
            self.write(f"{task.name}: {unsent.message.text}" if task else unsent.message.text)
            discard(copy for copy in unsent.message.files if copy.origin)
            await self._store.outbox.close(unsent.id)
