"""The operator's programs hold credentials, and what they print is read by the agent and the chat."""

import re
from collections.abc import Iterable, Mapping

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|AUTHORIZATION|WEBHOOK", re.IGNORECASE)
_SHORTEST = 8


def secrets_among(*tables: Mapping[str, str]) -> list[str]:
    return [value for table in tables for name, value in table.items() if _SECRET_NAME.search(name)]


def hidden(text: str, secrets: Iterable[str]) -> str:
    """Word by word too, since a header's value is a scheme and then the token."""
    spellings = {spelling for secret in secrets for spelling in (secret, *secret.split()) if len(spelling) >= _SHORTEST}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "[hidden]")
    return text
