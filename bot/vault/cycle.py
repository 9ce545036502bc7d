"""The vault's cycles, and a preview. Each takes its share of new files, and lasts until they end or wait."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import structlog

from bot.services import Services
from bot.settings.vault import VaultMissing, note_opened, require_vault
from bot.vault import dashboard, notes
from bot.vault.approvals import APPROVED, REJECTED, ApprovalFiles, requests_among
from bot.vault.config import VaultConfig, read_config
from bot.vault.folders import Folders, InboxFile
from bot.vault.log import VaultLog
from bot.vault.task_files import read_task
from bot.vault.task_sync import TaskSync
from bot.vault.texts import last_error
from core.actions.executor import ActionQuota
from core.engine.timers import CLOCK_TOLERANCE
from core.errors import UserError
from core.loop.events import Resumed
from core.loop.jobs import RunAction, Wait
from core.loop.state import Loop
from core.messages import Message
from core.ports import Watcher
from core.tasks import in_background
from core.text import count, duration, printable
from storage.locks import ProcessLock
from storage.sqlite.vault_tasks import VaultTask

# Synced folders report no changes, so they are polled while a loop runs or waits for approval, and STOP always is.
POLL_INTERVAL = 2
SHORT_WAIT = 15


class VaultInUse(UserError):
    """Another process is running this vault."""


class Vault(Watcher):
    """Works through a folder of task files, cycle after cycle."""

    def __init__(self, services: Services, root: Path, echo: Callable[[str], None] = lambda _line: None) -> None:
        """Call it before the engine recovers any loop, since it sets the quota for the loops' actions."""
        self._services = services
        self._store = services.store
        self._folders = Folders(root)
        self.chat = self._folders.chat
        self._require_vault()
        self._folders.create()
        note_opened(services.settings.home, root)
        # In the vault and not in the home, since two homes could be given one vault.
        self.lock = ProcessLock(root / "Logs" / ".ralphbot", "vault")
        if not self.lock.take():
            raise VaultInUse(f"Another ralphbot is already running the vault {root}: leave it to that one, or stop it.")
        self._log = VaultLog(services, self._folders, echo)
        self._requests = ApprovalFiles(services, self._folders, self._log)
        self._status = dashboard.CycleStatus()
        self._wake = asyncio.Event()
        self._reported_errors: set[str] = set()
        self._retries: dict[str, Loop] = {}
        self._config = VaultConfig()
        self._reload_config()
        self._has_news = self._has_cycled = False
        services.engine.subscribe(self)
        services.store.outbox.listen(self._message_queued)
        services.dashboards.append(self._dashboard_message)

    def _require_vault(self) -> None:
        require_vault(self._services.settings.home, self._folders.root)

    def _message_queued(self, _chat: str) -> None:
        """Notes that there is news. Whatever changes a schedule, a time zone or an invoice also tells a chat of it."""
        self._has_news = True

    def changed(self, loop: Loop) -> None:
        if loop.chat == self.chat:
            self._wake.set()
            if isinstance(loop.job, Wait) and loop.retry_at:
                self._retries[loop.lane] = loop

    async def run(self) -> None:
        async with in_background(self._wake_for_news()):
            while True:
                await self.cycle(repeats=True)
                await self._sync_until(lambda _loops: self._next_cycle_is_due())
                while self._services.kill_switch.is_on:
                    await self._report()
                    await asyncio.sleep(POLL_INTERVAL)

    async def _wake_for_news(self) -> None:
        """Keeps the dashboard true between cycles."""
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            if self._has_news or self._services.kill_switch.is_on:
                self._has_news = False
                self._wake.set()

    def _next_cycle_is_due(self) -> bool:
        """Whether its time has come, or the clock has been set back to before the last cycle."""
        return not (self._status.last_cycle or 0) - CLOCK_TOLERANCE < time.time() < (self._status.next_cycle or 0)

    async def cycle(self, *, repeats: bool = False) -> None:
        if self._has_cycled:
            self._reload_config()
        self._has_cycled = True
        self._reported_errors.intersection_update(self._status.troubles)
        now = time.time()
        next_cycle = now + self._config.interval_minutes * 60 if repeats else None
        last_cycle = self._status.last_cycle if self._services.kill_switch.is_on else now
        self._status = dashboard.CycleStatus(last_cycle, next_cycle)
        async with self._catching_errors("The cycle"):
            self._require_vault()
            self._folders.create()
            self._log.follow_kill_switch()
            if not self._services.kill_switch.is_on:
                self._log.write("A cycle begins.")
                if self._config_error:
                    raise self._config_error
                await self._take_new_work()
        await self._sync_until(lambda loops: not any(map(_is_at_work, loops)))
        await self._report()

    def _reload_config(self) -> None:
        """Reads the config and renews the quota. A broken file leaves the last config in force, with no actions."""
        self._config_error: UserError | None = None
        try:
            self._config = read_config(self._folders.root)
        except UserError as error:
            self._config_error = error
        allowed = 0 if self._config_error else self._config.max_actions_per_cycle
        self._quota = ActionQuota(allowed, always_asks=not self._config.auto_approve_safe_actions)
        self._services.executor.quotas[self.chat] = self._quota
        self._task_sync = TaskSync(self._services, self._folders, self._log, self._config)

    async def _take_new_work(self) -> None:
        # Listed first, so that what this cycle hands back waits for the next.
        arrivals = await self._folders.settled_arrivals()
        for loop in await self._store.loops.beside(self.chat):
            if loop.pause and loop.pause.reason == "cycle":
                await self._services.engine.submit(loop.id, Resumed(loop.pause_number))
        # Actions that are owed come first, or a full inbox would starve them.
        await self._sync_until(lambda loops: not any(isinstance(loop.job, RunAction) for loop in loops))
        handed_back = await self._handed_back()
        for arrival in arrivals:
            async with self._catching_errors(arrival.path.name):
                if await self._is_due(arrival, task := handed_back.get(arrival.path)):
                    await self._task_sync.take(arrival.path, task)

    async def _handed_back(self) -> dict[Path, VaultTask]:
        found = {}
        for task in await self._store.vault_tasks.live(self.chat):
            if task.stage in ("asking", "returned") and not self._folders.holds(task):
                if path := await asyncio.to_thread(self._task_sync.find, task):
                    found[path] = task
                else:
                    await self._task_sync.withdraw(task)
        return found

    async def _is_due(self, arrival: InboxFile, task: VaultTask | None) -> bool:
        if task and task.stage == "asking":
            is_wanted = bool(await asyncio.to_thread(notes.written_since, arrival.path, task.seen))
        else:
            is_wanted = self._quota.left > 0
        return is_wanted and arrival.is_unchanged and not self._services.kill_switch.is_on

    async def _sync_until(self, is_over: Callable[[Sequence[Loop]], bool]) -> None:
        """Keeps the folders in step with the loops until `is_over` holds for those that are open, or until STOP."""
        while True:
            self._wake.clear()
            loops: list[Loop] = []
            timers = [self._status.next_cycle]
            async with self._catching_errors("The vault"):
                # Or every open task would seem to have had its file taken away.
                self._require_vault()
                loops = await self._store.loops.beside(self.chat)
                if not self._services.kill_switch.is_on:
                    timers.append(await self._services.fire_due_timers(self.chat))
                    await self._sync()
            if self._services.kill_switch.is_on or (is_over(loops) and not self._wake.is_set()):
                return
            await self._report()
            now = time.time()
            ahead = [at for at in timers if at and at > now]
            if not ahead or any(loop.job or loop.actions for loop in loops):
                ahead.append(now + POLL_INTERVAL)
            await self._services.timers.sleep_until(min(ahead), or_until=self._wake)

    async def _sync(self) -> None:
        for task in await self._store.vault_tasks.live(self.chat):
            async with self._catching_errors(task.name):
                if loop := self._retries.pop(task.id, None):
                    delay = duration(max(loop.retry_at - time.time(), 0))
                    await self._log.record(task, f"retry {loop.failures} in {delay}, after: {last_error(loop)}")
                await self._task_sync.sync(task)
        async with self._catching_errors("Approvals"):
            await self._requests.follow(requests_among(await self._running()))

    async def _report(self) -> None:
        async with self._catching_errors("The log"):
            self._require_vault()
            await self._log.flush()
            self._log.follow_kill_switch()
        async with self._catching_errors("The dashboard"):
            self._require_vault()
            await dashboard.show(self._services, self._folders, self._status, await self._running())

    async def _dashboard_message(self) -> Message:
        self._require_vault()
        return await dashboard.as_message(self._services, self._folders, self._status, await self._running())

    async def _running(self) -> list[tuple[VaultTask, Loop]]:
        tasks = await self._store.vault_tasks.live(self.chat)
        return [(task, loop) for task in tasks if (loop := await self._store.loops.get(task.loop))]

    @asynccontextmanager
    async def _catching_errors(self, subject: str) -> AsyncIterator[None]:
        """Reports an error once and goes on, so that one file stops neither the others nor the bot."""
        try:
            yield
        except Exception as error:
            if isinstance(error, VaultMissing):
                subject = "The folder"
            if (problem := f"{subject}: {error}") not in self._status.troubles:
                self._status.troubles.append(problem)
            if problem not in self._reported_errors:
                self._reported_errors.add(problem)
                structlog.get_logger().error(problem, exc_info=not isinstance(error, UserError | OSError))
                with suppress(Exception):
                    await self._log.tell_owner(subject, str(error))
                    self._log.write(problem)


