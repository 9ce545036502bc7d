"""From the settings to the actions. One that is not set up is not offered."""

from bot.settings import Settings
from core.actions.command import CommandDeed
from core.actions.declared import Declared, read_declared
from core.actions.deed import Deed
from core.agents.builtin.config import VARIABLES
from core.workspace.process import Keeper
from core.workspace.shell import Shell

_THE_BOTS_OWN = ("RALPH_", "TELEGRAM_BOT_TOKEN", "GITHUB_TOKEN", "BRAVE_API_KEY", "CLAUDE_CODE_", *VARIABLES)


def declared_actions(settings: Settings) -> Declared:
    """Read anew each time, so that an edit needs no restart."""
    return read_declared(settings.home / "actions.toml", settings.variables)


def _operators_shell(settings: Settings) -> Shell:
    """Outside the sandbox, in a folder that no agent can write."""
    env = {name: value for name, value in settings.variables.items() if not name.startswith(_THE_BOTS_OWN)}
    return Shell(settings.home, settings.home / "scratch" / "actions", True, Keeper(settings.home), env)


class Deeds:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._shell = settings, _operators_shell(settings)

    async def __call__(self) -> list[Deed]:
        declared = declared_actions(self._settings)
        deeds: list[Deed] = [CommandDeed(name, command, self._shell) for name, command in declared.actions.items()]
        return deeds
