"""Dataclasses to JSON and back."""

import json
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json, to_jsonable_python

T = TypeVar("T")


def encode(value: object) -> str:
    try:
        return to_json(value).decode()
    except ValueError:
        # A file's name may hold bytes that are no text, and one such name must not keep a loop from being saved.
        return json.dumps(to_jsonable_python(value), ensure_ascii=False).encode(errors="replace").decode()


def decode(kind: type[T], text: str | bytes) -> T:
    value: T = _adapter(kind).validate_json(text)  # type: ignore[arg-type]
    return value


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
