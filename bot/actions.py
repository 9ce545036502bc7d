"""From the settings to the actions. One that is not set up is not offered."""

from bot.settings import Settings
from core.actions.deed import Deed


class Deeds:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def __call__(self) -> list[Deed]:
        deeds: list[Deed] = []
        return deeds
