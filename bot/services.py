"""What the chat, the vault and the background services share, the kill switch included."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bot.access.members import Members
from bot.settings import Settings
from core.actions.executor import ActionExecutor
from core.agents.registry import AgentRegistry
from core.compat import renamed
from core.engine.engine import Engine
from core.engine.queries import WorkspaceQueries
from core.engine.timers import Timers
from core.engine.workspace import WorkspaceFactory
from core.loop.state import Loop
from storage.sqlite.store import Store

HALTED = "🛑 All work is halted until the owner sends /resume all or removes the STOP file."
# Folders that are synced or mounted send no word of a change, so the file is looked for, but only while it matters.
POLL_INTERVAL = 0.5


class KillSwitch:
    def __init__(self, engine: Engine, folder: Path) -> None:
        self._engine, self.file = engine, folder / "STOP"
        self._owns: Callable[[str], bool] = lambda _chat: False
        self._stirred = asyncio.Event()
        self._applied = self._kept_back = False

    @property
    def is_on(self) -> bool:
        return self.file.exists()

    async def fit(self, owns: Callable[[str], bool]) -> None:
        """From now on it holds this process, which takes up the work of the chats that it `owns`."""
        self._owns, self._engine.halted = owns, self._keeps_back
        self._engine.watchers.append(self)
        await self._engine.recover(owns)

    async def pull(self) -> None:
        self.file.touch()
        await self._follow()

    async def lift(self) -> None:
        self.file.unlink(missing_ok=True)
        await self._follow()

    async def watch(self) -> None:
        """For a file that people make and remove by hand."""
        while True:
            self._stirred.clear()
            await self._follow()
            await (asyncio.sleep(POLL_INTERVAL) if self._applied or self._engine.is_busy else self._stirred.wait())

    def changed(self, loop: Loop) -> None:
        self._stirred.set()

    def busy_with(self, loop: Loop, activity: str) -> None:
        pass

    def _keeps_back(self) -> bool:
        self._stirred.set()
        self._kept_back |= (is_on := self.is_on)
        return is_on

    async def _follow(self) -> None:
        was_applied, self._applied = self._applied, self.is_on
        if self._applied and not was_applied:
            self._kept_back = True
            await self._engine.interrupt()
        elif not self._applied and self._kept_back:
            self._kept_back = False
            await self._engine.recover(self._owns)


@renamed(alarms="timers", brake="kill_switch", desk="executor", errands="queries", sites="workspaces")
@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    engine: Engine
    workspaces: WorkspaceFactory
    queries: WorkspaceQueries
    agents: AgentRegistry
    timers: Timers
    executor: ActionExecutor
    kill_switch: KillSwitch
    members: Members
