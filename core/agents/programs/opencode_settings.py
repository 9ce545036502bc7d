"""The part of the user's opencode settings that a turn gets: the model, its provider, and that provider's keys."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from core.agents.programs.home import Login
from core.agents.programs.stream import Event, list_at, object_at, text_at
from core.agents.programs.user_settings import loose_json, only, read_settings
from core.agents.protocol import AgentMisconfigured

_FILES = [
    Login(".config", f"opencode/{name}", "XDG_CONFIG_HOME")
    for name in ("config.json", "opencode.json", "opencode.jsonc")
]
_LAST_USED = Login(".local/state", "opencode/model.json", "XDG_STATE_HOME")
_CARRIED_OVER = ("model", "provider", "enabled_providers", "disabled_providers")
_USUAL_PROVIDERS = ("anthropic", "openai", "google", "openrouter")


def users_choices(variables: Mapping[str, str]) -> Event:
    paths = [file.original(variables) for file in _FILES]
    if named := variables.get("OPENCODE_CONFIG"):
        paths.append(Path(named).expanduser())
    config: dict[str, Any] = {}
    for path in paths:
        config = _merged(config, _with_files(_carried(read_settings(path)), path.parent))
    try:
        config = _merged(config, _carried(loose_json(variables.get("OPENCODE_CONFIG_CONTENT", ""))))
    except ValueError as error:
        raise AgentMisconfigured(f"OPENCODE_CONFIG_CONTENT is not JSON ({error}). Mend or unset it.") from error
    if "model" not in config and (recent := list_at(read_settings(_LAST_USED.original(variables)), "recent")):
        config["model"] = f"{text_at(recent[0], 'providerID')}/{text_at(recent[0], 'modelID')}"
    if (name := _chosen_provider(config)) and "provider" in config:
        config["provider"] = {name: provider} if (provider := object_at(config, "provider", name)) else {}
    return config


def provider_variables(config: Event, variables: Mapping[str, str]) -> dict[str, str]:
    chosen = _chosen_provider(config)
    names: list[object] = [*re.findall(r"\{env:(\w+)\}", json.dumps(config))]
    for provider in [chosen] if chosen else [*_USUAL_PROVIDERS, *object_at(config, "provider")]:
        stems = ("GOOGLE_GENERATIVE_AI", "GEMINI") if provider == "google" else (provider.upper().replace("-", "_"),)
        names += [f"{stem}_{ending}" for stem in stems for ending in ("API_KEY", "BASE_URL")]
        names += list_at(config, "provider", provider, "env")
    return only(names, variables)


def _chosen_provider(config: Event) -> str:
    provider, slash, _ = text_at(config, "model").partition("/")
    return provider if slash else ""


def _carried(settings: Event) -> Event:
    return {name: settings[name] for name in _CARRIED_OVER if name in settings}


def _merged(under: Event, over: Event) -> dict[str, Any]:
    inner = {name: _merged(object_at(under, name), value) for name, value in over.items() if isinstance(value, dict)}
    return {**under, **over, **inner}


def _with_files(settings: Event, folder: Path) -> Event:
    """`{file:path}` stands for the text of a file that the sandbox hides."""

    def content(reference: re.Match[str]) -> str:
        path = folder / Path(reference[1]).expanduser()
        try:
            return json.dumps(path.read_text().strip())[1:-1]
        except (OSError, ValueError) as error:
            raise AgentMisconfigured(f"opencode's settings name {path}, which cannot be read. Mend that.") from error

    return loose_json(re.sub(r"\{file:([^}\"]+)\}", content, json.dumps(settings, ensure_ascii=False)))
