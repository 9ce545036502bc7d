"""Who may use the bot: those named in RALPH_ALLOWED_USERS, and those who opened a link."""

import asyncio
import secrets
import sys
from collections.abc import Mapping, Sequence

import segno

from core.text import duration
from storage.sqlite.members import Member, Role
from storage.sqlite.store import Store

LINK_SECONDS: Mapping[Role, int] = {"owner": 3600, "guest": 24 * 3600}


class Members:
    def __init__(self, listed: Sequence[int], store: Store) -> None:
        self.listed = tuple(map(str, listed))
        self.bot_name = ""
        """The bot's username, once Telegram has told it."""
        self._store = store

    @classmethod
    async def load(cls, listed: Sequence[int], store: Store) -> "Members":
        await store.paired.load()
        return cls(listed, store)

    @property
    def owner(self) -> str:
        """Empty while there is none. The settings win over a link."""
        paired = (member.user for member in self._store.paired.by_user.values() if member.role == "owner")
        return self.listed[0] if self.listed else next(paired, "")

    @property
    def guests(self) -> list[Member]:
        """Those whom the owner can remove from the chat."""
        kept = (self.owner, *self.listed)
        return [member for member in self._store.paired.by_user.values() if member.user not in kept]

    def admits(self, user: str) -> bool:
        return user in self.listed or user in self._store.paired.by_user

    def name_of(self, user: str) -> str:
        member = self._store.paired.by_user.get(user)
        return member.name if member else user

    async def new_link(self, role: Role) -> str:
        code = secrets.token_hex(16)
        await self._store.invitations.add(code, role, LINK_SECONDS[role])
        return f"https://t.me/{self.bot_name}?start={code}"

    async def redeem(self, code: str, user: str, name: str) -> Role | None:
        """What the code made of the user. It is not spent on one to whom it gives nothing."""
        invitations = self._store.invitations
        async with self._store.database.transaction():
            role = await invitations.role_of(code)
            if role is None or (self.listed if role == "owner" else self.admits(user)):
                return None
            # A new owner starts with no link that another holds.
            await (invitations.withdraw_all() if role == "owner" else invitations.withdraw(code))
            await self._store.paired.put(Member(user, name, role))
            return role


async def print_owner_link(members: Members) -> None:
    link = await members.new_link("owner")
    print(f"\nTo own @{members.bot_name}, open this link in Telegram and press Start.")
    print(f"It works once, within {duration(LINK_SECONDS['owner'])}. Keep it to yourself.\n\n{link}\n")
    if sys.stdout.encoding.lower().startswith("utf"):
        segno.make_qr(link).terminal(compact=True)
    sys.stdout.flush()


async def seek_owner(members: Members, bot_name: str) -> None:
    """Keeps a live link on show for as long as there is no owner."""
    members.bot_name = bot_name
    while not members.owner:
        await print_owner_link(members)
        await asyncio.sleep(LINK_SECONDS["owner"])
