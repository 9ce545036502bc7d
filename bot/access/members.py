"""Who may use the bot: those named in RALPH_ALLOWED_USERS, and those who opened a link."""

import asyncio
import secrets
import sys
from collections.abc import Mapping, Sequence

from core.text import duration
from storage.sqlite.members import Member, MemberRole
from storage.sqlite.store import Store

LINK_SECONDS: Mapping[MemberRole, int] = {"owner": 3600, "guest": 24 * 3600}


class Members:
    """The bot's owner and guests, and the one-time links that admit them."""

    def __init__(self, listed: Sequence[int], store: Store, bot_name: str = "") -> None:
        self.listed = tuple(map(str, listed))
        self.bot_name = bot_name
        """The bot's username. A running bot has none until it has reached Telegram."""
        self._store = store

    @classmethod
    async def load(cls, listed: Sequence[int], store: Store) -> "Members":
        await store.paired.load()
        return cls(listed, store)

    @property
    def owner(self) -> str:
        """The owner's user id, or empty if there is none. The settings win over a link."""
        paired = (member.user for member in self._store.paired.by_user.values() if member.role == "owner")
        return self.listed[0] if self.listed else next(paired, "")

    @property
    def guests(self) -> list[Member]:
        """The members whom the owner can remove by a command."""
        kept = (self.owner, *self.listed)
        return [member for member in self._store.paired.by_user.values() if member.user not in kept]

    def admits(self, user: str) -> bool:
        return user in self.listed or user in self._store.paired.by_user

    def name_of(self, user: str) -> str:
        member = self._store.paired.by_user.get(user)
        return member.name if member else user

    async def new_link(self, role: MemberRole) -> str:
        code = secrets.token_hex(16)
        await self._store.invitations.add(code, role, LINK_SECONDS[role])
        return f"https://t.me/{self.bot_name}?start={code}"

    async def redeem(self, code: str, user: str, name: str) -> MemberRole | None:
        """Admits the user and returns their role. A code that would give them nothing stays unused."""
        invitations = self._store.invitations
        async with self._store.database.transaction():
            role = await invitations.role_of(code)
            if role is None or (self.listed if role == "owner" else self.admits(user)):
                return None
            # No link that someone else holds may outlast a change of owner.
            await (invitations.withdraw_all() if role == "owner" else invitations.withdraw(code))
            await self._store.paired.put(Member(user, name, role))
            return role

    async def seek_owner(self, bot_name: str) -> None:
        """Takes the username that Telegram reported, and keeps printing a valid link until there is an owner."""
        self.bot_name = bot_name
        while not self.owner:
            await print_owner_link(self)
            await asyncio.sleep(LINK_SECONDS["owner"])


async def print_owner_link(members: Members) -> None:
    link = await members.new_link("owner")
    print(f"\nTo own @{members.bot_name}, open this link in Telegram and press Start.")
    print(f"It works once, within {duration(LINK_SECONDS['owner'])}. Keep it to yourself.\n\n{link}\n")
    if sys.stdout.encoding.lower().startswith("utf"):
        import segno

        segno.make_qr(link).terminal(compact=True)
    sys.stdout.flush()
