"""A folder of files with a sandboxed shell in it, for tests that run real test runners."""

import os
import sys
from pathlib import Path

from core.checks.run import run_check
from core.sandbox.sandbox import Sandbox
from tests.support.requirements import NODE_PACKAGES, TOOLS, needs

__all__ = ["CheckedProject", "needs"]


class CheckedProject:
    def __init__(self, shell):
        self.shell, self.directory = shell, shell.directory

    @classmethod
    async def open(cls, root, monkeypatch):
        monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
        sandbox = await Sandbox.open("auto", hidden=[], network=False)
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
        return cls(sandbox.shell(root / "my project", root / "its scratch", env=env, readable=[TOOLS]))

    def link_node_packages(self):
        """One by one, since some runners write a cache into node_modules."""
        (modules := self.directory / "node_modules").mkdir(parents=True)
        for package in NODE_PACKAGES.iterdir():
            (modules / package.name).symlink_to(package)

    def write(self, files):
        for name, text in files.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(text)

    async def check(self, command, files=None, timeout=120):
        self.write(files or {})
        return await run_check(self.shell, command, timeout=timeout)
