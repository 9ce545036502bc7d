"""What the built-in agent does about the size of a conversation: caching it, and going on when it is too long."""

import pytest

from core.agents.protocol import AgentCrashed
from tests.support.builtin_bench import DONE, bench
from tests.support.model_server import Call, Refusal

__all__ = ["bench"]

TOO_LONG = {
    "anthropic": Refusal(400, "prompt is too long: 9 tokens > 8 maximum", details={"type": "invalid_request_error"}),
    "google": Refusal(
        400,
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        details={"status": "INVALID_ARGUMENT"},
    ),
    "chat": Refusal(
        400,
        "request (9 tokens) exceeds the available context size (8 tokens), try increasing it",
        details={"type": "exceed_context_size_error"},
    ),
    "responses": Refusal(400, "Your input exceeds the context window.", details={"code": "context_length_exceeded"}),
}


def reads(bench, names, size):
    for name in names:
        (bench.directory / name).write_text(f"{name} begins {'x' * size} {name} ends")
    return [Call("read_file", path=name) for name in names]


@pytest.mark.parametrize("wire", TOO_LONG)
async def test_a_turn_that_outgrows_the_context_goes_on_with_its_task_and_a_record(bench, wire):
    bench.server.context = (25_000, TOO_LONG[wire])

    result = await bench.turn(*reads(bench, ["one", "two", "three", "four"], 8000), DONE, agent=bench.agent(wire))

    assert result.status == "done"
    assert [len(request.text) > 25_000 for request in bench.server.requests] == [False] * 3 + [True] + [False] * 2
    for words in ("Write the greeting.", "calling finish", "one begins", "three ends", "four ends"):
        assert words in bench.server.requests[-1].text


@pytest.mark.parametrize("tool_calls", ["auto", "prompted"])
async def test_one_result_too_long_for_a_small_context_is_cut_until_it_fits(bench, tool_calls):
    refusal = Refusal(400, "This endpoint's maximum context length is 8 tokens (2 of tool input, 7 of text input).")
    bench.server.context = (9000, refusal)
    calls = [*reads(bench, ["one"], 15_000), DONE]
    replies = [call.as_action() for call in calls] if tool_calls == "prompted" else calls

    await bench.turn(*replies, agent=bench.agent(tool_calls=tool_calls))

    assert "one ends" in bench.server.requests[-1].text


async def test_a_task_that_never_fits_fails_at_once(bench):
    bench.server.context = (10, TOO_LONG["chat"])

    with pytest.raises(AgentCrashed, match="needs a larger one"):
        await bench.turn(DONE)

    assert len(bench.server.requests) == 1


@pytest.mark.parametrize(
    "model", ["anthropic:claude-sonnet-5-5", "openrouter:anthropic/claude-sonnet-5-5", "openai-responses:gpt-5.6"]
)
async def test_caching_is_asked_of_providers_that_need_asking(bench, model):
    url = None if model.startswith("anthropic") else f"{bench.server.url}/v1"

    await bench.turn(DONE, agent=bench.agent(model=model, url=url))

    assert "cache" in bench.server.requests[0].text
