from bot.settings.files import load_settings
from bot.settings.model import Settings

__all__ = ["Settings", "load_settings"]
