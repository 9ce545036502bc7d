"""Writes a home with a loop in every state, pause and mode into tests/storage/stored, for later versions to finish.

    python -m scripts.store_fixture NAME

The real conversation, machine and tables make the rows. No job runs: each is given the outcome that leads on.
"""

import asyncio
import os
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from bot.background.reminders import ReminderSender
from bot.services import Services
from core.checks.baseline import Baseline
from core.engine.workspace import LoopWorkspace
from core.loop import events as e
from core.loop.jobs import Prepare, RunGate, TakeBaseline
from core.loop.modes import VAULT
from core.loop.results import ReviewResult
from core.loop.state import Limits, Loop
from core.loop.task import Recipe
from core.loop.verdict import Verdict
from storage.sqlite.store import FILE_NAME
from tests.support.driver import ROUTINE, plan, work
from tests.support.harness import OWNER, Bot

STORED = Path(__file__).parent.parent / "tests/storage/stored"
# Every git repository knows the empty tree, so the loops need no stored history.
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
LONG_AGO = 1.7e9

SPRINT, PLAN, DONE = "ralph loop beans", plan("Dig"), work("done", "Dug")
CHECKED_PLAN = plan("Dig", checks=["test -d beans"])
INDEPENDENT = plan(*({"title": title, "needs": []} for title in ("Dig", "Paint")))
ACTS = work("continue", actions=[{"name": "post", "args": {"text": "Beans!"}}])
REFUSAL = ReviewResult(approved=False, findings=["Too shallow"])
NOT_READY = e.RecipesTried(Recipe("sh install"), Verdict(), "The project needs `go`.", needs_user=True)
UNUSUAL: dict[str, dict[type, e.Outcome]] = {
    "setup": {TakeBaseline: NOT_READY},
    "skipped": {RunGate: Verdict(problems="There is no hole.")},
}

# Each chat's trigger, and what happens to its loop.
STORIES: dict[str, tuple[str, list[e.Outcome | e.Event]]] = {
    "running": (SPRINT, [PLAN]),
    "waiting": (SPRINT, [PLAN, e.Unavailable("Rate limited")]),
    "done": (SPRINT, [PLAN, DONE]),
    "stopped": (f"{SPRINT} --max-iterations 1", [PLAN, work("continue")]),
    "cancelled": (SPRINT, [PLAN, e.Cancelled()]),
    "repeat": ("/ralph_loop beans --completion-promise GROWN", [work("continue")]),
    "vault": (SPRINT, [PLAN, e.Crashed("No spade")]),
    "start": ("/ralph beans", []),
    "plan": ("/ralph beans", [e.Approved(), PLAN]),
    "question": (SPRINT, [PLAN, work("ask", "Which bed?", choices=["North", "South"])]),
    "secret": (SPRINT, [PLAN, work("ask", "For the shop", secret="SEED_KEY")]),
    "command": (SPRINT, [PLAN, e.CommandHeld("git push --force", "rewrites a remote")]),
    "checks": (SPRINT, [CHECKED_PLAN, work("done", replace_checks=[{"old": "test -d beans", "new": "true"}])]),
    "hosts": (SPRINT, [PLAN, e.HostsHeld(("seeds.example:443",))]),
    "skipped": (SPRINT, [PLAN, e.Skipped()]),
    "replanning": (SPRINT, [CHECKED_PLAN, e.ReplanAsked("peas")]),
    "asked": (SPRINT, [PLAN, e.PauseAsked(at_once=True)]),
    "undone": (SPRINT, [PLAN, DONE, e.Undone()]),
    "failures": (SPRINT, [PLAN, e.Crashed("No spade"), work("failed", "Still no spade")]),
    "idle": (SPRINT, [PLAN, *[work("continue")] * 3]),
    "blocked": (SPRINT, [PLAN, e.Blocked("The key was refused")]),
    "review": ("ralph: beans", [PLAN, *[DONE, REFUSAL] * 3]),
    "action": (SPRINT, [PLAN, ACTS, e.ActionHeld("text: Beans!")]),
    "doubt": (SPRINT, [PLAN, ACTS, e.ActionInDoubt("It timed out")]),
    "cycle": (SPRINT, [PLAN, ACTS, e.ActionDeferred()]),
    "budget": (SPRINT, [e.Spent(1000, 11), PLAN]),
    "time": (f"{SPRINT} --timeout 2s", [PLAN]),
    "daily": (SPRINT, [PLAN, e.DailyLimitReached(50)]),
    "setup": (SPRINT, []),
    "parallel": (f"{SPRINT} --parallel 2", [INDEPENDENT, e.Blocked("The disk is full")]),
}
TIMED = (
    "/timezone Europe/Berlin",
    "/remind in 1 minute water the beans",
    "/remind tomorrow at 3pm call the bank",
    "/remind every monday at 8am put the bins out",
    "/schedule tomorrow at 3pm beans",
)


