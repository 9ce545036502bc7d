"""Dashboard.md: a view of the vault. It is read back only to tell it from a note of the user's."""

import asyncio
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bot.access.chats import VAULT_CHAT
from bot.services import Services
from bot.settings.values import DAY
from bot.vault import notes
from bot.vault.approvals import PENDING, requests_among
from bot.vault.folders import INBOX, Folders, may_write
from bot.vault.task_sync import is_asking
from bot.vault.texts import code, link, when
from core.loop.pauses import rule_of
from core.loop.state import Loop
from core.text import any_of, dollars
from storage.sqlite.vault_tasks import VaultTask

LISTED = 100
_STATES = ("new", "running", "waiting", "needs approval", "needs an answer", "handed back", "done", "failed")
# Every line that any release has written must match, or its dashboard is taken for the user's and goes stale.
_OWN_LINE = any_of(
    r"|None\.|# Dashboard|## (?:Tasks by state|Waiting for approval|Open tasks|Recent tasks)",
    r"- Health: (?:🛑 halted while the STOP file exists|⚠️ in trouble|✅ healthy)|  - `.*`",
    r"- (?:Last|Next) cycle: (?:[-\d :]+ UTC|none yet|not scheduled)",
    r"- Success rate: (?:\d+%|no task has ended yet)|- Spend: \S+ in the last 24 hours, \S+ in all",
    rf"\| State \| Tasks \||\|---\|---\||\| (?:{'|'.join(_STATES)}) \| \d+ \|",
    r"- \[`.*`\]\(\S+\) for `.*`",
    rf"- (?:\[`.*`\]\(\S+\)|`.*`): (?:{'|'.join(_STATES)}|cancelled)",
    flags=re.NOFLAG,
)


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
    inbox = await asyncio.to_thread(folders.files_in, INBOX)
    new = [path.name for path in inbox if f"{INBOX}/{path.name}" not in handed_back]
    counts = Counter(_state(task, loop) for task, loop in running if task.stage not in ("done", "failed", "cancelled"))
    counts.update(new=len(new), done=stages.get("done", 0), failed=stages.get("failed", 0))
    ended = counts["done"] + counts["failed"]
    rate = f"{counts['done'] / ended:.0%}" if ended else "no task has ended yet"
    spent = [dollars(await store.ledger.spent(VAULT_CHAT, since)) for since in (time.time() - DAY, 0)]
    page = await asyncio.to_thread(next, (path for path in folders.dashboards() if may_write(path, _is_own)))
    top = "" if page.parent == folders.root else "../"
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
            f"- {link(request.action, f'{top}{PENDING}/{request.name}')} for {code(request.task.name)}"
            for request in requests_among(running)
        ],
        "## Open tasks": [
            *(f"- {_named(folders, task, top)}: {_state(task, loop)}" for task, loop in running),
            *(f"- {link(name, f'{top}{INBOX}/{name}')}: new" for name in new[:LISTED]),
        ],
        "## Recent tasks": [f"- {_named(folders, task, top)}: {task.stage}" for task in recent],
    }
    text = "\n".join(f"{title}\n\n" + "\n".join(body or ["None."]) + "\n" for title, body in sections.items())
    await asyncio.to_thread(_write, page, text)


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


def _named(folders: Folders, task: VaultTask, top: str) -> str:
    if task.stage == "open":
        return link(task.name, f"{top}Work/{folders.held(task).name}")
    return link(task.path.partition("/")[2], top + task.path) if task.path else code(task.name)


def _is_own(text: str) -> bool:
    """Whether the text is a dashboard to which nobody has added."""
    return text.startswith("# Dashboard\n\n- Health: ") and all(map(_OWN_LINE.fullmatch, text.split("\n")))


def _write(path: Path, text: str) -> None:
    """Write the dashboard in place. A replaced file would escape the mount that hides it from a running agent."""
    data = text.encode()
    if (before := notes.read(path) or b"") != data:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644), "wb") as file:
            # Padded, so that a crash before the cut leaves no half line that would pass for the user's.
            file.write(data.ljust(len(before), b"\n"))
            file.truncate(len(data))
