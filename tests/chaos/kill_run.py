"""Kills the bot again and again while people use it, then lets it finish undisturbed."""

import random
import signal
import time
from collections import Counter
from dataclasses import dataclass

from tests.chaos.agent import TASK
from tests.chaos.users import Users

FAULT_RATE, MISBEHAVIOUR_RATE = 0.08, 0.15
TURN_SECONDS = 3
SHORT_LIFE, LONG_LIFE = 1.6, 2 * TURN_SECONDS
LONG_EVERY = 25
"""A few lives are long enough for a hung agent to time out."""
LOCKS_EVERY = 5
TIMEOUT = 150


@dataclass(frozen=True)
class ScheduleState:
    """How the schedule stood after a kill."""

    due_at: float
    skipped: int
    runs: int


class KillRun:
    def __init__(self, bot, launcher, seed):
        self.bot, self._launcher, self._dice = bot, launcher, random.Random(seed)
        self.users = Users(bot, random.Random(f"{seed} users"))
        self._lock_dice = random.Random(f"{seed} locks")
        self.exits, self.kills, self.unreached = [], Counter(), []
        self.spending, self.integrity, self.stored_waits, self.locks = [], [], [], 0
        self.schedule_states = []
        self.passed_at = {}
        """When each (task, step) was first seen to have passed."""

    def kill(self, kills, boundaries):
        self.bot.telegram.rate, self.bot.agent.rate = FAULT_RATE, MISBEHAVIOUR_RATE
        self.unreached = list(boundaries)
        while self.kills["random"] < kills:
            is_long = len(self.exits) % LONG_EVERY == LONG_EVERY - 1
            armed = self.unreached if len(self.exits) % 2 and not is_long else ()
            self._live(self._dice.uniform(0, SHORT_LIFE) + (LONG_LIFE if is_long else 0), armed)
        deadline = time.monotonic() + TIMEOUT
        while self.unreached and time.monotonic() < deadline:
            self._live(LONG_LIFE, self.unreached)

    def finish(self):
        self.bot.telegram.rate = self.bot.agent.rate = 0
        self.users.stop_starting()
        self._live(TIMEOUT, until=self._is_over, ending=signal.SIGTERM)

    def _is_over(self):
        owed = (
            "SELECT 1 FROM outbox WHERE state = 'new' AND chat NOT LIKE 'vault%' UNION SELECT 1 FROM loops WHERE busy"
        )
        is_heard = self.users.is_served and not self.bot.telegram.unconfirmed
        return is_heard and not self.bot.rows(f"{owed} UNION SELECT 1 FROM inbox WHERE state = 'new'")

    def _live(self, seconds, armed=(), *, until=lambda: False, ending=signal.SIGKILL):
        self.bot.telegram.life = len(self.exits)
        self.users.chatter()
        self._launcher.start(self.bot.env | {"RALPH_TURN_TIMEOUT": f"{TURN_SECONDS}s"}, self.bot.log, armed)
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not until():
            self.users.act()
            if self._launcher.dies_within(min(left, 0.05)):
                break
        self.exits.append(ended := self._launcher.end(ending))
        if ended.boundary:
            self.unreached.remove(ended.boundary)
        if ended.code == -signal.SIGKILL:
            self.kills["boundary" if ended.boundary else "random"] += 1
        elif ending == signal.SIGKILL:
            raise SystemExit(f"The bot exited by itself with {ended.code}. See {self.bot.log}")
        self._record_state()

    def _record_state(self):
        time.sleep(0.05)  # What the dead bot had sent may still be on its way into the emulator.
        bot, loops = self.bot, self.bot.loops()
        self.integrity += [said for (said,) in bot.rows("PRAGMA integrity_check") if said != "ok"]
        waits = bot.rows("SELECT chat, until FROM flood_waits")
        self.stored_waits.append({str(chat) for chat, until in waits if until > time.time()})
        ledger = sum(usd for (usd,) in bot.rows("SELECT usd FROM ledger"))
        self.spending.append({"ledger": ledger, **{loop["id"]: loop.get("cost_usd") or 0 for loop in loops}})
        for schedule in bot.schedules():
            state = ScheduleState(schedule["due_at"], schedule.get("skipped", 0), len(bot.scheduled_runs()))
            self.schedule_states.append(state)
        for loop in loops:
            for number, step in enumerate(loop.get("steps", ()), 1):
                if step.get("status") == "done":
                    self.passed_at.setdefault((TASK.search(loop["goal"])[0], number), time.monotonic())
        if len(self.exits) % LOCKS_EVERY == 0:
            self._leave_locks(bot.history(loop) for loop in loops if loop["job"] and loop["head"])

    def _leave_locks(self, git_dirs):
        """As a killed git does. By chance that happens too seldom for a short run."""
        for git_dir in git_dirs:
            (git_dir / self._lock_dice.choice(["index.lock", "HEAD.lock", "refs/heads/main.lock"])).touch()
            self.locks += 1
