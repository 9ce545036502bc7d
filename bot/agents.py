"""From the settings to the agents."""

import shutil

from bot.settings import Settings
from core.agents.command import CommandAgent
from core.agents.programs import PROGRAMS, make_program
from core.agents.protocol import Agent
from core.agents.roster import Roster
from core.errors import UserError


def roster(settings: Settings) -> Roster:
    return Roster(
        lambda name: make_agent(settings, name), lambda: default_agent(settings), settings.fallback_agent or ""
    )


def default_agent(settings: Settings) -> str:
    """What the operator has set up comes before what merely happens to be installed."""
    if settings.agent != "auto":
        return settings.agent
    set_up = {"command": settings.agent_command, "builtin": settings.model, "acp": settings.acp_command}
    found = [name for name, setting in set_up.items() if setting] or [name for name in PROGRAMS if shutil.which(name)]
    if not found:
        raise UserError("No agent is set up: run `ralphbot setup`, or set RALPH_MODEL. `ralphbot demo` needs none.")
    return found[0]


def make_agent(settings: Settings, name: str) -> Agent:
    passed_on = {name: settings.variables[name] for name in settings.agent_env if name in settings.variables}
    if name == "command":
        if not settings.agent_command:
            raise UserError("RALPH_AGENT=command needs RALPH_AGENT_COMMAND: set it to the line that runs your agent.")
        return CommandAgent(settings.agent_command, passed_on, sees_pictures=bool(settings.sees_pictures))
    if name == "builtin":
        config = settings.builtin()
        config.check()
        from core.agents.builtin.agent import BuiltinAgent

        return BuiltinAgent(config, sees_pictures=settings.sees_pictures)
    if name == "acp":
        if not settings.acp_command:
            raise UserError("RALPH_AGENT=acp needs RALPH_ACP_COMMAND: set it to the line that starts your ACP agent.")
        from core.agents.programs.acp import AcpAgent

        return AcpAgent(settings.acp_command, settings.variables, passed_on)
    if name not in PROGRAMS:
        raise UserError(f"There is no agent {name}.")
    if not settings.network:
        raise UserError(
            f"With RALPH_NETWORK=off, {name} cannot reach its model: turn it on, or use the built-in agent."
        )
    return make_program(name, settings.variables, passed_on)