def _is_at_work(loop: Loop) -> bool:
    """Whether the cycle waits for this loop: it does through a delay before a retry, but not through a long outage."""
    if isinstance(loop.job, Wait) and not loop.retry_at:
        return loop.job.until - time.time() < SHORT_WAIT
    return loop.job is not None


async def preview(
    folders: Folders, config: VaultConfig, on_task: Callable[[Path], None] = lambda _path: None
) -> list[str]:
    """What the next cycle would do, from the folders alone. Nothing is written. `on_task` gets each task's file."""
    halted = ["Nothing runs while STOP exists. Without it:"] if (folders.root / "STOP").exists() else []
    lines = [f"Would read {name}/{path.name}" for name in (APPROVED, REJECTED) for path in folders.files_in(name)]
    lines += [f"Would go on with Work/{path.name}, unless it awaits approval" for path in folders.files_in("Work")]
    lines += [line async for line in _preview_tasks(folders, config.max_actions_per_cycle, on_task)]
    return [*halted, *map(printable, lines or ["Nothing to do."])]


async def _preview_tasks(folders: Folders, quota: int, on_task: Callable[[Path], None]) -> AsyncIterator[str]:
    later = 0
    for path in (arrival.path for arrival in folders.arrivals()):
        if notes.ends_with_question(path):
            yield f"Would look for an answer in {path.name}"
        elif not quota:
            later += 1
        else:
            try:
                await read_task(path)
            except UserError as reason:
                yield f"Would move {path.name} to Failed. {reason}"
            else:
                quota -= 1
                on_task(path)
                yield f"Would run {path.name}"
    if later:
        yield f"{count(later, 'more file')} would wait for a later cycle."
