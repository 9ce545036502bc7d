from bot.settings.loading import load_settings, read_env_text
from bot.settings.model import Settings

__all__ = ["Settings", "load_settings", "read_env_text"]
