"""Reads values out of JSON or TOML whose shape is not trusted. What is missing or of another type counts as empty."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

JsonObject = Mapping[str, Any]


def parse_object(text: str | bytes) -> JsonObject:
    with suppress(ValueError, RecursionError):
        return object_at(json.loads(text))
    return {}


def at(data: object, *path: str) -> object:
    for name in path:
        data = data.get(name) if isinstance(data, Mapping) else None
    return data


def text_at(data: object, *path: str) -> str:
    return value if isinstance(value := at(data, *path), str) else ""


def first_text(data: object, *names: str) -> str:
    return next(filter(None, (text_at(data, name) for name in names)), "")


def number_at(data: object, *path: str) -> float:
    """The number at that path, or 0 if it cannot be a count, a price or a time."""
    value = at(data, *path)
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0


def count_at(data: object, *path: str) -> int:
    return int(number_at(data, *path))


def list_at(data: object, *path: str) -> list[object]:
    return value if isinstance(value := at(data, *path), list) else []


def object_at(data: object, *path: str) -> JsonObject:
    return value if isinstance(value := at(data, *path), dict) else {}
