"""Who may use the bot: those named in RALPH_ALLOWED_USERS, and those who opened a link."""

from collections.abc import Sequence

from storage.sqlite.store import Store


class Members:
    def __init__(self, listed: Sequence[int], store: Store) -> None:
        self.listed = tuple(map(str, listed))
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

    def admits(self, user: str) -> bool:
        return user in self.listed or user in self._store.paired.by_user
