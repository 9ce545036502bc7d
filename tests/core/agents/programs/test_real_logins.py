"""The ways to log a real program in. Claude Code's are in its own tests."""

import base64
import json

import pytest

from core.agents.protocol import AgentMisconfigured
from tests.core.agents.programs.bench import KEY

pytestmark = [pytest.mark.agents, pytest.mark.parametrize("source", ["real"])]
TOKEN = "dummy-access-token-0123456789"


@pytest.mark.parametrize("name", ["codex"])
async def test_a_chatgpt_login_works_and_its_cost_is_an_estimate(bench):
    claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"}}
    identity = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.unsigned"
    tokens = {"id_token": identity, "access_token": TOKEN, "refresh_token": "dummy", "account_id": "account"}
    (bench.home / ".codex/auth.json").write_text(json.dumps({"tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}))
    config = bench.home / ".codex/config.toml"
    provider = config.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true")
    config.write_text(f'chatgpt_base_url = "{bench.model.url}"\n{provider}')
    bench.stage("", "Hello.")

    assert await bench.run() == "Hello."

    assert f"Bearer {TOKEN}" in bench.model.requests[0].headers.values()
    assert [usage.estimate for usage in bench.usage] == [True]


@pytest.mark.parametrize("name", ["codex"])
async def test_codex_needs_no_more_than_a_key(bench):
    (bench.home / ".codex/config.toml").unlink()
    bench.variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{bench.model.url}/v1"}
    bench.stage("", bench.subject.shell_call("touch made"), "Hello.")

    assert await bench.run() == "Hello."

    assert f"Bearer {KEY}" in bench.model.requests[0].headers.values()
    assert bench.asked == ["touch made"]
    assert sum(usage.cost_usd for usage in bench.usage) > 0


@pytest.mark.parametrize("name", ["opencode"])
async def test_a_key_from_opencodes_login_works(bench):
    config = bench.home / ".config/opencode/opencode.json"
    config.write_text(config.read_text().replace(', "apiKey": "{env:SCRIPTED_KEY}"', ""))
    login = bench.home / ".local/share/opencode/auth.json"
    login.parent.mkdir(parents=True)
    login.write_text(json.dumps({"scripted": {"type": "api", "key": TOKEN}}))
    bench.stage("", "Hello.")

    assert await bench.run() == "Hello."

    assert f"Bearer {TOKEN}" in bench.model.requests[0].headers.values()


@pytest.mark.parametrize("name", ["gemini"])
async def test_gemini_without_a_login_names_the_cure(bench):
    del bench.variables["GEMINI_API_KEY"]
    bench.stage("", "Hello.")

    with pytest.raises(AgentMisconfigured, match="GEMINI_API_KEY, or run"):
        await bench.run()
