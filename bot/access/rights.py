"""What each user may do, and what it takes to steer a loop."""

from dataclasses import dataclass
from typing import Literal

from bot.access.chats import TERMINAL, VAULT_CHAT, is_terminal, is_vault
from bot.settings import Settings
from core.errors import UserError
from core.loop.events import Approved, Cancelled, Request
from core.loop.pauses import rule_of
from core.loop.state import Loop

Right = Literal["projects", "actions"]

_GRANTED_BY: dict[Right, str] = {"projects": "RALPH_PROJECT_USERS", "actions": "RALPH_ACTION_USERS"}


@dataclass(frozen=True)
class Rights:
    """One user's rights at this moment. Each `require` method raises a UserError that says what is lacking."""

    user: str
    is_owner: bool
    held: frozenset[Right]

    @classmethod
    def of(cls, user: str, owner: str, settings: Settings) -> "Rights":
        """The terminal counts as the owner. The vault does not: anything that syncs to it can write its files."""
        is_owner = user in (TERMINAL, owner)
        listed: dict[Right, tuple[int, ...]] = {"projects": settings.project_users, "actions": settings.action_users}
        held = (right for right, users in listed.items() if is_owner or user in (VAULT_CHAT, *map(str, users)))
        return cls(user, is_owner, frozenset(held))

    def require_owner(self, refusal: str) -> None:
        if not self.is_owner:
            raise UserError(refusal)

    def require(self, right: Right) -> None:
        if right not in self.held:
            raise UserError(self._refusal(right))

    def _refusal(self, right: Right) -> str:
        cure = f"who can share them by adding {self.user} to {_GRANTED_BY[right]}"
        return f"{right.capitalize()} belong to the owner, {cure}."

    def require_for(self, loop: Loop, request: Request | None = None) -> None:
        """The user needs every right that the loop uses, except to cancel a loop that they started."""
        if isinstance(request, Cancelled) and loop.user == self.user:
            return
        if isinstance(request, Approved) and rule_of(loop).only_owner_approves:
            self.require_owner("Only the bot's owner can approve that.")
        for right in self.lacking_for(loop):
            whose = "" if loop.user == self.user else f"That loop is someone else's, and it can use {right}. "
            raise UserError(whose + self._refusal(right))

    def lacking_for(self, loop: Loop) -> list[Right]:
        return self._lacking(projects=bool(loop.project or loop.issues or loop.related_issues), actions=loop.may_act)

    def require_for_schedule(self, author: "Rights", *, on_project: bool) -> None:
        """Requires every right that a schedule's runs use, if the schedule is another user's."""
        if author.user != self.user:
            for right in self._lacking(projects=on_project, actions="actions" in author.held):
                self.require(right)

    def _lacking(self, *, projects: bool, actions: bool) -> list[Right]:
        used: dict[Right, bool] = {"projects": projects, "actions": actions}
        return [right for right, is_used in used.items() if is_used and right not in self.held]


def asks_owner(owner: str, loop: Loop) -> bool:
    """Whether the pause of a loop in another chat is also sent to the owner, who may then answer it."""
    asks = rule_of(loop).asks
    if asks == "nobody" or is_terminal(loop.chat):
        return False
    return is_vault(loop.chat) or (asks == "the owner too" and loop.user != owner)
