"""The built-in agent, wired to the scripted model server and a real sandbox."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest

from core.agents.builtin.agent import BuiltinAgent
from core.agents.builtin.config import BuiltinConfig
from core.agents.protocol import Turn
from core.sandbox.sandbox import Sandbox
from tests.support.model_server import Call, ModelServer

KEY = "dummy-key-0123456789"
DONE = Call("finish", status="done", summary="All there.")
MODELS = {
    "anthropic": "anthropic:claude-sonnet-5-5",
    "google": "google:gemini-3.5-flash-lite",
    "chat": "openai:gpt-4.1",
    "responses": "openai-responses:gpt-4.1",
}


@dataclass
class Bench:
    server: ModelServer
    sandbox: Sandbox
    directory: Path
    hidden: Path
    seen: list = field(default_factory=list)

    def agent(self, wire="chat", **settings):
        keys = dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"], KEY)
        keys |= dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], self.server.url)
        keys["OPENAI_BASE_URL"] = f"{self.server.url}/v1"
        return BuiltinAgent(BuiltinConfig(**{"model": MODELS[wire], "keys": keys, **settings}))

    def shell(self, **limits):
        return self.sandbox.shell(self.directory, self.directory.with_name("scratch"), **limits)

    async def turn(self, *replies, agent=None, kind="work", shell=None, **details):
        self.server.will(*replies)
        turn = Turn(kind, "Write the greeting.", 1, 1, shell or self.shell(), **details)
        return await (agent or self.agent()).run(turn, self._observe)

    async def use(self, *calls, **options):
        """What the model is told in answer to each call."""
        await self.turn(*calls, DONE, **options)
        return [m["content"] for m in self.server.requests[-1].body["messages"] if m["role"] == "tool"]

    async def _observe(self, event):
        self.seen.append(event)


@pytest.fixture
async def bench(tmp_path):
    for name in ("work", "scratch", "hidden"):
        (tmp_path / name).mkdir()
    sandbox = await Sandbox.open("auto", hidden=[tmp_path / "hidden"])
    async with ModelServer() as server:
        yield Bench(server, sandbox, tmp_path / "work", tmp_path / "hidden")
