"""What users have entrusted to their chats, and keeping it out of everything that is stored or shown."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel

T = TypeVar("T")


class Secrets:
    def __init__(self) -> None:
        self._by_chat: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def put(self, chat: str, name: str, value: str) -> None:
        self._by_chat[chat][name] = value

    def of(self, chat: str) -> Mapping[str, str]:
        return self._by_chat.get(chat, {})

    def masked(self, chat: str, value: T) -> T:
        """Text, or any nest of tuples, lists, dataclasses and models, with each secret's name for its value."""
        secrets = sorted(self.of(chat).items(), key=lambda secret: -len(secret[1]))

        def mask(part: Any) -> Any:
            if isinstance(part, str):
                for name, secret in secrets:
                    part = part.replace(secret, f"${name}")
            elif isinstance(part, tuple | list):
                return type(part)(map(mask, part))
            elif isinstance(part, BaseModel):
                return part.model_copy(update={name: mask(inner) for name, inner in part})
            elif is_dataclass(part) and not isinstance(part, type):
                return replace(part, **{field.name: mask(getattr(part, field.name)) for field in fields(part)})
            return part

        masked: T = mask(value) if secrets else value
        return masked
