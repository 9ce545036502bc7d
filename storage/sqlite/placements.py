"""Which worker has which directory, where loops run on several machines."""

from dataclasses import dataclass

from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Table


@dataclass(frozen=True)
class Placement:
    """Which worker has a directory, and where its last checkpoint is."""

    worker: str = ""
    """Where jobs go. Empty while any worker may take the directory."""
    holder: str = ""
    """The worker that made `head`, the last checkpoint."""
    head: str = ""
    saved: str = ""
    """The branch of the git remote that holds `head`, if one does."""
    stalled: bool = False


class Placements(Table):
    """Stores each directory's `Placement`."""

    async def get(self, folder: str) -> Placement:
        row = await self._db.row("SELECT home FROM homes WHERE folder = ?", folder)
        return decode(Placement, row[0]) if row else Placement()

    async def put(self, folder: str, home: Placement) -> None:
        await self._db.write("INSERT OR REPLACE INTO homes (folder, home) VALUES (?, ?)", folder, encode(home))
