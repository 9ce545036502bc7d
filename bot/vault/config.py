"""Reads a vault's ralph_loop_config.json. Every error names the key and the line."""

import json
import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from core.errors import UserError
from core.files import read_settings_file
from core.loop.modes import VAULT, Mode

FILE_NAME = "ralph_loop_config.json"
YEAR = 365 * 24 * 60

_NoBoolean = BeforeValidator(lambda value: None if isinstance(value, bool) else value)


class VaultConfig(BaseModel, defer_build=True, frozen=True):
    """A vault's settings. A field's description ends the sentence "KEY must be ..."."""

    interval_minutes: Annotated[float, _NoBoolean] = Field(default=10, gt=0, le=YEAR, description="a number above 0")
    max_actions_per_cycle: Annotated[int, _NoBoolean] = Field(default=10, ge=1, description="a whole number, 1 or more")
    auto_approve_safe_actions: bool = Field(default=True, description="true or false")
    enable_self_healing: bool = Field(default=True, description="true or false")
    max_retries: Annotated[int, _NoBoolean] = Field(default=3, ge=0, le=1000, description="a whole number up to 1000")

    @property
    def mode(self) -> Mode:
        return replace(VAULT, max_failures=1 + self.max_retries if self.enable_self_healing else 1)


def read_config(vault: Path) -> VaultConfig:
    path = vault / FILE_NAME
    text = read_settings_file(path, missing_ok=True)
    given = _parse_object(path, text)
    # Other tools may keep keys of their own here, but a slip must not leave a default in force unnoticed.
    for key in given.keys() - VaultConfig.model_fields.keys():
        if meant := get_close_matches(re.sub(r"\W", "_", key.lower()), VaultConfig.model_fields, 1, cutoff=0.8):
            raise UserError(f"{_location(path, text, key)}: there is no setting {key!r}. Write {meant[0]}.")
    try:
        return VaultConfig.model_validate(given)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        expected = VaultConfig.model_fields[key].description
        raise UserError(f"{_location(path, text, key)}: {key} must be {expected}.") from None


def _parse_object(path: Path, text: str) -> dict[str, object]:
    try:
        given = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        keys = re.findall(r'"(\w+)"', text[: error.pos])
        near = f" near {keys[-1]}" if keys else ""
        raise UserError(f"{path}, line {error.lineno}: this is not JSON{near} ({error.msg}). Mend it.") from None
    if not isinstance(given, dict):
        raise UserError(f'{path}, line 1: the settings must be one object, such as {{"max_retries": 3}}.')
    return given


def _location(path: Path, text: str, key: str) -> str:
    line = text[: max(text.rfind(f'"{key}"'), 0)].count("\n") + 1
    return f"{path}, line {line}"
