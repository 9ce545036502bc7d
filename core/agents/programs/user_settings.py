"""Reading the user's own settings for a program. The files themselves stay out of the sandbox."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

from core.agents.programs.stream import Event
from core.agents.protocol import AgentMisconfigured
from core.text import one_line

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def read_settings(path: Path) -> Event:
    """TOML, or JSON with comments. A missing file is an empty one."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if path.suffix == ".toml" else loose_json(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise AgentMisconfigured(f"{path} cannot be read ({one_line(str(error), 200)}). Mend or remove it.") from error


def loose_json(text: str) -> Event:
    settings = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")
    return settings if isinstance(settings, dict) else {}


def only(names: Iterable[object], settings: Mapping[str, str]) -> dict[str, str]:
    return {name: settings[name] for name in names if isinstance(name, str) and name in settings}
