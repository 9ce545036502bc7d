"""Sorting what went wrong with a model by what mends it."""

import time

from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelNotFoundError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelServerError,
    ModelUnavailableError,
)

from core.agents.builtin.config import Endpoint
from core.agents.protocol import AgentCrashed, AgentMisconfigured, AgentUnavailable
from core.secrets import mask_credentials
from core.text import one_line, printable

QUOTED_ERROR = 400
_PASSING = (ModelRateLimitError, ModelUnavailableError, ModelServerError)


def outgrew_context(error: Exception) -> bool:
    """The library does not know llama.cpp's way to say so."""
    body = str(getattr(error, "body", ""))
    return isinstance(error, ModelContextWindowExceededError) or "exceed_context_size_error" in body


def by_remedy(error: Exception, endpoint: Endpoint) -> AgentCrashed | AgentMisconfigured | AgentUnavailable:
    status = getattr(error, "status_code", 0)
    said = _quoted(error, endpoint.key)
    if status in (401, 403) or isinstance(error, ModelAuthenticationError):
        # What the service said is left out, since some quote a part of the key.
        return AgentMisconfigured(
            f"The model's service refused the key (HTTP {status}). "
            f"Set {endpoint.key_name} to a key that may use {endpoint.model}."
        )
    if status == 404 or isinstance(error, ModelNotFoundError):
        return AgentMisconfigured(
            f"The service has no model {endpoint.model} ({said}). Check RALPH_MODEL and {endpoint.address_name}."
        )
    if status == 402 or (isinstance(error, ModelQuotaExceededError) and endpoint.wire != "google"):
        # Google's quotas refill by themselves. For the others this means that the credit is spent.
        return AgentMisconfigured(f"The account has no credit left ({said}). Add some, or change {endpoint.key_name}.")
    if outgrew_context(error):
        return AgentCrashed(f"The task and the tools alone fill the model's context: it needs a larger one ({said}).")
    if isinstance(error, ModelAPIError) and (status in (408, 429) or status >= 500 or isinstance(error, _PASSING)):
        retry_at = None if error.retry_after is None else time.time() + error.retry_after
        return AgentUnavailable(f"The model's service is busy or down ({said}).", retry_at)
    if isinstance(error, ModelConnectionError):
        return AgentUnavailable(
            f"The model's service cannot be reached ({said}). If this lasts, check {endpoint.address_name}."
        )
    return AgentCrashed(f"The model's turn broke off ({said}).")


def _quoted(error: Exception, key: str) -> str:
    text = str(error)
    if status := getattr(error, "status_code", None):
        text = f"HTTP {status}: {_message(getattr(error, 'body', None))}"
    return one_line(printable(mask_credentials(text, [key])), QUOTED_ERROR).rstrip(".")


def _message(body: object) -> str:
    if isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        return _message(inner)
    return str(body or "no details")
