"""A model around another model, which may change a request or make it more than once."""

from abc import abstractmethod
from typing import NamedTuple

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings


class Request(NamedTuple):
    messages: list[ModelMessage]
    settings: ModelSettings | None
    parameters: ModelRequestParameters


class Layer(WrapperModel):
    @abstractmethod
    async def answer(self, request: Request) -> ModelResponse: ...

    async def pass_on(self, request: Request) -> ModelResponse:
        return await self.wrapped.request(*request)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self.answer(Request(messages, model_settings, model_request_parameters))
