import json
from dataclasses import replace

import pytest

from bot.app import resume_work
from bot.vault import config, folders
from core.loop.modes import VAULT
from tests.support.scripted import plans


class UsersVault:
    """A vault on the running bot, as its user sees it."""

    def __init__(self, bot):
        self.bot, self.root, self.running = bot, bot.root / "vault", None
        (self.root / "Needs_Action").mkdir(parents=True)

    def __truediv__(self, path):
        return self.root / path

    def drop(self, name, text):
        (self / "Needs_Action" / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def configure(self, **settings):
        (self / "ralph_loop_config.json").write_text(json.dumps(settings))

    def names(self, folder):
        return sorted(path.name for path in (self / folder).iterdir())

    def read(self, path):
        return (self / path).read_text()

    def add(self, path, text):
        with (self / path).open("a") as file:
            file.write(text)

    def action(self, safe=False):
        record, home = self.bot.root / "posts", self.bot.root / "home"
        record.touch()
        home.mkdir(exist_ok=True)
        declared = f'[actions.post]\ndescription = "Post"\ncommand = "(cat; echo) >> {record}"\n'
        (home / "actions.toml").write_text(f"{declared}safe = {json.dumps(safe)}\n")
        return lambda: [json.loads(line)["text"] for line in record.read_text().splitlines() if line]

    async def restart(self):
        if self.running:
            self.running.lock.release()
        await self.bot.open(vault=self.root)
        self.running = await resume_work(self.bot.services, lambda chat: False)

    async def cycle(self):
        if not self.running:
            await self.restart()
        await self.running.cycle()


@pytest.fixture
def vault(bot, agent, monkeypatch):
    monkeypatch.setattr(folders, "QUIET_SECONDS", 0)
    monkeypatch.setattr(config, "VAULT", replace(VAULT, retry_seconds=0.01))
    agent.plan = plans("Do it")
    return UsersVault(bot)
