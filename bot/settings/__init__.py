"""The operator's settings, and the agents and actions that are built from them."""

from bot.settings.files import load_settings
from bot.settings.model import Settings

__all__ = ["Settings", "load_settings"]
