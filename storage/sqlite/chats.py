"""What a chat remembers between loops."""

from dataclasses import dataclass, field

from core.messages import File
from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Database


@dataclass
class ChatRecord:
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


class Chats:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def get(self, chat: str) -> ChatRecord:
        row = await self._db.row("SELECT record FROM chats WHERE chat = ?", chat)
        return decode(ChatRecord, row[0]) if row else ChatRecord()

    async def put(self, chat: str, record: ChatRecord) -> None:
        await self._db.write("INSERT OR REPLACE INTO chats (chat, record) VALUES (?, ?)", chat, encode(record))
