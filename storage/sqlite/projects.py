"""The repositories that the bot has cloned, and the settings of every project."""

from core.loop.task import Project, ProjectSettings
from storage.sqlite.codec import decode, encode
from storage.sqlite.database import Table


class Projects(Table):
    """Stores the cloned projects, and each project's settings."""

    async def all(self) -> list[Project]:
        return [Project(*row) for row in await self._db.rows("SELECT name, path, url FROM projects ORDER BY name")]

    async def put(self, project: Project) -> None:
        sql = "INSERT OR REPLACE INTO projects (name, path, url) VALUES (?, ?, ?)"
        await self._db.write(sql, project.name, project.path, project.url)

    async def remove(self, project: Project) -> None:
        async with self._db.transaction():
            await self._db.write("DELETE FROM projects WHERE name = ?", project.name)
            await self._db.write("DELETE FROM project_settings WHERE path = ?", project.path)

    async def settings_of(self, path: str) -> ProjectSettings:
        row = await self._db.row("SELECT settings FROM project_settings WHERE path = ?", path)
        return decode(ProjectSettings, row[0]) if row else ProjectSettings()

    async def put_settings(self, path: str, settings: ProjectSettings) -> None:
        await self._db.write("INSERT OR REPLACE INTO project_settings VALUES (?, ?)", path, encode(settings))
