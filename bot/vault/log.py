"""Logs/ralph_loop.log. Its lines go through the outbox, so no crash loses the record of an action."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import structlog

from bot.access.chats import VAULT_CHAT, is_terminal, is_vault
from bot.chat.addressing import handle_of
from bot.chat.notice_router import acted
from bot.chat.texts.spans import bold, lines, message, quoted
from bot.services import Services
from bot.settings import Settings
from bot.settings.vault import require_vault, vault_of_home
from bot.vault.folders import Folders
from bot.vault.texts import log_line, when
from core.files import discard, is_vacant
from core.loop import notices
from core.loop.state import Loop
from core.messages import Message
from core.secrets import Secrets
from core.tasks import finish_despite_cancellation, in_background, in_thread
from core.text import head, one_line, printable
from storage.locks import ProcessLock
from storage.sqlite.outbox import Outbox
from storage.sqlite.vault_tasks import VaultTask

MAX_BYTES = 1_000_000
OLDER_FILES = 5
LINE_LENGTH = 4000
LOCK_POLL_INTERVAL = 0.05
_ACTIONS = f"{VAULT_CHAT}/actions"
"""The outbox's key for the lines on actions that no task asked for."""


class VaultLog:
    """Writes the vault's log file, and tells the owner of failures."""

    def __init__(self, services: Services, folders: Folders, echo: Callable[[str], None]) -> None:
        self._services, self._store = services, services.store
        self._echo = echo
        self._chat = folders.chat
        self._root = folders.root
        self._halted = False

    def write(self, text: str) -> None:
        self._echo(line := _dated(text))
        _append(self._services.settings.home, self._root, line)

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
        await _flush_actions(self._services.settings.home, self._root, self._store.outbox)
        while unsent := await self._store.outbox.next_for(self._chat):
            loop = await self._store.loops.get(unsent.message.loop)
            task = await self._store.vault_tasks.get(loop.lane) if loop else None
            self.write(f"{task.name}: {unsent.message.text}" if task else unsent.message.text)
            discard(copy for copy in unsent.message.files if copy.origin)
            await self._store.outbox.close(unsent.id)


class ActionLog:
    """Puts the actions of chats' and schedules' loops in the vault's log, even if another process runs the vault."""

    def __init__(self, settings: Settings, outbox: Outbox, secrets: Secrets) -> None:
        self._settings, self._outbox, self._secrets = settings, outbox, secrets
        self._wake = asyncio.Event()
        outbox.listen(self._queued)

    def lines_for(self, loop: Loop, notice: notices.Notice) -> Iterator[tuple[str, Message]]:
        """The notice's line with its key in the outbox, if it tells of an action. A task's own are logged anyway."""
        if is_vault(loop.chat) or not (what := _action_in(loop, notice)) or not self._vault():
            return
        where = "the terminal" if is_terminal(loop.chat) else f"chat {loop.chat}, user {loop.user}"
        origin = f"{'a schedule in ' if loop.lane else ''}{where}, {handle_of(loop)}"
        line = _dated(self._secrets.masked(loop.chat, f"{loop.title} ({origin}): {what}"))
        yield _ACTIONS, message(quoted(line), role="progress", loop=loop.id)

    def _vault(self) -> Path | None:
        """A vault that no setting names counts only while it is there, or lines would pile up for a deleted one."""
        with suppress(OSError):
            root = vault_of_home(self._settings)
            return root if root and (self._settings.vault or not is_vacant(root)) else None
        return None

    def _queued(self, key: str) -> None:
        if key == _ACTIONS:
            self._wake.set()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Writes the lines as they are queued, and the last ones when the block ends."""
        try:
            async with in_background(self._keep_writing()):
                yield
        finally:
            if self._wake.is_set():
                await self._flush()

    async def _keep_writing(self) -> None:
        while await self._wake.wait():
            await finish_despite_cancellation(self._flush())

    async def _flush(self) -> None:
        self._wake.clear()
        try:
            if root := self._vault():
                await _flush_actions(self._settings.home, root, self._outbox)
        except Exception as error:
            structlog.get_logger().warning("cannot write the vault's log; its lines are kept", error=str(error))


def _action_in(loop: Loop, notice: notices.Notice) -> str:
    if isinstance(notice, notices.Acted):
        return acted(loop, notice).text
    if notice == notices.Paused() and loop.pause and loop.pause.reason == "doubt":
        return acted(loop, notices.Acted(loop.at_pause.actions[0], f"in doubt: {loop.pause.detail}")).text
    return ""


async def _flush_actions(home: Path, root: Path, outbox: Outbox) -> None:
    if not await outbox.next_for(_ACTIONS):
        return
    # Every process of the home writes these lines, and each must be written once.
    lock = ProcessLock(home, "vault-log")
    while not lock.take():
        await asyncio.sleep(LOCK_POLL_INTERVAL)
    try:
        while unsent := await outbox.next_for(_ACTIONS):
            await in_thread(_append, home, root, unsent.message.text)
            await outbox.close(unsent.id)
    finally:
        lock.release()


def _dated(text: str) -> str:
    return f"{when(time.time())} {one_line(printable(text), LINE_LENGTH)}"


def _append(home: Path, root: Path, line: str) -> None:
    require_vault(home, root)
    (folder := root / "Logs").mkdir(exist_ok=True)
    # Opened for each line, since sync tools replace files.
    with closing(RotatingFileHandler(folder / "ralph_loop.log", "a", MAX_BYTES, OLDER_FILES, "utf-8")) as file:
        file.emit(logging.makeLogRecord({"msg": log_line(line)}))
