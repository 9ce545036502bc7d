"""Writes that outlast a crash, in folders that no agent can reach."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any


def replace_whole(path: Path, data: bytes) -> None:
    """The file holds either what it held or all of `data`. Only its owner can read the new one."""
    with NamedTemporaryFile(dir=path.parent, suffix=".draft", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def to_keys(value: object, keys: Mapping[str, str]) -> dict[str, Any]:
    """An object's fields under their stored keys. `keys` maps each key to its field."""
    return {key: getattr(value, field) for key, field in keys.items()}


def from_keys(stored: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """The stored values by field. A key that an older version did not write is left to the field's default."""
    return {field: stored[key] for key, field in keys.items() if key in stored}


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
