"""Each chat's secrets, encrypted."""

from core.secrets import Secrets
from storage.sqlite.database import Database


class Keyring:
    """Stores chats' secrets encrypted. `secrets` is a copy in memory, updated when a change is committed."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self.secrets = Secrets()

    async def load(self) -> None:
        cipher = self._db.cipher
        cipher.check_key()
        rows = await self._db.rows("SELECT chat, name, sealed FROM secrets")
        self.secrets.clear()
        for chat, name, sealed in rows:
            if (value := cipher.unseal(sealed)) is None:
                # Only here: it takes long to import, and `ralphbot status` has nothing to log.
                from structlog import get_logger

                cure = f"restore {cipher.key_file}, or give it again"
                get_logger().warning(f"{name} needs another key: {cure}", chat=chat)
            else:
                self.secrets.put(chat, name, value)

    async def put(self, chat: str, name: str, value: str) -> None:
        async with self._db.transaction():
            sealed = self._db.cipher.seal(value)
            await self._db.write("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)", chat, name, sealed)
            self._db.after_commit(lambda: self.secrets.put(chat, name, value))

    async def remove(self, chat: str, name: str) -> bool:
        async with self._db.transaction():
            self._db.after_commit(lambda: self.secrets.remove(chat, name))
            return bool(await self._db.write("DELETE FROM secrets WHERE chat = ? AND name = ? RETURNING 1", chat, name))
