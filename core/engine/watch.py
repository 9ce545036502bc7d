"""Watches a turn in flight, and ends it when it runs out of time or money or reaches for a dangerous command."""

import asyncio
from collections.abc import Awaitable, Callable

from core.agents.protocol import Activity, Usage
from core.loop import events as e
from core.loop.state import Loop
from core.text import duration
from core.workspace.shell import Shell

LONGEST_HELD_COMMAND = 3000

Reporter = Callable[[Activity | Usage | e.ApprovalUsed], Awaitable[None]]


class Watch:
    def __init__(self, loop: Loop, shell: Shell, observe: Reporter) -> None:
        self._loop, self._shell, self._observe = loop, shell, observe
        self._usd_left, self._allowed = loop.left.usd, set(loop.allowed_commands)
        seconds = loop.limits.turn_seconds
        self.held: e.CommandHeld | None = None
        self.why_it_ended: e.Outcome = e.CutShort()
        if 0 < seconds < loop.left.seconds:
            self.why_it_ended = e.Crashed(f"The turn timed out after {duration(seconds)}. Its work so far is kept.")
        self.deadline = asyncio.timeout(min(seconds or loop.left.seconds, loop.left.seconds))

    async def observe(self, seen: Activity | Usage) -> None:
        await self._observe(seen)
        if isinstance(seen, Usage):
            if not seen.estimate or self._loop.limits.budget_is_explicit:
                self._usd_left -= seen.cost_usd or 0
        elif self._usd_left <= 0:
            # Not on the usage itself: that may be the price of the final answer, which is then worth having.
            self._end()

    async def permit(self, command: str) -> str:
        from core.agents.guard import danger_in

        command = command.strip()
        if (danger := danger_in(command, self._shell.directory, self._shell.scratch)) is None:
            return ""
        if self._loop.mode.supervised:
            return f"Refused: this {danger.what}, which guarded mode never allows. Find another way."
        if not danger.reaches_out:
            return ""
        if command in self._allowed and not self.held:
            self._allowed.remove(command)
            await self._observe(e.ApprovalUsed(command))
            return ""
        if command in self._loop.refused_commands:
            return "Refused by the user. Do without it."
        if len(command) > LONGEST_HELD_COMMAND:
            return f"Refused: this {danger.what} and is too long for the user to approve. Run that part alone."
        # The turn ends and is not kept waiting, so that the question outlives a restart and holds no slot.
        self.held = self.held or e.CommandHeld(command, danger.what)
        self._end()
        return "Held until the user approves it."

    def _end(self) -> None:
        if not self.deadline.expired():
            self.why_it_ended = e.CutShort()
            self.deadline.reschedule(0)
