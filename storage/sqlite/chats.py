"""What a chat remembers between loops."""

from dataclasses import dataclass, field

from core.loop.inquiry import Exchange
from core.messages import File
from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Table
from storage.sqlite.loops import IS_OPEN
from storage.sqlite.pulls import Pulls
from storage.sqlite.reminders import Reminders
from storage.sqlite.watches import Watches

LEFT_BEHIND = 0
"""The id of a message from before the move. The new chat numbers afresh, so the old number would name another."""


@dataclass(frozen=True)
class Memory:
    """A text that a user gave to /remember. Its `number` may be used again once it is removed; its `key` is not."""

    key: str
    number: int
    user: str
    text: str


@dataclass(frozen=True)
class ChatDefaults:
    """What a chat's new loops get where no flag says otherwise. None leaves it to the operator's settings."""

    agent: str | None = None
    models: dict[str, str] = field(default_factory=dict)
    """The model for each agent, since one agent's names mean nothing to another."""
    budget: float | None = None
    critic: str | None = None
    skips_offer: bool = False
    """Plain text starts a loop at once."""
    parallel: int | None = None


@dataclass
class ChatRecord:
    """A chat's pending files and messages, its project, its time zone and its defaults."""

    files: list[File] = field(default_factory=list)
    """Sent while no loop was open, and not yet named in a prompt."""
    previous: dict[str, str] = field(default_factory=dict)
    """Each user's last plain message, which "Run it in Ralph loop" refers to."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Each user's trigger that still lacks its task."""
    offers: dict[str, str] = field(default_factory=dict)
    """The texts that a button offers to run, by the button's target."""
    project: str = ""
    """The name of the project that its loops work on."""
    timezone: str = ""
    unfinished_address: dict[str, str] = field(default_factory=dict)
    """The repository's address that each unfinished trigger named, as it was written."""
    last_by_address: bool = False
    """Whether an address in a goal chose its latest loop's project, with no /project choice since."""
    remembered: list[Memory] = field(default_factory=list)
    senders: dict[str, str] = field(default_factory=dict)
    """Who sent each of `files`, by its path."""
    defaults: ChatDefaults = field(default_factory=ChatDefaults, kw_only=True)
    quotations: dict[str, str] = field(default_factory=dict)
    """The message that each of `offers` and `unfinished` replied to, under the same key."""
    talk: list[Exchange] = field(default_factory=list)
    """The latest questions that were answered."""
    follows: dict[str, str] = field(default_factory=dict)
    """The loop to whose ending each of `offers` replied, if it did, under the same key."""
    hosts: tuple[str, ...] = ()
    """The hosts that its loops with no project may always reach."""

    def drop_spent_quotations(self) -> None:
        waiting = self.offers | self.unfinished
        self.quotations = {key: text for key, text in self.quotations.items() if text and key in waiting}
        self.follows = {key: loop for key, loop in self.follows.items() if key in self.offers}


class Chats(Table):
    """Stores each chat's `ChatRecord`."""

    async def get(self, chat: str) -> ChatRecord:
        row = await self._db.row("SELECT record FROM chats WHERE chat = ?", chat)
        return decode(ChatRecord, row[0]) if row else ChatRecord()

    async def put(self, chat: str, record: ChatRecord) -> None:
        await self._db.write("INSERT OR REPLACE INTO chats (chat, record) VALUES (?, ?)", chat, encode(record))


class MigratedChats(Table):
    """Stores the new id of each Telegram group that has become a supergroup."""

    async def all(self) -> dict[int, int]:
        """The new ids by the old."""
        return dict(await self._db.rows("SELECT old, new FROM moves"))

    async def add(self, old: int, new: int) -> bool:
        """Records a migration, unless a loop is open under the new id: nobody could reach that afterwards."""
        async with self._db.transaction():
            added = await self._db.write(
                "INSERT OR IGNORE INTO moves SELECT ?1, ?2 WHERE NOT EXISTS ("
                "SELECT 1 FROM loops WHERE (chat = CAST(?2 AS TEXT) OR chat GLOB ?2 || '/*') "
                f"AND {IS_OPEN}) RETURNING old",
                *(old, new),
            )
            if added:
                await self._db.write("UPDATE sent_parts SET message_id = ? WHERE chat = ?", LEFT_BEHIND, str(old))
                await Reminders(self._db).move(str(new), str(old))
                await Pulls(self._db).move(str(new), str(old))
                await Watches(self._db).move(str(new), str(old))
        return bool(added)
