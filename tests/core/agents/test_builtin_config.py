import subprocess
import sys

import pytest

from core.agents.builtin.config import BuiltinConfig
from core.errors import UserError

LOCAL = "http://localhost:8080/v1"


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (BuiltinConfig(""), "set RALPH_MODEL"),
        (BuiltinConfig("gpt-4.1"), "provider:model"),
        (BuiltinConfig("openai:"), "provider:model"),
        (BuiltinConfig("qwen3:8b", LOCAL), "openai:NAME"),
        (BuiltinConfig("anthropic:x", keys={"OPENAI_API_KEY": "k"}), "ANTHROPIC_API_KEY"),
        (BuiltinConfig("google:x", keys={"GOOGLE_API_KEY": " "}), "GOOGLE_API_KEY or GEMINI_API_KEY"),
        (BuiltinConfig("openai:x", keys={"OPENAI_API_KEY": "a\nb"}), "paste the key again"),
        (BuiltinConfig("openai:x", "localhost:8080"), "RALPH_MODEL_URL is not a web address"),
        (BuiltinConfig("openai:x", "http://localhost:port"), "RALPH_MODEL_URL is not a web address"),
        (BuiltinConfig("anthropic:x", LOCAL), "ANTHROPIC_BASE_URL"),
        (BuiltinConfig("ollama:x", searxng_url="search"), "RALPH_SEARXNG_URL"),
    ],
)
def test_a_wrong_setting_is_named_in_one_line(config, words):
    with pytest.raises(UserError, match=words) as raised:
        config.check()
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("config", "wire", "key"),
    [
        (BuiltinConfig("openai:x", keys={"OPENAI_API_KEY": "k"}), "responses", "k"),
        (BuiltinConfig("openai:x", LOCAL), "chat", ""),
        (BuiltinConfig("ollama:qwen3:8b", keys={"OPENAI_API_KEY": "k"}), "chat", ""),
        (BuiltinConfig("openrouter:a/b", keys={"OPENROUTER_API_KEY": "k"}), "chat", "k"),
        (BuiltinConfig("google:x", keys={"GEMINI_API_KEY": "k"}), "google", "k"),
    ],
)
def test_each_provider_gets_its_own_format_and_key(config, wire, key):
    assert (config.endpoint().wire, config.endpoint().key) == (wire, key)


def test_checking_the_settings_imports_no_model_library():
    code = "import sys, core.agents.builtin.config as c; c.BuiltinConfig('ollama:x').check(); print(*sys.modules)"
    assert "pydantic_ai" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
