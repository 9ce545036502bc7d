"""The agents as the bot sees them when its workers run them."""

from contextlib import suppress

from core.agents.roster import Roster
from core.errors import UserError


class WorkersRoster(Roster):
    def require(self, wanted: str) -> None:
        """A worker that lacks the agent pauses the loop, with the cure."""

    def asks_permission(self, wanted: str) -> bool:
        with suppress(UserError):
            return super().asks_permission(wanted)
        return False
