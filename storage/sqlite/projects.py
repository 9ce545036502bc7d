"""The repositories that the bot has cloned."""

from core.loop.task import Project
from storage.sqlite.database import Database


class Projects:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def all(self) -> list[Project]:
        return [Project(*row) for row in await self._db.rows("SELECT name, path, url FROM projects ORDER BY name")]

    async def put(self, project: Project) -> None:
        sql = "INSERT OR REPLACE INTO projects (name, path, url) VALUES (?, ?, ?)"
        await self._db.write(sql, project.name, project.path, project.url)
