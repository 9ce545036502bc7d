"""Connecting to a model, and the wrappers around it, such as the one that reports usage."""

from abc import abstractmethod
from contextlib import suppress
from typing import NamedTuple

from httpx2 import AsyncClient
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from core.agents.builtin.config import Endpoint
from core.agents.protocol import Observer, Usage

# Without a key of ours, the libraries would look for one in the environment.
NO_KEY = "no-key"


class ModelCall(NamedTuple):
    messages: list[ModelMessage]
    settings: ModelSettings | None
    parameters: ModelRequestParameters


class ModelWrapper(WrapperModel):
    @abstractmethod
    async def answer(self, request: ModelCall) -> ModelResponse: ...

    async def pass_on(self, request: ModelCall) -> ModelResponse:
        return await self.wrapped.request(*request)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self.answer(ModelCall(messages, model_settings, model_request_parameters))


def connect(endpoint: Endpoint, http: AsyncClient) -> Model:
    """Only the library of the chosen provider is imported: each takes a second or more."""
    key, address = endpoint.key or NO_KEY, endpoint.address
    # The engine does the waiting, where it is shown to the user and survives a restart.
    settings = ModelSettings(max_retries=0)
    caching = ModelSettings(max_retries=0, cache=True)
    if endpoint.wire == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AnthropicProvider(api_key=key, base_url=address, http_client=http)
        return AnthropicModel(endpoint.model, provider=anthropic, settings=caching)
    if endpoint.wire == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        google = GoogleProvider(api_key=key, base_url=address, http_client=http)
        return GoogleModel(endpoint.model, provider=google, settings=settings)
    if endpoint.provider == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        openrouter = OpenRouterProvider(api_key=key, base_url=address, http_client=http)
        return OpenRouterModel(endpoint.model, provider=openrouter, settings=caching)

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = OpenAIProvider(api_key=key, base_url=address, http_client=http)
    if endpoint.wire == "responses":
        return OpenAIResponsesModel(endpoint.model, provider=openai, settings=caching)
    return OpenAIChatModel(endpoint.model, provider=openai, settings=settings)


class Metered(ModelWrapper):
    """Reports each response as it arrives, so a turn that breaks off is still paid for."""

    def __init__(self, wrapped: Model, observe: Observer) -> None:
        super().__init__(wrapped)
        self._observe = observe

    async def answer(self, request: ModelCall) -> ModelResponse:
        try:
            response = await self.pass_on(request)
        except AgentRunError:
            raise
        except Exception as error:
            # A provider's library can raise anything over a reply that it did not expect.
            raise AgentRunError(f"{type(error).__name__}: {error}") from error
        await self._observe(Usage(response.usage.input_tokens, response.usage.output_tokens, _price(response)))
        return response


def _price(response: ModelResponse) -> float | None:
    with suppress(LookupError, ValueError):
        return float(response.cost().total_price)
    return None
