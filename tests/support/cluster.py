"""Temporal's dev server on loopback, and the product in this process with its jobs on a worker."""

import shutil
import socket
import subprocess
from contextlib import asynccontextmanager, contextmanager
from uuid import uuid4

from bot.app import open_cluster, open_worker
from tests.support.harness import Bot
from tests.support.waiting import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Temporal:
    def __init__(self, *options):
        assert shutil.which("temporal"), "this needs `temporal` on PATH: `make test-cluster` fetches it"
        port = free_port()
        self.address, self._options = f"127.0.0.1:{port}", ["--ip", "127.0.0.1", "--port", str(port), *options]

    def start(self):
        command = ["temporal", "server", "start-dev", "--headless", *self._options]
        self._server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self):
        self._server.kill()
        self._server.wait()

    def __call__(self, *arguments):
        return subprocess.run(["temporal", *arguments, "--address", self.address], capture_output=True, text=True)

    def new_namespace(self):
        name = uuid4().hex

        def is_created():
            # The server picks further ports by itself, and may lose one to another that starts beside it.
            if self._server.poll() is not None:
                self.start()
            return self("operator", "namespace", "create", "--namespace", name).returncode == 0

        wait_for(is_created)
        wait_for(lambda: self("workflow", "count", "--namespace", name).returncode == 0)
        return name


@contextmanager
def dev_server(*options):
    temporal = Temporal(*options)
    temporal.start()
    try:
        yield temporal
    finally:
        temporal.kill()


class ClusterBot(Bot):
    def __init__(self, root, agent, temporal):
        super().__init__(root, agent)
        self.settings |= {"temporal_url": temporal.address, "temporal_namespace": temporal.new_namespace()}

    @asynccontextmanager
    async def host(self, settings):
        apart = {"home": self.root / "worker-home", "workspace": self.root / "worker-workspace"}
        async with open_cluster(settings) as services, open_worker(settings.model_copy(update=apart)):
            yield services

    async def is_busy(self, chat):
        async with self.services.store.database.transaction():
            return bool(await self.services.store.inbox.sources_waiting()) or await super().is_busy(chat)
