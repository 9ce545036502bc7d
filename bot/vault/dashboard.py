"""Dashboard.md: a view of the vault that is never read back."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.access.chats import VAULT_CHAT
from bot.services import Services
from bot.settings.values import DAY
from bot.vault import notes
from bot.vault.approvals import PENDING, requests_among
from bot.vault.folders import INBOX, Folders
from bot.vault.task_sync import is_asking
from bot.vault.texts import code, link, when
from core.loop.pauses import rule_of
from core.loop.state import Loop
from core.text import dollars
from storage.sqlite.vault_tasks import VaultTask

LISTED = 100
_STATES = ("new", "running", "waiting", "needs approval", "needs an answer", "handed back", "done", "failed")


@dataclass
class CycleStatus:
    """The times and the errors of the current cycle, which only the running process knows."""

    last_cycle: float | None = None
    next_cycle: float | None = None
    troubles: list[str] = field(default_factory=list)


async def show(
    services: Services, folders: Folders, status: CycleStatus, running: Sequence[tuple[VaultTask, Loop]]
) -> None:
    store = services.store
    stages = await store.vault_tasks.counts(folders.chat)
    recent = await store.vault_tasks.recent(folders.chat, LISTED)
    handed_back = {task.path for task, _ in running if task.stage != "open"}
    new = [path.name for path in folders.files_in(INBOX) if f"{INBOX}/{path.name}" not in handed_back]
    counts = Counter(_state(task, loop) for task, loop in running if task.stage not in ("done", "failed", "cancelled"))
    counts.update(new=len(new), done=stages.get("done", 0), failed=stages.get("failed", 0))
    ended = counts["done"] + counts["failed"]
    rate = f"{counts['done'] / ended:.0%}" if ended else "no task has ended yet"
    spent = [dollars(await store.ledger.spent(VAULT_CHAT, since)) for since in (time.time() - DAY, 0)]
    sections = {
        "# Dashboard": [
            f"- Health: {_health(services, status)}",
            *(f"  - {code(trouble)}" for trouble in status.troubles[:LISTED]),
            f"- Last cycle: {when(status.last_cycle) if status.last_cycle else 'none yet'}",
            f"- Next cycle: {when(status.next_cycle) if status.next_cycle else 'not scheduled'}",
            f"- Success rate: {rate}",
            f"- Spend: {spent[0]} in the last 24 hours, {spent[1]} in all",
        ],
        "## Tasks by state": ["| State | Tasks |", "|---|---|", *(f"| {one} | {counts[one]} |" for one in _STATES)],
        "## Waiting for approval": [
            f"- {link(request.action, f'{PENDING}/{request.name}')} for {code(request.task.name)}"
            for request in requests_among(running)
        ],
        "## Open tasks": [
            *(f"- {_named(folders, task)}: {_state(task, loop)}" for task, loop in running),
            *(f"- {link(name, f'{INBOX}/{name}')}: new" for name in new[:LISTED]),
        ],
        "## Recent tasks": [f"- {_named(folders, task)}: {task.stage}" for task in recent],
    }
    _write(folders, "\n".join(f"{title}\n\n" + "\n".join(body or ["None."]) + "\n" for title, body in sections.items()))


def _health(services: Services, status: CycleStatus) -> str:
    if services.kill_switch.is_on:
        return "🛑 halted while the STOP file exists"
    return "⚠️ in trouble" if status.troubles else "✅ healthy"


def _state(task: VaultTask, loop: Loop) -> str:
    if task.stage == "returned":
        return "handed back"
    if rule_of(loop).asks != "nobody":
        return "needs an answer" if is_asking(loop) else "needs approval"
    return "waiting" if loop.state in ("waiting", "paused") else "running"


def _named(folders: Folders, task: VaultTask) -> str:
    if task.stage == "open":
        return link(task.name, f"Work/{folders.held(task).name}")
    return link(task.path.partition("/")[2], task.path) if task.path else code(task.name)


def _write(folders: Folders, text: str) -> None:
    """Write the dashboard in place. A replaced file would escape the mount that hides it from a running agent."""
    path = folders.root / "Dashboard.md"
    data = text.encode()
    if notes.read(path) != data:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644), "wb") as file:
            file.write(data)
            file.truncate()
