"""Asking for actions as the engine does, with no loop around them."""

import os

import pytest

from bot.settings import Settings
from bot.settings.actions import ActionRegistry
from core.actions.handler import ActionContext
from tests.support.harness import PATH


class Counter:
    def __init__(self, root):
        self.home, self.vault, self.directory = root / "home", root / "vault", root / "loop"
        for folder in (self.home, self.vault, self.directory):
            folder.mkdir()
        self.set_up()

    def set_up(self, variables=None, **more):
        folders = {"home": self.home, "workspace": self.directory, "vault": self.vault}
        self.handlers = ActionRegistry(Settings(**folders | more, variables={"PATH": PATH, **(variables or {})}))

    def declare(self, text):
        (self.home / "actions.toml").write_bytes(text if isinstance(text, bytes) else os.fsencode(text))

    async def offered(self):
        return {handler.name: handler for handler in await self.handlers()}

    async def assess(self, name, /, **args):
        return await (await self.offered())[name].assess(args, ActionContext(self.directory))

    async def do(self, name, /, **args):
        context = ActionContext(self.directory, covers=(await self.assess(name, **args)).covers)
        return (await (await self.offered())[name].perform(args, context)).text


@pytest.fixture
def counter(tmp_path):
    return Counter(tmp_path)