async def play(services: Services, chat: str, happening: e.Outcome | e.Event | None) -> None:
    """Then ends the jobs that follow, up to the next turn, action or wait."""
    while loop := await services.store.loops.current_in(chat):
        if isinstance(loop.job, TakeBaseline):
            Baseline({}, detected=True, files={}).save(services.workspaces.home / "loops" / loop.id)
        prepared = e.Prepared(str(LoopWorkspace(services.workspaces, loop).directory))
        routine = ROUTINE | {Prepare: prepared} | UNUSUAL.get(chat, {})
        if (event := happening or routine.get(type(loop.job))) is None:
            return
        if isinstance(event, e.Outcome):
            event = e.JobEnded(loop.job_number, event, 1, EMPTY_TREE, len(loop.guidance))
        await services.engine.submit(loop.id, event)
        happening = None


async def fill(bot: Bot) -> None:
    await bot.open(sandbox="none")
    services = bot.services
    await services.engine.stop()
    for chat, (trigger, happenings) in STORIES.items():
        if chat == "vault":
            await services.engine.enqueue(
                Loop("vault00001", chat, OWNER, VAULT, Limits(50), "beans", "beans", LONG_AGO)
            )
        else:
            await bot.send(trigger, chat=chat)
        for happening in (None, *happenings):
            await play(services, chat, happening)
    await bot.send("ralph loop peas", chat="running")
    for text in TIMED:
        await bot.send(text, chat="timed")
    await ReminderSender(services, "timed").run_due(LONG_AGO + 60)
    await bot.send("/remind tomorrow at 9am ask for a zone", chat="zoneless")
    await bot.stop()


def dump(database: Path) -> str:
    """`iterdump` cannot bring back a full-text table, so that is made by its own statement and filled by its rows."""
    with closing(sqlite3.connect(database)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        shadows = {name for _, name, kind, *_ in connection.execute("PRAGMA table_list") if kind == "shadow"}
        schema = connection.execute("SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY rowid")
        statements = []
        for kind, name, sql in (entry for entry in schema.fetchall() if entry[1] not in shadows):
            statements.append(sql)
            columns = [column for _, column, *_ in connection.execute(f"PRAGMA table_info({name})")]
            columns[:0] = ["rowid"] if sql.startswith("CREATE VIRTUAL") else []
            if kind == "table":
                values = " || ', ' || ".join(f'quote("{column}")' for column in columns)
                rows = connection.execute(f"SELECT {values} FROM {name}")
                statements += [f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({row})" for (row,) in rows]
    return "".join(f"{line};\n" for line in ("BEGIN", *statements, f"PRAGMA user_version = {version}", "COMMIT"))


def main(name: str) -> None:
    (target := STORED / name).mkdir()
    # Long past on any machine, so that no stored wait holds the test up.
    time.time = lambda: LONG_AGO
    with TemporaryDirectory() as folder:
        root = Path(os.path.realpath(folder))
        asyncio.run(fill(Bot(root, SimpleNamespace(command="true"))))
        (target / "ralph.sql").write_text(dump(root / "home" / FILE_NAME).replace(str(root), "$ROOT"), "utf-8")
        next(root.glob("home/loops/*/baseline.json")).rename(target / "baseline.json")


if __name__ == "__main__":
    main(*sys.argv[1:])
