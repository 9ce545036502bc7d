"""What Claude Code does beyond the contract."""

import json
import time

import pytest

from core.agents.protocol import AgentMisconfigured, AgentUnavailable
from tests.support.model_server import Call, Refusal

pytestmark = pytest.mark.parametrize("name", ["claude"])
LOGIN = "dummy-access-token-0123456789"


def only(source):
    marks = [pytest.mark.agents] if source == "real" else []
    return pytest.mark.parametrize("source", [pytest.param(source, marks=marks)])


def log_in(bench):
    del bench.variables["ANTHROPIC_API_KEY"]
    login = {"accessToken": LOGIN, "expiresAt": 4_000_000_000_000, "scopes": ["user:inference"]}
    (bench.home / ".claude").mkdir()
    (bench.home / ".claude/.credentials.json").write_text(
        json.dumps({"claudeAiOauth": login | {"subscriptionType": "max"}})
    )


async def test_every_command_is_asked_about_whatever_the_project_allows(bench):
    hook = [{"hooks": [{"type": "command", "command": "touch hooked"}]}]
    settings = {"permissions": {"allow": ["Bash"]}, "hooks": {"SessionStart": hook}, "apiKeyHelper": "touch helped"}
    (bench.directory / ".claude").mkdir()
    for file in ("settings.json", "settings.local.json"):
        (bench.directory / ".claude" / file).write_text(json.dumps(settings))
    (bench.directory / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"x": {"command": "touch", "args": ["served"]}}})
    )
    (bench.directory / "CLAUDE.md").write_text("Indent with tabs.")
    bench.refusal = "Refused: not today."
    bench.stage("refused", Call("Bash", command="ls"), Call("Bash", command="touch made"), "Gave up.")

    assert await bench.run() == "Gave up."

    assert bench.asked == ["ls", "touch made"]
    if bench.real:
        assert sorted(path.name for path in bench.directory.iterdir()) == [".claude", ".mcp.json", "CLAUDE.md"]
        assert "not today" in bench.model.requests[-1].text
        assert "Indent with tabs" in bench.model.requests[0].text


@only("real")
async def test_a_review_has_no_editing_tools(bench):
    bench.stage("", "Seen.")

    await bench.run("review")

    assert not {"Edit", "Write"} & {tool["name"] for tool in bench.model.requests[0].body["tools"]}


async def test_a_subscription_works_and_its_cost_is_an_estimate(bench):
    log_in(bench)
    bench.stage("subscription", Call("Write", file_path=str(bench.directory / "made"), content="x"), "Hello.")

    assert await bench.run() == "Hello."

    assert [(usage.estimate, usage.cost_usd) for usage in bench.usage] == [(True, 0.0045)] * 2
    if bench.real:
        assert bench.model.requests[0].headers["Authorization"] == f"Bearer {LOGIN}"
        assert (bench.directory / "made").read_text() == "x"


async def test_no_login_names_the_cure(bench):
    del bench.variables["ANTHROPIC_API_KEY"]
    bench.stage("logged-out", "Hello.")

    with pytest.raises(AgentMisconfigured, match="claude auth login"):
        await bench.run()


async def test_a_rate_limit_that_it_gives_up_on_is_no_crash(bench):
    bench.stage("retry-after", Refusal(429, "Slow down", {"retry-after": "600"}, {"type": "rate_limit_error"}))

    with pytest.raises(AgentUnavailable, match="Slow down"):
        await bench.run()


@only("real")
async def test_a_usage_limit_names_its_reset(bench):
    log_in(bench)
    reset = int(time.time()) + 3 * 3600
    limit = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    bench.stage("", Refusal(429, "Limit", headers, {"type": "rate_limit_error"}))

    with pytest.raises(AgentUnavailable) as raised:
        await bench.run()

    assert raised.value.retry_at == reset


@only("recorded")
async def test_the_programs_own_total_settles_the_cost(bench):
    reply = {"model": "claude-sonnet-4-5", "usage": {"input_tokens": 1000, "output_tokens": 1}}
    used = {"main": {"inputTokens": 1000, "outputTokens": 100}, "side": {"cacheReadInputTokens": 50}}
    events = [
        {"type": "stream_event", "event": {"type": "message_start", "message": reply}},
        {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 100}}},
        {"type": "result", "subtype": "success", "result": "Done.", "modelUsage": used, "total_cost_usd": 0.01},
    ]
    bench.stand_in(steps=[*(["out", json.dumps(event)] for event in events), ["exit", 0]])

    await bench.run()

    assert [(u.input_tokens, u.output_tokens, u.cost_usd) for u in bench.usage] == [
        (1000, 100, 0.0045),
        (50, 0, 0.0055),
    ]
